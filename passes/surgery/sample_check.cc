// Runs a model on a batch, and its source on the same samples at the batch that it came with.
#include <algorithm>

#include "eval/indexing.h"
#include "passes/surgery/batch.h"
#include "passes/surgery/steps.h"
#include "support/make_error.h"
#include "verify/oracle.h"

namespace tenon {
namespace surgery {
namespace {

// Two or more runs of the source that differ in their samples alone.
std::vector<Sample> RunSource(const Model& source, const Batch& batch, const ModelRunner& runner) {
  const std::unique_ptr<Model> fixed = source.Clone();
  if (!InputSymbols(source.graph()).empty()) {
    const Sample typical = MakeUpTypicalSample(source, runner);
    Rewriter rewriter(*fixed);
    for (const Value* input : fixed->graph().inputs()) {
      if (const auto fed = typical.inputs.find(input->name()); fed != typical.inputs.end())
        SetInputShape(rewriter, *input, ToDims(fed->second.shape()));
    }
    rewriter.Retype();
  }
  std::vector<Sample> runs = MakeUpSamples(*fixed, runner);
  for (Sample& run : runs) {
    NamedTensors inputs = runs.front().inputs;
    for (const auto& [name, axis] : batch.axes) {
      const Port& port = source.graph().input_ports()[FindInput(source.graph(), name).index()];
      inputs[name] = run.inputs.contains(name) ? run.inputs.at(name) : port.default_value;
    }
    if (inputs != run.inputs) run.outputs = runner(*fixed, inputs, {});
    run.inputs = std::move(inputs);
  }
  return runs;
}

// A batch whose samples come from each run in turn, and from the end of the source's batch.
Tensor Gathered(const std::vector<Tensor>& runs, const Place& place, const Batch& batch) {
  Ints shape = runs.front().shape();
  const int64_t count = batch.CheckedSize();
  const int64_t rounds = SizeBetween(shape, 0, place.axis) * place.outer.number();
  const int64_t rest = rounds == 0 ? 0 : runs.front().size() / rounds / batch.size;
  shape[place.axis] = shape[place.axis] / batch.size * count;
  Tensor all = Tensor::Allocate(runs.front().dtype(), shape);
  const auto width = static_cast<int64_t>(ByteWidth(all.dtype()));
  for (int64_t i = 0; i < count; ++i) {
    const Tensor& run = runs[std::min(i, std::ssize(runs) - 1)];
    if (run.shape() != runs.front().shape())
      throw InvalidArgument("its shape differs from one sample to the next");
    const int64_t row = batch.size - 1 - i % batch.size;
    CopyStrided({rounds, rest}, width, run.bytes() + row * rest * width, {batch.size * rest, 1},
                all.mutable_bytes() + i * rest * width, {count * rest, 1});
  }
  return all;
}

}  // namespace

void ExpectSameSamples(const Model& source, const Model& model, const Batch& batch,
                       const OutputPlaces& places, const ModelRunner& runner) {
  const std::vector<Sample> runs = RunSource(source, batch, runner);
  const auto from_each = [&](const auto& pick) {
    std::vector<Tensor> tensors;
    for (const Sample& run : runs) tensors.push_back(pick(run));
    return tensors;
  };
  NamedTensors inputs = runs.front().inputs;
  for (const auto& [name, axis] : batch.axes) {
    inputs[name] =
        Gathered(from_each([&](const Sample& run) { return run.inputs.at(name); }), {axis}, batch);
  }
  const std::vector<Datum> outputs = runner(model, inputs, {});

  const Tolerance tolerance = ToleranceFor(ArithmeticOf(source));
  const std::unordered_set<const Value*> random = RandomValues(source);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string& name = source.graph().output_ports()[i].name;
    const Value& output = *source.graph().outputs()[i];
    const auto place = places.find(name);
    // A list of what was found, such as Caffe's detections, has no part that is one sample's.
    if (place == places.end() && !output.type().ElementCount().IsKnown()) continue;
    try {
      if (random.contains(&output)) throw InvalidArgument("it is random, so it cannot be checked");
      const auto pick = [&](const Sample& run) { return run.outputs[i].tensor(); };
      const Datum expected = place == places.end()
                                 ? runs.front().outputs[i]
                                 : Gathered(from_each(pick), place->second, batch);
      const std::string problem = CompareData(outputs[i], expected, tolerance).problem;
      if (!problem.empty())
        throw InvalidArgument("it differs from the source's, sample by sample: {}", problem);
    } catch (const Error& error) {
      throw error.At(Describe(output));
    }
  }
}

}  // namespace surgery

bool KeepsSamplesApart(const Model& source, const Model& model, const Batch& batch,
                       const Surgery& surgery, const ModelRunner& runner) {
  surgery::OutputPlaces places;
  for (size_t i = 0; i < source.graph().outputs().size(); ++i) {
    const std::string& name = source.graph().output_ports()[i].name;
    const Type& type = source.graph().outputs()[i]->type();
    const auto told = surgery.batch_axes.find(name);
    const int64_t axis = told == surgery.batch_axes.end() ? 0 : told->second.value_or(0);
    if (type.ElementCount().IsKnown() && axis < type.rank() &&
        !SameShape(type, model.graph().outputs()[i]->type())) {
      places[name] = {axis};
    }
  }
  try {
    surgery::ExpectSameSamples(source, model, batch, places, runner);
    return true;
  } catch (const Error& error) {
    if (error.category() == ErrorCategory::kFatal) throw;
    return false;
  }
}

}  // namespace tenon
