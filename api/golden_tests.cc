#include "api/golden_tests.h"

#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Path.h>

#include <algorithm>
#include <set>

#include "api/make_job.h"
#include "ir/printer.h"
#include "support/errors.h"
#include "support/files.h"
#include "support/line_diff.h"

namespace tenon {
namespace {

namespace fs = llvm::sys::fs;
namespace path = llvm::sys::path;

constexpr std::string_view kHeaderStart = "# tenon golden graph, format ";
constexpr std::string_view kFormat = "1";

// Links to folders are not followed, since they may form a cycle.
void Collect(const std::string& folder, const std::string& prefix, std::string pipeline,
             std::vector<GoldenCase>& cases) {
  std::error_code code;
  std::set<std::string> names;
  for (fs::directory_iterator entry(folder, code), end; !code && entry != end;
       entry.increment(code))
    names.insert(path::filename(entry->path()).str());
  if (code) throw FileError(code, "list", folder);

  const std::string base = folder.ends_with('/') ? folder : folder + "/";
  if (names.contains("pipeline.json")) pipeline = base + "pipeline.json";
  for (const std::string& name : names) {
    if (name.starts_with('.')) continue;
    const std::string stem = path::stem(name).str();
    if (fs::get_file_type(base + name, /*Follow=*/false) == fs::file_type::directory_file) {
      Collect(base + name, prefix + name + "/", pipeline, cases);
    } else if (name.ends_with(".onnxtxt") && names.contains(stem + ".onnx")) {
      throw AlreadyExists("'{0}{1}.onnx' and '{0}{1}.onnxtxt' would share one stored graph", base,
                          stem);
    } else if (name.ends_with(".onnx") || name.ends_with(".onnxtxt")) {
      cases.push_back({prefix + name, base + name,
                       names.contains(stem + ".json") ? base + stem + ".json" : pipeline,
                       base + stem + ".golden"});
    }
  }
}

std::string PresentGraph(const GoldenCase& test) {
  Config config(test.model);
  config.SetTarget("onnx");
  config.logger().SetLevel(LogLevel::kOff);
  if (!test.pipeline.empty()) config.LoadPipeline(test.pipeline);
  Job job = MakeJob(config, "onnx");
  job.print = [](std::string_view) {};
  RunStages(job);
  return Format("{}{}\n{}", kHeaderStart, kFormat, Print(*job.model, {.constant_hashes = true}));
}

void ExpectKnownFormat(const std::string& stored, const std::string& file) {
  if (!stored.starts_with(kHeaderStart)) return;
  const std::string format = stored.substr(0, stored.find('\n')).substr(kHeaderStart.size());
  if (format == kFormat) return;
  throw InvalidArgument("'{}' has format {}, and this tenon reads format {}", file, format, kFormat)
      .WithHint("Store it again with --update.");
}

}  // namespace

std::vector<GoldenCase> FindGoldenCases(const std::string& folder) {
  std::vector<GoldenCase> cases;
  Collect(folder, "", "", cases);
  if (cases.empty()) throw NotFound("there is no .onnx or .onnxtxt file in '{}'", folder);
  return cases;
}

GoldenResult RunGoldenCase(const GoldenCase& test, bool update) {
  using Status = GoldenResult::Status;
  const std::string present = PresentGraph(test);
  GoldenResult result = {Status::kMissing};
  if (fs::exists(test.golden)) {
    std::string stored = ReadTextFile(test.golden);
    // The printer escapes any that are in a name.
    std::erase(stored, '\r');
    if (!update) ExpectKnownFormat(stored, test.golden);
    result.diff = LineDiff(stored, present);
    result.status = result.diff.empty() ? Status::kPassed : Status::kDiffers;
  }
  if (update && result.status != Status::kPassed) {
    WriteFile(test.golden, present);
    result.status = Status::kUpdated;
  }
  return result;
}

}  // namespace tenon
