#include "verify/source_runs.h"

#include <algorithm>
#include <utility>

#include "ir/walk.h"
#include "ops/named_sizes.h"
#include "verify/input_roles.h"

namespace tenon {
namespace {

ModelRunner RunnerOf(const Oracle::Candidate& run) {
  return [&run](const Model&, const NamedTensors& inputs, const ValueObserver&) {
    return run(inputs);
  };
}

// Empty if the model is not meant for such inputs.
std::vector<Datum> TryToRun(const Oracle::Candidate& run, const NamedTensors& inputs) {
  try {
    return run(inputs);
  } catch (const Error&) {
    return {};
  }
}

SourceRuns MakeUp(const Model& model, bool varies, const Oracle::Candidate& run) {
  SourceRuns runs = {MakeUpSamples(model, RunnerOf(run))};
  runs.kinds.resize(runs.samples.size(), SampleKind::kUsual);
  if (!varies) return runs;
  const auto add = [&](Sample sample, SampleKind kind) {
    const bool counts =
        kind == SampleKind::kOutOfDomain
            ? std::ranges::any_of(sample.outputs, HasValues)
            : !sample.outputs.empty() && std::ranges::all_of(sample.outputs, IsFinite);
    if (!counts || std::ranges::count(runs.samples, sample.label, &Sample::label) > 0) return;
    runs.samples.push_back(std::move(sample));
    runs.kinds.push_back(kind);
  };
  if (IsSmall(model)) {
    for (Sample& sample : MakeUpExtremeSizes(model, RunnerOf(run)))
      add(std::move(sample), SampleKind::kExtreme);
  }
  for (auto& [sample, kind] : VariationsOf(model, runs.samples.front())) {
    sample.outputs = TryToRun(run, sample.inputs);
    add(std::move(sample), kind);
  }
  return runs;
}

// Inputs are made up by tenon's runs where they can be, since it refuses bad ones gracefully.
SourceRuns MakeUp(const Model& model, bool varies, const Oracle::Candidate& by_tenon,
                  const Oracle::Candidate& outside) {
  try {
    return MakeUp(model, varies, by_tenon);
  } catch (const Error& error) {
    if (!outside || error.category() == ErrorCategory::kResourceExhausted) throw;
  }
  SourceRuns runs = MakeUp(model, varies, outside);
  for (Sample& sample : runs.samples) sample.outputs.clear();
  return runs;
}

// Whether right runtimes may differ on it when its data is far larger or smaller than usual.
bool VariesAtExtremes(const Node* node) {
  // ONNX Runtime leaves out the standard's epsilon.
  if (node->Is("MeanVarianceNormalization")) return true;
  // A float beyond an integer type's range becomes whatever the processor makes of it.
  if (!node->IsOneOf({"Cast", "CastLike"}) || !IsFloat(node->input(0)->dtype()) ||
      !IsInteger(node->output()->dtype())) {
    return false;
  }
  const Dim count = node->output()->type().ElementCount();
  return !count.IsNumber() || count.number() > InputRole::kFewElements;
}

std::vector<size_t> AgreeingSizesOf(const Graph& graph, const Sample& sample) {
  Shapes shapes;
  for (const auto& [name, tensor] : sample.inputs) shapes[name] = tensor.shape();
  return AgreeingSizes(graph, {&shapes, 1});
}

// Of a sample that tenon has run. ONNX Runtime shares buffers among tensors whose sizes have one
// name, so it may fail by chance where those differ.
bool SuitsOutsider(const Graph& graph, const SourceRuns& runs, size_t index) {
  const SampleKind kind = runs.kinds[index];
  if (kind == SampleKind::kOutOfDomain) return false;
  if (kind != SampleKind::kUsual && std::ranges::any_of(AllNodes(graph), VariesAtExtremes))
    return false;
  return AgreeingSizesOf(graph, runs.samples[index]) == AgreeingSizesOf(graph, runs.samples[0]);
}

void RunOutside(const Graph& graph, const Oracle::Candidate& outside, SourceRuns& runs) {
  std::string failure;
  for (size_t index = 0; index < runs.samples.size(); ++index) {
    const Sample& sample = runs.samples[index];
    if (!sample.outputs.empty() && !SuitsOutsider(graph, runs, index)) continue;
    try {
      std::vector<Datum> outputs = outside(sample.inputs);
      if (runs.kinds[index] == SampleKind::kUsual || std::ranges::all_of(outputs, IsFinite))
        runs.outside[index] = std::move(outputs);
    } catch (const Error& error) {
      if (failure.empty()) failure = error.At("on " + sample.label).summary();
    }
  }
  if (std::ranges::all_of(runs.outside, std::ranges::empty)) runs.refusal = failure;
}

}  // namespace

SourceRuns RunSource(const Model& model, std::vector<Sample> data, bool varies,
                     const Oracle::Candidate& by_tenon, const Oracle::Candidate& outside) {
  for (Sample& sample : data) sample.outputs.clear();
  SourceRuns runs =
      data.empty() ? MakeUp(model, varies, by_tenon, outside) : SourceRuns{std::move(data)};
  runs.kinds.resize(runs.samples.size(), SampleKind::kUsual);
  runs.outside.resize(runs.samples.size());
  if (outside) RunOutside(model.graph(), outside, runs);
  return runs;
}

}  // namespace tenon
