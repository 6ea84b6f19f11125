#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <map>
#include <new>
#include <stdexcept>
#include <tuple>

#include "cli/commands.h"
#include "support/interrupts.h"
#include "support/job_files.h"
#include "support/make_error.h"

namespace tenon::cli {
namespace {

int Fail(const Error& error) {
  fmt::print(stderr, "{}\n", error.what());
  return kBadInput;
}

// The system raises SIGBUS on a read past the end of a mapped file.
void OnBusError(int /*signal*/) {
  constexpr std::string_view kMessage = "(Unavailable) a file was cut short while tenon read it\n";
  Temporary::RemoveAll();
  std::ignore = write(STDERR_FILENO, kMessage.data(), kMessage.size());
  _exit(kBadInput);
}

// The files that the command line names, so that a clash is refused before anything is written.
std::shared_ptr<JobFiles> FilesOf(const Arguments& arguments) {
  const std::string &command = arguments.command, &output = arguments.output;
  // Each of its cases is a job.
  if (command == "test") return nullptr;
  const auto files = std::make_shared<JobFiles>(/*borrows=*/command != "run" && command != "bench");
  for (const std::string& path : arguments.data) files->AddInput(path);
  if (!arguments.report.empty()) files->AddOutput(arguments.report, FileRole::kReport);
  if (command == "opt") {
    files->SetModelOutput(output);
    files->AddOutput(output, FileRole::kModel);
    if (arguments.settings.contains("external_data"))
      files->AddOutput(output + ".data", FileRole::kExternalData);
  } else if (command == "reduce") {
    files->AddOutput(output, FileRole::kModel);
  } else if (command == "partition") {
    files->AddOutput(output + "/manifest.json", FileRole::kOutput);
  } else if (command != "bisect" && !output.empty()) {
    files->AddOutput(output, FileRole::kOutput);
  }
  return files;
}

int Main(int argc, char** argv) {
  const std::map<std::string, ExitStatus (*)(const Arguments&)> commands = {
      {"opt", Opt},          {"run", Run},
      {"bench", Bench},      {"passes", Passes},
      {"print", PrintGraph}, {"viz", Viz},
      {"explain", Explain},  {"bisect", Bisect},
      {"reduce", Reduce},    {"info", Info},
      {"diff", Diff},        {"compare", Compare},
      {"test", Test},        {"test-rules", TestRules},
      {"check", Check},      {"partition", PartitionModel},
  };
  std::signal(SIGBUS, OnBusError);
  int status = kDone;
  try {
    if (const std::optional<Arguments> arguments = ParseArguments(argc, argv, status)) {
      const std::shared_ptr<JobFiles> files = FilesOf(*arguments);
      const JobFiles::Scope scope(files);
      status = RunChecked(commands.at(arguments->command), *arguments);
      if (files) files->ExpectBorrowedUnchanged();
    }
  } catch (const Error& error) {
    return Fail(error);
  } catch (const std::bad_alloc&) {
    return Fail(ResourceExhausted("out of memory"));
  } catch (const std::length_error&) {
    return Fail(ResourceExhausted("out of memory"));
  } catch (const std::exception& error) {
    return Fail(Fatal("{}", error.what()));
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
    return Fail(Unavailable("cannot write to standard output"));
  return status;
}

}  // namespace
}  // namespace tenon::cli

int main(int argc, char** argv) { return tenon::cli::Main(argc, argv); }
