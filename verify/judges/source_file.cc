#include "verify/judges/source_file.h"

#include <algorithm>
#include <utility>

#include "analysis/analysis_passes.h"
#include "eval/indexing.h"
#include "passes/surgery/surgery.h"
#include "support/make_error.h"
#include "verify/judges/onnx_file.h"

namespace tenon {
namespace {

std::unique_ptr<Model> ReadWith(const Job& job, Surgery surgery) {
  Job again = job.Restarted();
  again.settings.surgery = std::move(surgery);
  again.wants_program = again.previews_program = false;
  again.source = {};
  again.environment.logger.SetLevel(LogLevel::kOff);
  IrGraphBuildPass().run(again);
  IrGraphCleanPass().run(again);
  return std::move(again.model);
}

NamedTensors ConstantsOf(const Job& job) {
  Surgery sized = job.settings.surgery;
  if (sized.constants.empty()) return {};
  const std::map<std::string, std::string> texts = std::exchange(sized.constants, {});
  sized.constant_defaults = false;
  sized.types.clear();
  sized.renames.clear();
  const std::unique_ptr<Model> model = ReadWith(job, sized);
  NamedTensors constants;
  for (const Value* input : model->graph().inputs()) {
    if (const auto text = texts.find(input->name()); text != texts.end())
      constants[input->name()] = ParseConstant(text->second, input->type());
  }
  return constants;
}

// Whether the request changes a size that the file fixes, other than its batch.
bool FreesSizes(const Graph& graph, const Surgery& surgery, const Batch& batch) {
  for (const Value* input : graph.inputs()) {
    const auto asked = surgery.shapes.find(input->name());
    if (asked == surgery.shapes.end()) continue;
    const Dims shape = ParseShape(input->name(), asked->second);
    for (int64_t axis = 0; axis < input->rank(); ++axis) {
      const bool is_batch =
          batch.axes.contains(asked->first) && batch.axes.at(asked->first) == axis;
      if (!is_batch && input->dim(axis).IsNumber() && input->dim(axis) != shape[axis]) return true;
    }
  }
  return false;
}

Tensor WithRows(const Tensor& like, int64_t axis, int64_t rows) {
  Ints shape = like.shape();
  shape[axis] = rows;
  return Tensor::Allocate(like.dtype(), shape);
}

void CopyRow(const Tensor& from, int64_t from_row, Tensor& to, int64_t to_row, int64_t axis) {
  const int64_t inner = SizeBetween(from.shape(), axis + 1, from.rank());
  const auto width = static_cast<int64_t>(ByteWidth(from.dtype()));
  CopyStrided({SizeBetween(from.shape(), 0, axis), inner}, width,
              from.bytes() + from_row * inner * width, {from.dim(axis) * inner, 1},
              to.mutable_bytes() + to_row * inner * width, {to.dim(axis) * inner, 1});
}

// The axis along which an output lists the samples, if it depends on them.
std::optional<int64_t> SampleAxis(const Value& output, const Tensor& of_source, const Dim& count,
                                  int64_t source_count) {
  if (output.type().FixedShape() == of_source.shape()) return std::nullopt;
  for (int64_t axis = 0; output.rank() == of_source.rank() && axis < output.rank(); ++axis) {
    if (output.dim(axis) == count && of_source.dim(axis) == source_count) return axis;
  }
  throw Unimplemented("{} has no axis of its own for the samples", Describe(output));
}

// `count` is the batch of `changed`. The last run is filled up with the first samples.
std::vector<Datum> RunInBatches(const Oracle::Candidate& run, const NamedTensors& inputs,
                                const Batch& batch, const Graph& changed, const Dim& count) {
  const auto& [first_name, first_axis] = *batch.axes.begin();
  if (!inputs.contains(first_name)) throw InvalidArgument("input '{}' is not set", first_name);
  const int64_t samples = inputs.at(first_name).dim(first_axis);
  if (samples == batch.size || samples == 0) return run(inputs);
  std::vector<Tensor> whole(changed.outputs().size());
  for (int64_t first = 0; first < samples; first += batch.size) {
    NamedTensors some = inputs;
    for (auto& [name, tensor] : some) {
      const auto axis = batch.axes.find(name);
      if (axis == batch.axes.end()) continue;
      const Tensor all = std::exchange(tensor, WithRows(tensor, axis->second, batch.size));
      if (all.dim(axis->second) != samples) throw InvalidArgument("'{}' has another batch", name);
      for (int64_t row = 0; row < batch.size; ++row)
        CopyRow(all, (first + row) % samples, tensor, row, axis->second);
    }
    const std::vector<Datum> outputs = run(some);
    for (size_t i = 0; i < whole.size(); ++i) {
      const Tensor& part = outputs[i].tensor();
      const auto axis = SampleAxis(*changed.outputs()[i], part, count, batch.size);
      if (first == 0) whole[i] = axis ? WithRows(part, *axis, samples) : part;
      if (!axis) continue;
      if (part.size() * samples != whole[i].size() * batch.size)
        throw Unimplemented("{} has another shape for each sample",
                            Describe(*changed.outputs()[i]));
      for (int64_t row = 0; row < std::min(batch.size, samples - first); ++row)
        CopyRow(part, row, whole[i], first + row, *axis);
    }
  }
  return {whole.begin(), whole.end()};
}

class Source {
 public:
  Source(const Job& job, const PinnedModel& changed)
      : changed_(changed.model),
        surgery_(job.settings.surgery),
        constants_(ConstantsOf(job)),
        draws_(LoadDraws(job, changed)) {
    for (const auto& [old, name] : surgery_.renames) old_names_[name] = old;
    bool cuts = !surgery_.inputs.empty() || !surgery_.outputs.empty() || changed.HasDraws();
    if (cuts || !surgery_.shapes.empty() || !surgery_.types.empty()) {
      Surgery cut;
      cut.inputs = surgery_.inputs;
      cut.outputs = surgery_.outputs;
      const std::unique_ptr<Model> model = ReadWith(job, cut);
      interface_ = InterfaceOf(model->graph());
      batch_ = FindBatch(model->graph(), surgery_);
      cuts |= FreesSizes(model->graph(), surgery_, batch_);
    }
    if (changed.HasDraws() && !batch_.axes.empty())
      throw Unimplemented("random draws cannot be divided among the source's batches");
    // It must have kernels for the random nodes too, or it would refuse only the written file.
    if (changed.HasDraws()) LoadFile(job, *changed_, {job.model_path, job.model_bytes}, interface_);
    for (const Value* draw : changed.draws)
      interface_.inputs[OldName(draw->name())] = draw->dtype();
    run_ = LoadFile(job, *changed_, {job.model_path, job.model_bytes},
                    cuts ? std::optional(interface_) : std::nullopt);
  }

  std::vector<Datum> operator()(NamedTensors given) const {
    given.merge(draws_(given));
    NamedTensors inputs = constants_;
    for (const auto& [name, tensor] : given) {
      const std::string& old = OldName(name);
      const bool is_cast = surgery_.types.contains(old) && interface_.inputs.contains(old);
      inputs[old] = is_cast ? tensor.Cast(interface_.inputs.at(old)) : tensor;
    }
    const Graph& graph = changed_->graph();
    std::vector<Datum> outputs =
        batch_.axes.empty() ? run_(inputs) : RunInBatches(run_, inputs, batch_, graph, Count());
    if (outputs.size() != graph.outputs().size()) throw InvalidArgument("it has other outputs");
    for (size_t i = 0; i < outputs.size(); ++i) {
      const auto dtype = surgery_.types.find(OldName(graph.output_ports()[i].name));
      if (dtype != surgery_.types.end()) outputs[i] = outputs[i].tensor().Cast(dtype->second);
    }
    return outputs;
  }

 private:
  const std::string& OldName(const std::string& name) const {
    const auto old = old_names_.find(name);
    return old == old_names_.end() ? name : old->second;
  }

  // The batch, as the changed model's types have it.
  Dim Count() const {
    for (const Value* input : changed_->graph().inputs()) {
      const auto axis =
          batch_.axes.find(OldName(changed_->graph().input_ports()[input->index()].name));
      if (axis != batch_.axes.end()) return input->dim(axis->second);
    }
    return {};
  }

  std::shared_ptr<const Model> changed_;
  Surgery surgery_;
  NamedTensors constants_;
  std::function<NamedTensors(const NamedTensors&)> draws_;
  std::map<std::string, std::string> old_names_;
  FileInterface interface_;
  Batch batch_;
  Oracle::Candidate run_;
};

}  // namespace

Oracle::Candidate LoadSource(const Job& job, const PinnedModel& changed) {
  return Source(job, changed);
}

}  // namespace tenon
