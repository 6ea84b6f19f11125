#include <cstdio>
#include <map>
#include <new>
#include <stdexcept>

#include "cli/commands.h"
#include "support/errors.h"

namespace tenon::cli {
namespace {

int Fail(const Error& error) {
  fmt::print(stderr, "{}\n", error.what());
  return kBadInput;
}

int Main(int argc, char** argv) {
  const std::map<std::string, ExitStatus (*)(const Arguments&)> commands = {
      {"opt", Opt},
      {"run", Run},
      {"bench", Bench},
      {"passes", Passes},
      {"print", PrintGraph},
      {"viz", Viz},
      {"explain", Explain},
      {"bisect", Bisect},
      {"diff", Diff},
      {"compare", Compare},
      {"test", Test},
      {"check", Check},
      {"partition", PartitionModel},
  };
  int status = kDone;
  try {
    if (const std::optional<Arguments> arguments = ParseArguments(argc, argv, status)) {
      status = RunChecked(commands.at(arguments->command), *arguments);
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
