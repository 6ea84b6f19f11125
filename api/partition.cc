#include "api/partition.h"

#include <utility>

#include "api/make_job.h"
#include "api/verification.h"
#include "backends/accelerator/compiler/compile_parts.h"
#include "backends/accelerator/manifest.h"
#include "backends/accelerator/parts.h"
#include "backends/accelerator/save_parts.h"
#include "formats/onnx/export.h"
#include "formats/onnx/opsets.h"
#include "support/job_files.h"
#include "support/make_error.h"
#include "support/text.h"
#include "verify/scratch_folder.h"

namespace tenon {
namespace {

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

CompiledParts Split(const Job& job) {
  const Ranges ranges(*job.model, job.environment.calibration, job.environment.runner);
  return {SplitIntoParts(AcceleratorOf(job.environment), *job.model, ranges, job.settings.opset),
          {}};
}

}  // namespace

struct PartitionedModel::State {
  std::shared_ptr<const Profile> profile;
  std::unique_ptr<Model> model;
  Report report;
  ExportOptions options;
  std::shared_ptr<const JobFiles> files;
  std::vector<PartModel> models = {};
  std::vector<PartInfo> parts = {};
  CompilerRecord compiler = {};
};

PartitionedModel::PartitionedModel(Job& job) {
  ExpectProfileTarget(job);
  job.RequireModel();
  CompiledParts split = job.settings.compiler.empty() ? Split(job) : CompileParts(job);
  const Accelerator accelerator = AcceleratorOf(job.environment);
  auto state = std::make_shared<State>(
      accelerator.profile, std::move(job.model), job.report,
      ExportOptions{.opset = job.settings.opset, .external_data = job.settings.external_data},
      job.files ? job.files : std::make_shared<JobFiles>());
  state->models = std::move(split.parts);
  state->compiler = std::move(split.record);
  for (const PartModel& part : state->models)
    state->parts.push_back(DescribePart(part, state->parts.size(), *accelerator.profile));
  state_ = std::move(state);
}

const std::vector<PartInfo>& PartitionedModel::parts() const { return state_->parts; }
const CompilerRecord& PartitionedModel::compiler() const { return state_->compiler; }
const Report& PartitionedModel::report() const { return state_->report; }
const Model& PartitionedModel::model() const { return *state_->model; }

std::string PartitionedModel::Manifest() const {
  return ManifestText(*state_->profile, model().graph(), parts(), compiler());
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
  const auto write = [&](size_t index, const std::string& path) {
    const PartModel& part = state_->models[index];
    ExportPart(part, state_->options,
               [&](const ExportOptions& options) { ExportOnnx(*part.model, path, options); });
    if (part.compiled) WriteFile(CompiledFileName(path), part.compiled->text());
  };
  const JobFiles::Scope scope(state_->files->Copy());
  SaveParts(folder, parts(), Manifest(), write, inspect);
}

void ExpectProfileTarget(const Job& job) {
  if (ProfileOf(job.environment.target)) return;
  throw InvalidArgument("only a model for an accelerator is written in parts, and '{}' is none",
                        job.environment.target.name)
      .WithHint(Format("Give --target one of {}, or the path of a profile.",
                       Join(BuiltinProfileNames())));
}

std::string DefaultRunTarget(const std::string& model_path) {
  const std::string manifest = FindManifest(model_path);
  return manifest.empty() ? "cpu" : manifest;
}

PartitionedModel PartitionModel(const Config& config) {
  Job job = MakeJob(config, "onnx");
  ExpectProfileTarget(job);
  Verification verification(job, CheckOptionsOf(config));
  RunStages(job);
  PartitionedModel partitioned(job);
  if (verification.verified()) verification.CheckAndSave(partitioned, ScratchFolder() / "parts");
  return partitioned;
}

}  // namespace tenon
