#include "verify/stages.h"

#include <algorithm>
#include <map>
#include <utility>

#include "ops/op_def.h"
#include "rewrite/rewriter.h"
#include "support/make_error.h"

namespace tenon {
namespace {

std::string FedName(const std::string& name) { return name + " (fed)"; }

std::map<std::string, Value*> QuantizedValues(const Model& model) {
  std::map<std::string, Value*> values;
  for (const Node& node : model.graph().nodes()) {
    if (!RoundsToIntegers(node)) continue;
    for (Value* result : node.outputs()) {
      if (result->has_source_name() && !result->IsOutput() && result->use_count() > 0 &&
          IsInteger(result->dtype())) {
        values.emplace(result->name(), result);
      }
    }
  }
  return values;
}

// In the original's order, so that the first to differ is where the fault lies.
std::vector<std::string> SharedNames(const Model& original, const Model& candidate) {
  const auto ours = QuantizedValues(original), theirs = QuantizedValues(candidate);
  std::vector<std::string> names;
  for (const auto& [name, value] : ours) {
    const auto twin = theirs.find(name);
    if (twin != theirs.end() && Compatible(twin->second->type(), value->type()))
      names.push_back(name);
  }
  std::ranges::stable_sort(names, [&](const std::string& a, const std::string& b) {
    return ours.at(a)->producer()->IsBefore(*ours.at(b)->producer());
  });
  return names;
}

void ReadFromInput(Rewriter& rewriter, const Value& value) {
  Type type = value.type();
  type.elements.reset();
  for (int64_t axis = 0; axis < type.rank(); ++axis) {
    if (!type.dim(axis).IsNumber())
      (*type.shape)[axis] = Dim::Symbol(Format("{}_dim{}", value.name(), axis));
  }
  Value* fed = rewriter.AddInput(FedName(value.name()), type);
  std::vector<std::pair<Node*, size_t>> reads;
  for (const Use& use : value.uses()) {
    if (&use.user() != &rewriter.graph().returns()) reads.emplace_back(&use.user(), use.index());
  }
  for (const auto& [reader, index] : reads) rewriter.SetInput(*reader, index, fed);
}

// The named values become the first outputs. With `cuts`, their readers read new inputs instead.
std::unique_ptr<Model> Exposing(const Model& model, const std::vector<std::string>& names,
                                bool cuts) {
  std::unique_ptr<Model> copy = model.Clone();
  const Graph& graph = copy->graph();
  const std::map<std::string, Value*> values = QuantizedValues(*copy);
  Values outputs;
  std::vector<Port> ports;
  for (const std::string& name : names) {
    outputs.push_back(values.at(name));
    ports.push_back({name});
  }
  outputs.insert(outputs.end(), graph.outputs().begin(), graph.outputs().end());
  ports.insert(ports.end(), graph.output_ports().begin(), graph.output_ports().end());
  Rewriter rewriter(*copy);
  rewriter.Rewrite(graph.returns(), [&] {
    rewriter.SetOutputs(outputs, ports);
    for (size_t i = 0; cuts && i < names.size(); ++i) ReadFromInput(rewriter, *outputs[i]);
  });
  rewriter.Finish();
  return copy;
}

}  // namespace

Difference JudgeInStages(const Model& original, const Model& candidate,
                         std::span<const Sample> samples, const ModelRunner& runner) {
  const std::vector<std::string> names = SharedNames(original, candidate);
  if (names.empty()) return {};
  CheckOptions options = {.data = {samples.begin(), samples.end()}};
  RunAll(runner.Load(*Exposing(original, names, /*cuts=*/false)), options.data);
  for (Sample& sample : options.data) {
    sample.label += ", with the source's integers fed to each layer";
    for (size_t i = 0; i < names.size(); ++i)
      sample.inputs[FedName(names[i])] = sample.outputs[i].tensor();
  }
  const Oracle oracle(*Exposing(original, names, /*cuts=*/true), runner, options);
  return oracle.Judge(*Exposing(candidate, names, /*cuts=*/true));
}

}  // namespace tenon
