#include "analysis/importers.h"

#include <algorithm>

#include "analysis/model_format.h"
#include "formats/caffe/import.h"
#include "formats/onnx/import.h"
#include "formats/paddle/import.h"
#include "ir/walk.h"
#include "ops/named_sizes.h"
#include "passes/surgery/surgery.h"
#include "passes/surgery/wildcards.h"
#include "support/make_error.h"

namespace tenon {
namespace {

ModelSource OpenForeign(const Job& job, const ImportOptions& options) {
  const std::shared_ptr<const OpRegistry> ops = job.registry->ops();
  if (!job.model_bytes) {
    return FormatOf(job) == ModelFormat::kPaddle ? OpenPaddle(job.model_path, options, ops)
                                                 : OpenCaffe(job.model_path, options, ops);
  }
  return
      [program = job.model_bytes, weights = job.weight_bytes, ops](const ImportOptions& request) {
        return ImportPaddleBytes(*program, *weights, request, ops);
      };
}

// Returns whether a fed tensor overrides any size that the model declares.
bool AddFedShapes(const Job& job, const Graph& graph, ImportOptions& options) {
  bool overrides = false;
  for (const Value* input : graph.inputs()) {
    const std::string& name = graph.input_ports()[input->index()].name;
    const auto fed = job.fed_shapes.find(job.settings.surgery.Renamed(name));
    if (fed == job.fed_shapes.end() || std::ssize(fed->second) != input->rank()) continue;
    Dims shape = *input->type().shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const int64_t size = fed->second[axis];
      if (!shape[axis].IsNumber()) continue;
      shape[axis] = size < 0 ? Dim::Symbol(Format("{}_dim{}", name, axis)) : Dim(size);
    }
    if (shape != *input->type().shape) overrides |= options.shapes.emplace(name, shape).second;
  }
  return overrides;
}

// Paddle and Caffe build a model at whatever sizes it is given, but a Reshape may spell out the
// batch all the same. Then it is read at the declared batch, which ApplySurgery goes on to change.
void KeepBakedBatch(const Job& job, const ModelSource& open, ImportOptions& options) {
  if (options.shapes.empty() || !job.needs_weights) return;
  const auto read = [&](std::map<std::string, Dims> shapes) -> std::unique_ptr<Model> {
    ImportOptions quiet = options;
    quiet.shapes = std::move(shapes);
    quiet.logger.SetLevel(LogLevel::kOff);
    try {
      return open(quiet);
    } catch (const Error& error) {
      if (error.category() == ErrorCategory::kFatal) throw;
      return nullptr;
    }
  };
  const std::unique_ptr<Model> declared = read({});
  // An ONNX model that is built again takes no sizes from `options`.
  if (!declared || declared->info().ir_version != 0) return;
  // A detector lists what it finds in all images together, and its inputs may list boxes.
  const auto detects = [](const Node* node) {
    return node->IsOneOf({"NonMaxSuppression", "RoiAlign", "MaxRoiPool"});
  };
  if (std::ranges::any_of(AllNodes(declared->graph()), detects)) return;
  Batch batch;
  try {
    batch = FindBatch(declared->graph(), job.settings.surgery);
  } catch (const Error&) {
    return;  // The inputs have no batch in common, as with images and their regions.
  }
  if (batch.axes.empty()) return;
  const auto with_batch = [&](int64_t size) {
    std::map<std::string, Dims> shapes = options.shapes;
    for (const auto& [name, axis] : batch.axes) shapes[name][axis] = size;
    return shapes;
  };
  // The other sizes that are freed are checked as declared, which the model is known to run at.
  const auto read_at = [&](int64_t size) {
    std::map<std::string, Dims> shapes = with_batch(size);
    for (const Value* input : declared->graph().inputs()) {
      const auto given = shapes.find(input->name());
      if (given == shapes.end() || std::ssize(given->second) != input->rank()) continue;
      for (int64_t axis = 0; axis < input->rank(); ++axis) {
        if (!given->second[axis].IsNumber()) given->second[axis] = input->dim(axis);
      }
    }
    return read(std::move(shapes));
  };
  const std::unique_ptr<Model> source = read_at(batch.size);
  if (!source) return;
  const std::unique_ptr<Model> model = read_at(batch.CheckedSize());
  if (!model ||
      !KeepsSamplesApart(*source, *model, batch, job.settings.surgery, job.environment.runner)) {
    options.shapes = with_batch(batch.size);
  }
}

std::unique_ptr<Model> ReadOnnx(Job& job) {
  if (!job.settings.weights.empty()) {
    throw InvalidArgument("an ONNX model names its own weights")
        .WithHint("--weights is for Paddle and Caffe models.");
  }
  std::unique_ptr<Model> model = job.model_bytes
                                     ? ImportOnnxBytes(*job.model_bytes, job.registry->ops())
                                     : ImportOnnx(job.model_path, job.registry->ops());
  KeepForOtherSizes(*model, job);
  return model;
}

// Paddle and Caffe, and any model that is built again for other sizes.
std::unique_ptr<Model> ReadAtSizes(Job& job) {
  ImportOptions options = {job.settings.weights, job.needs_weights, {}, job.environment.logger};
  if (Surgery& surgery = job.settings.surgery; !job.source && HasWildcards(surgery)) {
    ImportOptions quiet = options;
    quiet.logger.SetLevel(LogLevel::kOff);
    surgery = ExpandWildcards(surgery, OpenForeign(job, quiet)(quiet)->graph());
  }
  for (const auto& [name, sizes] : job.settings.surgery.shapes) {
    options.shapes[name] = ParseShape(name, sizes);
  }
  const ModelSource source = job.source ? job.source : OpenForeign(job, options);
  if (job.wants_program) job.source = source;
  KeepBakedBatch(job, source, options);
  std::unique_ptr<Model> model = source(options);
  if (!AddFedShapes(job, model->graph(), options)) return model;
  model.reset();
  // It has said all that it has to say.
  options.logger.SetLevel(LogLevel::kOff);
  try {
    return source(options);
  } catch (const Error& error) {
    throw error.At("with the sizes of the tensors that are fed");
  }
}

}  // namespace

void KeepForOtherSizes(const Model& model, Job& job) {
  if (!job.wants_program || !RepeatsSizeNames(model.graph())) return;
  job.source = [kept = std::shared_ptr<const Model>(model.Clone())](const ImportOptions&) {
    return kept->Clone();
  };
}

void AddImporters(Registry& registry) {
  registry.AddImporter({[](const Job&) { return true; }, ReadOnnx});
  registry.AddImporter(
      {[](const Job& job) { return job.source || FormatOf(job) != ModelFormat::kOnnx; },
       ReadAtSizes});
}

}  // namespace tenon
