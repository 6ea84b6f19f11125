#include <algorithm>
#include <set>
#include <unordered_set>

#include "formats/onnx/import.h"
#include "ir/walk.h"
#include "ops/named_sizes.h"
#include "passes/surgery/steps.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon::surgery {
namespace {

Values FindEach(const Graph& graph, const std::vector<std::string>& names) {
  std::set<std::string> seen;
  Values values;
  for (const std::string& name : names) {
    if (!seen.insert(name).second) throw InvalidArgument("the cut lists '{}' twice", name);
    values.push_back(&FindTensor(graph, name));
  }
  return values;
}

// The caller now chooses this tensor, so each size that was derived becomes a symbol of its own.
Value* AddInputFor(Rewriter& rewriter, const Value& value, const std::string& name) {
  if (value.IsInput())
    return rewriter.AddInput(rewriter.graph().input_ports()[value.index()], value.type());
  Type type = value.type();
  type.elements.reset();
  // What the file says is only a hint, but an input is checked against it when it is fed.
  if (!type.HasRank()) type.shape = DeclaredOnnxType(value).shape;
  for (int64_t axis = 0; axis < type.rank(); ++axis) {
    Dim& size = (*type.shape)[axis];
    if (!size.IsNumber() && !size.symbol()) size = Dim::Symbol(Format("{}_dim{}", name, axis));
  }
  // The port has the names that the source declares, rather than tenon's own for each axis.
  Port port = {.name = name, .declared = type};
  for (const Value* input : rewriter.graph().inputs()) {
    for (int64_t axis = 0; type.shape && axis < input->rank(); ++axis) {
      if (const std::string* declared = DeclaredSizeName(*input, axis))
        std::ranges::replace(*port.declared.shape, input->dim(axis), Dim::Symbol(*declared));
    }
  }
  return rewriter.AddInput(port, type);
}

Values Reads(const Node& node) {
  Values reads = Captures(node);
  std::copy_if(node.inputs().begin(), node.inputs().end(), std::back_inserter(reads),
               [](const Value* input) { return input != nullptr; });
  return reads;
}

// The tensors, as far from the old inputs as can be, that would complete the cut.
std::vector<std::string> StillNeeded(const Graph& graph, const Values& missing,
                                     const Values& given) {
  std::unordered_set<const Value*> from_missing(missing.begin(), missing.end());
  std::unordered_set<const Value*> from_given(given.begin(), given.end());
  std::vector<std::string> names;
  const auto visit = [&](const Node& node) {
    const Values reads = Reads(node);
    const auto reads_any = [&](const std::unordered_set<const Value*>& set) {
      return std::any_of(reads.begin(), reads.end(),
                         [&](const Value* read) { return set.contains(read); });
    };
    if (node.IsReturn() || reads_any(from_given)) {
      from_given.insert(node.outputs().begin(), node.outputs().end());
      for (const Value* read : reads) {
        const std::string quoted = Format("'{}'", read->name());
        if (from_missing.contains(read) &&
            std::find(names.begin(), names.end(), quoted) == names.end())
          names.push_back(quoted);
      }
    } else if (reads_any(from_missing)) {
      from_missing.insert(node.outputs().begin(), node.outputs().end());
    }
  };
  for (const Node& node : graph.nodes()) visit(node);
  visit(graph.returns());
  return names;
}

Port PortFor(const Graph& graph, const std::string& name) {
  for (const Port& port : graph.output_ports()) {
    if (port.name == name) return port;
  }
  return {.name = name};
}

}  // namespace

void Cut(Rewriter& rewriter, const Surgery& surgery) {
  Graph& graph = rewriter.graph();
  const Values old_inputs = graph.inputs();
  const Values cuts = FindEach(graph, surgery.inputs);
  const Values outputs = FindEach(graph, surgery.outputs);

  Values new_inputs;
  rewriter.Rewrite(graph.returns(), [&] {
    std::vector<Port> ports;
    for (const std::string& name : surgery.outputs) ports.push_back(PortFor(graph, name));
    if (!outputs.empty()) rewriter.SetOutputs(outputs, ports);
    for (Value* cut : cuts) {
      new_inputs.push_back(AddInputFor(rewriter, *cut, surgery.inputs[new_inputs.size()]));
      rewriter.ReplaceAllUses(*cut, *new_inputs.back());
    }
  });
  // Nodes that were dead to begin with must not hold on to an input.
  rewriter.ForEachNode([&](Node& node) { rewriter.Rewrite(node, [] {}); });

  Values missing;
  std::vector<std::string> missing_names;
  for (Value* input : old_inputs) {
    if (input->use_count() == 0) {
      rewriter.Rewrite(graph.returns(), [&] { rewriter.RemoveInput(graph, input->index()); });
    } else if (!cuts.empty() && !graph.input_ports()[input->index()].default_value.defined()) {
      missing.push_back(input);
      missing_names.push_back(Format("'{}'", input->name()));
    }
  }
  if (!missing.empty()) {
    throw InvalidArgument("the cut is incomplete: the outputs still need {}",
                          Join(StillNeeded(graph, missing, new_inputs)))
        .WithHint(Format("List those among the inputs too, or what they are made from: {}.",
                         Join(missing_names)));
  }
  RetypeOutputs(rewriter);
}

}  // namespace tenon::surgery
