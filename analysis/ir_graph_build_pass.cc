#include "analysis/analysis_passes.h"
#include "analysis/model_format.h"
#include "analysis/surgery/surgery.h"
#include "formats/caffe/import.h"
#include "formats/onnx/import.h"
#include "formats/paddle/import.h"
#include "ir/walk.h"
#include "support/errors.h"

namespace tenon {
namespace {

ImportOptions OptionsOf(const Job& job) {
  ImportOptions options = {job.settings.weights, job.needs_weights};
  options.logger = job.environment.logger;
  for (const auto& [name, sizes] : job.settings.surgery.shapes) {
    options.shapes[name] = ParseShape(name, sizes);
  }
  return options;
}

std::unique_ptr<Model> Import(const Job& job) {
  const std::shared_ptr<const OpRegistry> ops = job.registry->ops();
  if (job.model_bytes) {
    return job.weight_bytes
               ? ImportPaddleBytes(*job.model_bytes, *job.weight_bytes, OptionsOf(job), ops)
               : ImportOnnxBytes(*job.model_bytes, ops);
  }
  if (job.model_path.empty()) throw PreconditionNotMet("no model was given");
  const ModelFormat format = FormatOf(job.model_path);
  if (format == ModelFormat::kPaddle) return ImportPaddle(job.model_path, OptionsOf(job), ops);
  if (format == ModelFormat::kCaffe) return ImportCaffe(job.model_path, OptionsOf(job), ops);
  if (!job.settings.weights.empty()) {
    throw InvalidArgument("{}: an ONNX model names its own weights", job.model_path)
        .WithHint("--weights is for Paddle and Caffe models.");
  }
  return ImportOnnx(job.model_path, ops);
}

}  // namespace

AnalysisPass IrGraphBuildPass() {
  return {"ir_graph_build_pass", "Reads the model into the graph IR, and types it.", [](Job& job) {
            job.model = Import(job);
            job.report.nodes_before = job.report.nodes_after = CountNodes(job.model->graph());
          }};
}

}  // namespace tenon
