#include "verify/jobs/golden_tests.h"

#include <fnmatch.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Path.h>

#include <algorithm>
#include <map>
#include <set>

#include "api/make_job.h"
#include "api/verification.h"
#include "formats/paddle/import.h"
#include "ir/printer.h"
#include "ir/walk.h"
#include "ops/op_def.h"
#include "support/files.h"
#include "support/job_files.h"
#include "support/make_error.h"
#include "support/text.h"
#include "verify/opened.h"
#include "viz/graph_diff.h"

namespace tenon {
namespace {

namespace fs = llvm::sys::fs;
namespace path = llvm::sys::path;

constexpr std::string_view kHeaderStart = "# tenon golden graph, format ";
// Format 1 rounds floats to six digits, and lacks the opset and the bodies of functions.
constexpr std::string_view kOldFormat = "1";
constexpr std::string_view kFormat = "2";

bool IsOnnx(llvm::StringRef name) {
  return name.ends_with_insensitive(".onnx") || name.ends_with_insensitive(".onnxtxt");
}

bool IsModel(const std::string& file) {
  const llvm::StringRef name(file);
  return IsOnnx(name) || name.ends_with_insensitive(".prototxt") ||
         name.ends_with_insensitive(".prototxt.txt") || IsPaddleProgram(file) ||
         // Apollo's name for a prototxt is also PyTorch's for its own files.
         (name.ends_with(".pt") && fs::exists(name.drop_back(2) + "model"));
}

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
  std::erase_if(names, [](const std::string& name) { return name.starts_with('.'); });
  std::set<std::string> models, goldens;
  std::map<std::string, int> namesakes;
  for (const std::string& name : names) {
    if (fs::is_directory(base + name)) continue;
    if (name.ends_with(".golden")) goldens.insert(name);
    if (!IsModel(base + name)) continue;
    models.insert(name);
    ++namesakes[path::stem(name).str()];
  }
  for (const std::string& name : names) {
    if (fs::get_file_type(base + name, /*Follow=*/false) == fs::file_type::directory_file)
      Collect(base + name, prefix + name + "/", pipeline, cases);
    if (!models.contains(name)) continue;
    const std::string stem = path::stem(name).str();
    if (name.ends_with(".onnxtxt") && models.contains(stem + ".onnx")) {
      throw AlreadyExists("'{0}{1}.onnx' and '{0}{1}.onnxtxt' would share one stored graph", base,
                          stem);
    }
    const std::string golden = (IsOnnx(name) || namesakes[stem] == 1 ? stem : name) + ".golden";
    goldens.erase(golden);
    GoldenCase& test = cases.emplace_back(prefix + name, base + name, pipeline, base + golden);
    for (const std::string& own : {stem + ".json", stem + ".pipeline.json"}) {
      if (names.contains(own) && !models.contains(own)) test.pipeline = base + own;
    }
  }
  for (const std::string& name : goldens) cases.push_back({prefix + name, "", "", base + name});
}

Job RunPipeline(const GoldenCase& test, const std::function<void(JobSettings&)>& adjust) {
  Config config(test.model);
  config.SetTarget("onnx");
  config.logger().SetLevel(LogLevel::kOff);
  if (!test.pipeline.empty()) config.LoadPipeline(test.pipeline);
  if (std::string& weights = config.settings().weights;
      weights.empty() && test.model.ends_with(".pt"))
    weights = test.model.substr(0, test.model.size() - 2) + "model";
  if (adjust) adjust(config.settings());
  Job job = MakeJob(config, "onnx");
  job.print = [](std::string_view) {};
  Verification verification(job, {});
  RunStages(job);
  if (!verification.verified()) return job;
  Job written = job.Restarted();
  written.model = job.RequireModel().Clone();
  verification.Check(OptimizedModel(written));
  job.observers.clear();
  return job;
}

std::string GraphText(const Job& job, std::string_view format) {
  const Model& model = job.RequireModel();
  const PrintOptions options = {.constant_hashes = true, .exact = format != kOldFormat};
  std::string text = Format("{}{}\n", kHeaderStart, format);
  if (format == kOldFormat) return text + Print(model, options);

  const auto own = model.info().opsets.find("");
  if (job.settings.opset != 0 || own != model.info().opsets.end())
    text += Format("opset {}\n", job.settings.opset != 0 ? job.settings.opset : own->second);
  text += Print(model, options);
  const auto is_call = [](const Node& node) { return Has(node, Trait::kLocalFunction); };
  if (std::ranges::none_of(AllNodes(model.graph()), [&](const Node* n) { return is_call(*n); }))
    return text;
  return text + "# with its functions expanded\n" + Print(*Opened(model, is_call), options);
}

// A file that names no format is compared with the newest, and so differs.
std::string FormatOf(const std::string& stored, const std::string& file) {
  if (!stored.starts_with(kHeaderStart)) return std::string(kFormat);
  std::string format = stored.substr(0, stored.find('\n')).substr(kHeaderStart.size());
  if (format == kFormat || format == kOldFormat) return format;
  throw InvalidArgument("'{}' has format {}, and this tenon reads formats {} and {}", file, format,
                        kOldFormat, kFormat)
      .WithHint("Store it again with --update.");
}

bool Selects(const std::string& pattern, llvm::StringRef name) {
  const llvm::StringRef bare = name.drop_back(path::extension(name).size());
  return name == pattern || bare == pattern ||
         name.starts_with(llvm::StringRef(pattern).rtrim('/').str() + "/") ||
         fnmatch(pattern.c_str(), name.str().c_str(), 0) == 0 ||
         fnmatch(pattern.c_str(), bare.str().c_str(), 0) == 0;
}

}  // namespace

std::vector<GoldenCase> FindGoldenCases(const std::string& folder) {
  std::vector<GoldenCase> cases;
  Collect(folder, "", "", cases);
  if (cases.empty()) throw NotFound("there is no ONNX, Paddle or Caffe model in '{}'", folder);
  return cases;
}

std::vector<GoldenCase> SelectGoldenCases(std::vector<GoldenCase> cases,
                                          const std::vector<std::string>& patterns) {
  std::vector<std::string> names;
  for (const GoldenCase& test : cases) names.push_back(test.name);
  for (const std::string& pattern : patterns) {
    if (std::ranges::none_of(names, [&](const auto& name) { return Selects(pattern, name); }))
      throw NotFound("no case fits '{}'", pattern).WithHint(DidYouMean(pattern, names));
  }
  std::erase_if(cases, [&](const GoldenCase& test) {
    const auto selects = [&](const std::string& pattern) { return Selects(pattern, test.name); };
    return !patterns.empty() && std::ranges::none_of(patterns, selects);
  });
  return cases;
}

GoldenResult RunGoldenCase(const GoldenCase& test, bool update,
                           const std::function<void(JobSettings&)>& adjust) {
  using Status = GoldenResult::Status;
  if (test.model.empty()) return {Status::kOrphaned};
  Job job;
  try {
    job = RunPipeline(test, adjust);
  } catch (const OutputsChanged& failure) {
    return {Status::kWrong, failure.summary() + "\n", false,
            std::make_shared<Verified>(failure.findings())};
  }
  GoldenResult result = {.status = Status::kMissing, .verified = job.report.verified};
  if (fs::exists(test.golden)) {
    std::string stored = ReadTextFile(test.golden);
    // The printer escapes any that are in a name.
    std::erase(stored, '\r');
    const std::string format = update ? std::string(kFormat) : FormatOf(stored, test.golden);
    result.old_format = format == kOldFormat;
    result.diff = GraphDiff(stored, GraphText(job, format));
    result.status = result.diff.empty() ? Status::kPassed : Status::kDiffers;
  }
  if (update && result.status != Status::kPassed) {
    const JobFiles::Scope scope(job.files);
    WriteFile(test.golden, GraphText(job, kFormat));
    result.status = Status::kUpdated;
  }
  return result;
}

}  // namespace tenon
