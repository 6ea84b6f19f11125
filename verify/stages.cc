#include "verify/stages.h"

#include <llvm/ADT/DenseSet.h>

#include <algorithm>
#include <map>
#include <utility>

#include "ir/walk.h"
#include "ops/interfaces.h"
#include "rewrite/rewriter.h"
#include "support/make_error.h"

namespace tenon {
namespace {

std::string FedName(const std::string& name) { return name + " (fed)"; }

// The inner tensors of the main graph, by the source's names.
std::map<std::string, Value*> NamedValues(const Model& model) {
  std::map<std::string, Value*> values;
  for (const Node& node : model.graph().nodes()) {
    for (Value* result : node.outputs()) {
      if (result->has_source_name() && !result->IsOutput() && result->use_count() > 0)
        values.emplace(result->name(), result);
    }
  }
  return values;
}

bool IsQuantized(const Value& value) {
  return IsInteger(value.dtype()) && RoundsToIntegers(*value.producer());
}

// Each quantised tensor, and the nearest shared floats before a node that can hide a fault: a
// quantiser, a NonMaxSuppression, or a Sigmoid that no layer follows. They are in the original's
// order, so that the first to differ is where the fault lies.
Values ValuesToCompare(const Model& original, const Model& candidate) {
  const std::map<std::string, Value*> twins = NamedValues(candidate);
  const auto is_shared = [&](const Value& value) {
    const auto twin = twins.find(value.name());
    return twin != twins.end() && value.has_source_name() && !value.IsOutput() &&
           value.use_count() > 0 && Compatible(twin->second->type(), value.type());
  };
  Values values;
  llvm::DenseSet<const Value*> before_layer, hidden;
  for (const Node* node = original.graph().last(); node; node = node->previous()) {
    const auto* role = FindInAnyOpset<PrecisionRole>(*node);
    bool feeds_layer = (role && *role == PrecisionRole::kProduct) || RoundsToIntegers(*node);
    bool hides = AnyWithin(*node, [](const Node& part) { return part.Is("NonMaxSuppression"); });
    for (Value* result : node->outputs()) {
      feeds_layer |= before_layer.contains(result);
      const bool is_score = hidden.contains(result) && IsFloat(result->dtype());
      if (is_shared(*result) && (is_score || IsQuantized(*result))) {
        values.push_back(result);
      } else {
        hides |= hidden.contains(result);
      }
    }
    hides |= RoundsToIntegers(*node) || (node->Is("Sigmoid") && !feeds_layer);
    for (const Values& reads : {node->inputs(), Captures(*node)}) {
      if (feeds_layer) before_layer.insert(reads.begin(), reads.end());
      if (hides) hidden.insert(reads.begin(), reads.end());
    }
  }
  std::ranges::reverse(values);
  return values;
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

// The namesakes of `chosen` become the first outputs. With `cuts`, the readers of the quantised
// ones read new inputs instead.
std::unique_ptr<Model> Exposing(const Model& model, const Values& chosen, bool cuts) {
  std::unique_ptr<Model> copy = model.Clone();
  const Graph& graph = copy->graph();
  const std::map<std::string, Value*> values = NamedValues(*copy);
  Values outputs;
  std::vector<Port> ports;
  for (const Value* value : chosen) {
    outputs.push_back(values.at(value->name()));
    ports.push_back({value->name()});
  }
  outputs.insert(outputs.end(), graph.outputs().begin(), graph.outputs().end());
  ports.insert(ports.end(), graph.output_ports().begin(), graph.output_ports().end());
  Rewriter rewriter(*copy);
  rewriter.Rewrite(graph.returns(), [&] {
    rewriter.SetOutputs(outputs, ports);
    for (size_t i = 0; cuts && i < chosen.size(); ++i) {
      if (IsQuantized(*chosen[i])) ReadFromInput(rewriter, *outputs[i]);
    }
  });
  rewriter.Finish();
  return copy;
}

}  // namespace

Difference JudgeInStages(const Model& original, const Model& candidate,
                         std::span<const Sample> samples, const ModelRunner& runner) {
  const Values chosen = ValuesToCompare(original, candidate);
  if (chosen.empty()) return {};
  CheckOptions options = {.data = {samples.begin(), samples.end()}};
  if (std::ranges::any_of(chosen, [](const Value* value) { return IsQuantized(*value); })) {
    const std::unique_ptr<Model> whole = Exposing(original, chosen, /*cuts=*/false);
    RunAll(runner.Load(*whole), options.data);
    for (Sample& sample : options.data) {
      sample.label += ", with the source's integers fed to each layer";
      for (size_t i = 0; i < chosen.size(); ++i) {
        if (IsQuantized(*chosen[i]))
          sample.inputs[FedName(chosen[i]->name())] = sample.outputs[i].tensor();
      }
    }
  }
  const Oracle oracle(*Exposing(original, chosen, /*cuts=*/true), runner, options);
  Difference difference = oracle.Judge(*Exposing(candidate, chosen, /*cuts=*/true));
  if (constexpr std::string_view kOutput = "output"; difference.problem.starts_with(kOutput))
    difference.problem.replace(0, kOutput.size(), "tensor");
  return difference;
}

}  // namespace tenon
