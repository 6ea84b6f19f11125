#include "api/partition.h"

#include <llvm/Support/FileSystem.h>
#include <llvm/Support/JSON.h>
#include <llvm/Support/Path.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "analysis/checks/scratch_folder.h"
#include "api/make_job.h"
#include "backends/accelerator/parts.h"
#include "formats/onnx/export.h"
#include "formats/onnx/opsets.h"
#include "support/errors.h"
#include "support/files.h"
#include "support/json_reader.h"
#include "support/text.h"

namespace tenon {
namespace {

namespace fs = llvm::sys::fs;

constexpr std::string_view kManifest = "manifest.json";
constexpr std::string_view kPartPrefix = "part_";

PartInfo DescribePart(const PartModel& part, size_t index, const Profile& profile) {
  const Graph& graph = part.model->graph();
  const std::string device(part.device_opset != 0 ? profile.name : kHost);
  PartInfo info = {Format("{}{}_{}.onnx", kPartPrefix, index, SafeFileName(device)), device,
                   graph.node_count()};
  for (const Port& port : graph.input_ports())
    (port.default_value.defined() ? info.optional_inputs : info.inputs).push_back(port.name);
  for (const Port& port : graph.output_ports()) info.outputs.push_back(port.name);
  info.assumes = part.assumptions;
  for (const Node& node : graph.nodes()) {
    if (IsOnHost(node))
      info.why.push_back({node.source_name(), ListedName(node), std::string(WhyOnHost(node))});
  }
  return info;
}

class ManifestWriter {
 public:
  explicit ManifestWriter(llvm::raw_ostream& stream) : json_(stream, /*IndentSize=*/2) {}

  void Write(const Profile& profile, const Graph& graph, const std::vector<PartInfo>& parts) {
    json_.object([&] {
      json_.attribute("version", 1);
      Text("profile", profile.name);
      List("inputs", graph.input_ports(), [&](const Port& port) { Text(port.name); });
      List("outputs", graph.output_ports(), [&](const Port& port) { Text(port.name); });
      List("parts", parts, [&](const PartInfo& part) { json_.object([&] { Members(part); }); });
    });
  }

 private:
  static std::string Utf8(const std::string& text) {
    return llvm::json::isUTF8(text) ? text : llvm::json::fixUTF8(text);
  }
  void Text(const std::string& text) { json_.value(Utf8(text)); }
  void Text(const char* key, const std::string& text) { json_.attribute(key, Utf8(text)); }

  // An open end is null.
  void Range(const char* key, double low, double high) {
    json_.attributeArray(key, [&] {
      for (const double end : {low, high})
        json_.rawValue(std::isfinite(end) ? Format("{}", end) : "null");
    });
  }

  template <typename Items, typename WriteItem>
  void List(const char* key, const Items& items, WriteItem write) {
    json_.attributeArray(key, [&] { std::ranges::for_each(items, write); });
  }

  void Members(const PartInfo& part) {
    const auto name = [&](const std::string& text) { Text(text); };
    Text("file", part.file);
    Text("device", part.device);
    json_.attribute("nodes", part.nodes);
    List("inputs", part.inputs, name);
    if (!part.optional_inputs.empty()) List("optional_inputs", part.optional_inputs, name);
    List("outputs", part.outputs, name);
    List("assumes", part.assumes, [&](const AssumedRange& range) {
      json_.object([&] {
        Text("tensor", range.tensor);
        Text("node", range.node);
        Text("op", range.op);
        Range("range", range.min, range.max);
        Range("observed", range.observed_min, range.observed_max);
      });
    });
    if (part.why.empty()) return;
    List("why", part.why, [&](const PartInfo::HostNode& node) {
      json_.object([&] {
        Text("node", node.name);
        Text("op", node.op);
        Text("reason", node.reason);
      });
    });
  }

  llvm::json::OStream json_;
};

// A host part is written at the model's own opset, or at the first one above that has what the
// passes have brought in.
template <typename Export>
auto ExportPart(const PartModel& part, ExportOptions options, Export write) {
  if (part.device_opset != 0) options.opset = part.device_opset;
  if (options.opset != 0) return write(options);
  const auto& opsets = part.model->info().opsets;
  for (int64_t next = opsets.contains("") ? opsets.at("") + 1 : OldestOnnxOpset();; ++next) {
    try {
      return write(options);
    } catch (const Error& error) {
      if (error.category() != ErrorCategory::kUnimplemented || next > NewestOnnxOpset()) throw;
    }
    options.opset = next;
  }
}

// Only files that tenon names so, and that a manifest in the folder lists.
std::vector<std::string> EarlierParts(const std::string& manifest) {
  std::vector<std::string> files;
  try {
    for (const JsonReader& part :
         JsonReader::Parse(ReadTextFile(manifest), manifest).At("parts").Items()) {
      const std::string file = part.At("file").String();
      if (file.starts_with(kPartPrefix) && file.find('/') == std::string::npos)
        files.push_back(file);
    }
  } catch (const Error&) {
    // No manifest, or another program's: nothing here is tenon's to remove.
  }
  return files;
}

}  // namespace

struct PartitionedModel::State {
  std::shared_ptr<const Profile> profile;
  std::unique_ptr<Model> model;
  Report report;
  ExportOptions options;
  std::vector<PartModel> models = {};
  std::vector<PartInfo> parts = {};
};

PartitionedModel::PartitionedModel(Job& job) {
  ExpectProfileTarget(job);
  job.RequireModel();
  const Accelerator accelerator = AcceleratorOf(job.environment.target.name, job.settings);
  auto state = std::make_shared<State>(
      accelerator.profile, std::move(job.model), job.report,
      ExportOptions{.opset = job.settings.opset, .external_data = job.settings.external_data});
  const Ranges ranges(*state->model, accelerator.calibration, job.environment.runner);
  state->models = SplitIntoParts(accelerator, *state->model, ranges, job.settings.opset);
  for (const PartModel& part : state->models)
    state->parts.push_back(DescribePart(part, state->parts.size(), *accelerator.profile));
  state_ = std::move(state);
}

const std::vector<PartInfo>& PartitionedModel::parts() const { return state_->parts; }
const Report& PartitionedModel::report() const { return state_->report; }
const Model& PartitionedModel::model() const { return *state_->model; }

std::string PartitionedModel::Manifest() const {
  std::string text;
  llvm::raw_string_ostream stream(text);
  ManifestWriter(stream).Write(*state_->profile, model().graph(), parts());
  return text + "\n";
}

std::string PartitionedModel::PartBytes(size_t index) const {
  if (index >= parts().size())
    throw OutOfRange("there are {} parts, and none at {}", parts().size(), index);
  const PartModel& part = state_->models[index];
  return ExportPart(part, {state_->options.opset}, [&](const ExportOptions& options) {
    return ExportOnnxBytes(*part.model, options);
  });
}

void PartitionedModel::Save(
    const std::string& folder,
    const std::function<void(const std::vector<std::string>&)>& inspect) const {
  if (folder.empty() || (fs::exists(folder) && !fs::is_directory(folder)))
    throw InvalidArgument("cannot write the parts to '{}': it is not a folder", folder);
  const auto inside = [&](std::string_view name) { return Format("{}/{}", folder, name); };
  // In the nearest folder that exists, so that a failure leaves no new one behind.
  llvm::StringRef home = folder;
  while (!home.empty() && !fs::exists(home)) home = llvm::sys::path::parent_path(home);
  const ScratchFolder staging(Format("{}/.parts", home.empty() ? "." : home.str()));
  std::vector<std::string> staged;
  for (const PartModel& part : state_->models) {
    staged.push_back(staging / parts()[staged.size()].file);
    ExportPart(part, state_->options, [&](const ExportOptions& options) {
      ExportOnnx(*part.model, staged.back(), options);
    });
  }
  if (inspect) inspect(staged);

  // The manifest goes first and comes last, so that it never lists a mixture of two runs.
  CreateDirectories(folder);
  const std::string manifest = inside(kManifest);
  const std::vector<std::string> earlier = EarlierParts(manifest);
  if (const std::error_code code = fs::remove(manifest)) throw FileError(code, "write", manifest);
  for (const char* suffix : {".data", ""}) {
    for (const std::string& file : earlier) (void)fs::remove(inside(file + suffix));
    for (const PartInfo& part : parts()) {
      const std::string from = staging / (part.file + suffix), to = inside(part.file + suffix);
      if (!fs::exists(from)) continue;
      if (const std::error_code code = fs::rename(from, to)) throw FileError(code, "write", to);
    }
  }
  WriteFile(manifest, Manifest());
}

void ExpectProfileTarget(const Job& job) {
  if (NamesProfile(job.environment.target.name)) return;
  throw InvalidArgument("only a model for an accelerator is written in parts, and '{}' is none",
                        job.environment.target.name)
      .WithHint(Format("Give --target one of {}, or the path of a profile.",
                       Join(BuiltinProfileNames())));
}

PartitionedModel PartitionModel(const Config& config) {
  Job job = MakeJob(config, "onnx");
  ExpectProfileTarget(job);
  RunStages(job);
  return PartitionedModel(job);
}

DoesNotFit::DoesNotFit(const std::string& reason, CheckReport obstacles)
    : Error(ErrorCategory::kPreconditionNotMet,
            Format("the whole model does not fit {}: {}", obstacles.target, reason),
            Format("{}`tenon partition` writes it in parts.",
                   obstacles.Count("conditional") > 0 ? "--calibration may settle a range. " : "")),
      obstacles_(std::move(obstacles)) {}

std::vector<AssumedRange> FitWhole(Job& job) {
  const Accelerator accelerator = AcceleratorOf(job.environment.target.name, job.settings);
  if (!accelerator.profile) return {};
  const Profile& profile = *accelerator.profile;
  Model& model = job.RequireModel();
  const Ranges ranges(model, accelerator.calibration, job.environment.runner);
  CheckReport obstacles = {profile.name};
  for (const Node& node : model.graph().nodes()) {
    const Verdict verdict = IsPinned(accelerator, node)
                                ? Verdict::No("it is pinned to the host")
                                : CanOffload(profile, node, FinalEvidence(ranges));
    if (verdict) continue;
    NodeVerdict& obstacle = obstacles.nodes.emplace_back(JudgeOnProfile(profile, node, ranges));
    if (obstacle.reason != verdict.reason()) obstacle.verdict = "unsupported";
    obstacle.reason = verdict.reason();
  }
  if (const size_t count = obstacles.nodes.size(); count > 0) {
    const NodeVerdict& first = obstacles.nodes.front();
    throw DoesNotFit(Format("{} '{}' {} in the way: {}", first.op, first.name,
                            count == 1 ? "is" : Format("and {} more are", count - 1), first.reason),
                     obstacles);
  }
  if (const Verdict verdict = PrepareWhole(profile, model, job.settings.opset); !verdict)
    throw DoesNotFit(verdict.reason(), obstacles);
  return AssumptionsOf(profile, model.graph(), ranges);
}

}  // namespace tenon
