#include "verify/excerpt.h"

#include <algorithm>
#include <set>
#include <utility>

#include "ir/walk.h"
#include "rewrite/rewriter.h"
#include "support/make_error.h"

namespace tenon {
namespace {

// Ids of nodes of the main graph, which hold for every clone.
using Region = std::set<uint64_t>;

Values Reads(const Node& node) {
  Values reads = Captures(node);
  reads.insert(reads.begin(), node.inputs().begin(), node.inputs().end());
  std::erase_if(reads, [](const Value* value) { return !value || !value->producer(); });
  return reads;
}

// Whether a file can declare it, and an archive hold it.
bool CanBeInput(const Value& value) {
  return value.type().IsTensor() && IsComputable(value.dtype());
}

Region Neighbourhood(const Graph& graph, const std::vector<uint64_t>& node_ids, int radius) {
  Region region;
  std::vector<std::pair<Node*, int>> queue;
  const auto add = [&](Node& node, int distance) {
    Node* outer = AncestorIn(graph, node);
    if (!outer->IsReturn() && region.insert(outer->id()).second)
      queue.emplace_back(outer, distance);
  };
  const Region seeds(node_ids.begin(), node_ids.end());
  for (Node* node : AllNodes(graph)) {
    if (seeds.contains(node->id())) add(*node, 0);
  }
  for (size_t next = 0; next < queue.size(); ++next) {
    const auto [node, distance] = queue[next];
    for (const Value* read : Reads(*node)) {
      if (distance < radius || !CanBeInput(*read)) add(*read->producer(), distance + 1);
    }
    if (distance >= radius) continue;
    for (const Value* result : node->outputs()) {
      for (const Use& use : result->uses()) add(use.user(), distance + 1);
    }
  }
  return region;
}

struct Boundary {
  Values entering;
  Values leaving;
};

Boundary BoundaryOf(const Graph& graph, const Region& region) {
  Boundary boundary;
  std::set<const Value*> seen;
  for (const Node& node : graph.nodes()) {
    if (!region.contains(node.id())) continue;
    for (Value* read : Reads(node)) {
      if (!region.contains(read->producer()->id()) && seen.insert(read).second)
        boundary.entering.push_back(read);
    }
    for (Value* result : node.outputs()) {
      bool leaves = false;
      for (const Use& use : result->uses()) {
        const Node* reader = AncestorIn(graph, use.user());
        leaves |= reader->IsReturn() || !region.contains(reader->id());
      }
      if (leaves) boundary.leaving.push_back(result);
    }
  }
  return boundary;
}

// Ports need distinct names, which values do not have.
class PortNames {
 public:
  explicit PortNames(const Graph& graph) {
    for (const Port& port : graph.input_ports()) taken_.insert(port.name);
  }

  std::string For(const Value& value) {
    std::string name = value.name();
    while (name.empty() || !taken_.insert(name).second)
      name = Format("{}_{}", value.name(), ++count_);
    return name;
  }

  std::vector<Port> For(const Values& values) {
    std::vector<Port> ports;
    for (const Value* value : values) ports.push_back({For(*value)});
    return ports;
  }

 private:
  std::set<std::string> taken_;
  size_t count_ = 0;
};

std::vector<Datum> EnteringValues(const Model& model, const Region& region,
                                  const ModelRunner& runner, const NamedTensors& inputs) {
  const std::unique_ptr<Model> prefix = model.Clone();
  Graph& graph = prefix->graph();
  const Values entering = BoundaryOf(graph, region).entering;
  if (entering.empty()) return {};
  Rewriter rewriter(*prefix);
  rewriter.Rewrite(graph.returns(),
                   [&] { rewriter.SetOutputs(entering, PortNames(graph).For(entering)); });
  rewriter.Finish();
  return runner(*prefix, inputs, {});
}

// A file can say a number or a symbol, but not an expression.
Type InputType(const Type& type, const Tensor* sample) {
  if (!type.HasRank() && !sample) return Type::OfTensor(type.dtype, std::nullopt);
  Dims shape = type.shape.value_or(Dims(sample ? sample->rank() : 0));
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!shape[axis].IsNumber() && !shape[axis].symbol())
      shape[axis] = sample ? Dim(sample->shape()[axis]) : Dim();
  }
  return Type::OfTensor(type.dtype, std::move(shape));
}

}  // namespace

Excerpt CutOut(const Model& model, const std::vector<uint64_t>& node_ids, int radius,
               const ModelRunner& runner, const NamedTensors* inputs) {
  Excerpt excerpt = {model.Clone(), inputs ? *inputs : NamedTensors()};
  Graph& graph = excerpt.model->graph();
  const Region region = Neighbourhood(graph, node_ids, radius);
  const Boundary boundary = BoundaryOf(graph, region);
  if (boundary.leaving.empty()) return excerpt;
  const std::vector<Datum> values =
      inputs ? EnteringValues(model, region, runner, *inputs) : std::vector<Datum>();

  PortNames names(graph);
  Rewriter rewriter(*excerpt.model);
  rewriter.Rewrite(graph.returns(), [&] {
    for (size_t i = 0; i < boundary.entering.size(); ++i) {
      Value& cut = *boundary.entering[i];
      const std::string name = names.For(cut);
      const Tensor* sample = inputs ? &(excerpt.inputs[name] = values[i].tensor()) : nullptr;
      rewriter.ReplaceAllUses(cut, *rewriter.AddInput(name, InputType(cut.type(), sample)));
    }
    rewriter.SetOutputs(boundary.leaving, names.For(boundary.leaving));
  });
  // An empty rewrite erases its anchor if that is unused, as all the other nodes now are.
  rewriter.ForEachNode([&](Node& node) { rewriter.Rewrite(node, [] {}); });
  rewriter.Rewrite(graph.returns(), [&] {
    for (size_t index = graph.inputs().size(); index-- > 0;) {
      if (graph.inputs()[index]->use_count() > 0) continue;
      excerpt.inputs.erase(graph.input_ports()[index].name);
      rewriter.RemoveInput(graph, index);
    }
  });
  rewriter.Retype();
  rewriter.Finish();
  return excerpt;
}

}  // namespace tenon
