#include "backends/accelerator/compiler/vendor_compiler.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/xxhash.h>

#include <algorithm>
#include <array>
#include <functional>
#include <utility>

#include "backends/accelerator/manifest.h"
#include "formats/onnx/export.h"
#include "ir/printer.h"
#include "support/job_files.h"
#include "support/make_error.h"
#include "support/printable.h"
#include "support/shell.h"
#include "support/text.h"
#include "verify/scratch_folder.h"

namespace tenon::accelerator {
namespace {

constexpr int64_t kDefaultSeconds = 3600;
constexpr size_t kMaxWordBytes = 1000;
// What a shell exits with when it cannot start a command.
constexpr int kNotExecutable = 126;
constexpr int kNotFound = 127;

std::string Digest(const Model& model, int64_t opset) {
  const std::string text = Print(model, {.constant_hashes = true, .exact = true});
  return Format("{} {} {:x}", opset, text.size(), llvm::xxh3_64bits(text));
}

bool ReportsFault(llvm::StringRef line) {
  return std::ranges::any_of(
      std::array{"error", "fail", "fatal", "support", "invalid", "cannot", "refus"},
      [&](const char* word) { return line.contains_insensitive(word); });
}

// Of a long log, the lines that report a fault; without any, its end. The scratch folder is left
// out, so that the same job gives the same words.
std::string Gist(const ShellResult& result, const std::string& folder) {
  const auto pieces = llvm::split(result.printed, folder);
  const std::string printed = llvm::join(pieces.begin(), pieces.end(), "");
  std::vector<std::string> lines;
  for (const llvm::StringRef line : llvm::split(printed, '\n')) {
    if (!line.trim().empty()) lines.push_back(line.trim().str());
  }
  if (lines.empty()) return Format("it {}, and prints nothing", result.Ending());
  const bool picks = printed.size() > kMaxWordBytes && std::ranges::any_of(lines, ReportsFault);
  if (picks) std::erase_if(lines, std::not_fn(ReportsFault));
  std::string words = Join(lines, " ");
  // The first fault tends to be the cause, and the last the verdict.
  if (const size_t kept = kMaxWordBytes / 2; words.size() > kMaxWordBytes) {
    const size_t head = picks ? kept : 0;
    words.replace(head, words.size() - kMaxWordBytes, " ... ");
  }
  return Printable(llvm::StringRef(words).trim());
}

}  // namespace

VendorCompiler::VendorCompiler(const JobSettings& settings, Logger logger)
    : settings_(settings), logger_(std::move(logger)) {}

const VendorCompiler::Answer& VendorCompiler::Compile(const Model& model, int64_t opset,
                                                      const std::string& file) {
  const std::string digest = Digest(model, opset);
  if (const auto known = parts_.find(digest); known != parts_.end()) return known->second;
  return parts_[digest] = Run(model, opset, file);
}

const VendorCompiler::Answer& VendorCompiler::Try(const Model& model, int64_t opset) {
  const std::string digest = Digest(model, opset);
  for (const auto* answers : {&parts_, &trials_}) {
    if (const auto known = answers->find(digest); known != answers->end()) return known->second;
  }
  Answer answer = Run(model, opset, "trial.onnx");
  answer.made.reset();
  return trials_[digest] = std::move(answer);
}

void VendorCompiler::ExpectStillWorking() {
  if (!last_run_refused_ || !has_accepted()) return;
  const Answer answer = Run(*control_.model, control_.opset, control_.file);
  if (answer.accepted) return;
  throw External("the compiler has stopped working, and now refuses what it took before: {}",
                 answer.words)
      .WithHint("See whether its disk is full or its licence has run out, and try again.");
}

VendorCompiler::Answer VendorCompiler::Run(const Model& model, int64_t opset, std::string file) {
  // The command may hand the path on to another shell, and the name comes from a profile.
  std::ranges::replace_if(
      file, [](char c) { return !llvm::isAlnum(c) && c != '.' && c != '-'; }, '_');
  const JobFiles::Scope no_job(nullptr);
  const ScratchFolder folder;
  const std::string input = folder / file, output = folder / CompiledFileName(file);
  ExportOnnx(model, input, {.opset = opset, .external_data = settings_.external_data});

  const std::string& command = settings_.compiler;
  const int64_t seconds = settings_.compiler_timeout ? settings_.compiler_timeout : kDefaultSeconds;
  const ShellResult result = RunShell(command, input, output, seconds);
  const std::string words = Gist(result, folder / "");
  ++runs_;
  if (result.timed_out) {
    throw ExecutionTimeout("the compiler did not finish {} in {} s{}", file, seconds,
                           result.printed.empty() ? "" : ". It printed: " + words)
        .WithHint("--compiler-timeout gives it more time.");
  }
  if (result.status == kNotExecutable || result.status == kNotFound) {
    throw Unavailable("the compiler cannot be started: {}", words)
        .WithHint("Install it, or give its whole path in --compiler.");
  }
  logger_.Info(Format("The compiler {} {}, of {} nodes{}", result.status ? "refuses" : "takes",
                      file, model.graph().node_count(), result.status ? ": " + words : ""));
  last_run_refused_ = result.status != 0;
  if (last_run_refused_) return {false, words};
  if (!has_accepted() || model.graph().node_count() < control_.model->graph().node_count())
    control_ = {model.Clone(), opset, file};
  if (command.find(kOutputPlaceholder) == std::string::npos) return {true};
  if (!llvm::sys::fs::is_regular_file(output)) {
    throw External("the compiler succeeds on {}, but makes no file at {}: {}", file,
                   kOutputPlaceholder, words)
        .WithHint("If it picks its own name, end the command with `&& mv THAT {out}`.");
  }
  // The mapping outlives the folder.
  return {true, {}, MapFile(output)};
}

}  // namespace tenon::accelerator
