#include "passes/quantize/placement.h"

#include <llvm/ADT/STLExtras.h>

#include <limits>

#include "ops/fused/activation.h"
#include "passes/precision/roles.h"

namespace tenon::quantize {
namespace {

using NodeSet = llvm::DenseSet<const Node*>;
using precision::IsFloat32;

// The operands that hold data, as against bounds, sizes and the like.
std::vector<size_t> DataOperands(const Node& node) {
  if (KeepsLevels(node) || node.IsOneOf({"Clip", "Pad"})) return {0};
  std::vector<size_t> operands;
  for (size_t index = 0; index < node.inputs().size(); ++index) {
    if (precision::FollowsNode(node, index)) operands.push_back(index);
  }
  return operands;
}

bool IsSmaller(const Value& operand, const Value& result) {
  if (operand.rank() < 0) return false;
  for (int64_t axis = -1; axis >= -result.rank(); --axis) {
    if ((axis < -operand.rank() || operand.dim(axis) == 1) && result.dim(axis) != 1) return true;
  }
  return false;
}

// The nodes whose operands are at hand in 8 bits, and whose results a layer wants in 8 bits. Any
// other would only add a rounding and two conversions.
NodeSet NodesBetweenLayers(const Graph& graph, const QuantizedForm& form, const NodeSet& layers,
                           const std::function<bool(const Node&)>& may_join) {
  const auto is_convolution = [&](const Node& node) {
    return layers.contains(&node) && !node.IsOneOf({"Gemm", "MatMul"});
  };
  NodeSet fed;
  const auto has_levels = [&](const Value* x) {
    if (x->producer() && (fed.contains(x->producer()) || is_convolution(*x->producer())))
      return true;
    return llvm::any_of(x->uses(), [&](const Use& use) { return is_convolution(use.user()); });
  };
  for (const Node& node : graph.nodes()) {
    if (!KeepsLevels(node) && !form.between_layers.contains(node.op().id)) continue;
    if (!IsFloat32(node.output()) || !may_join(node)) continue;
    bool any = false, all = true;
    for (const size_t index : DataOperands(node)) {
      const Value* x = node.input(index);
      const bool ready = !x->constant() && has_levels(x);
      any |= ready;
      all &= ready ||
             (!x->constant() && Has(node, Trait::kElementwise) && IsSmaller(*x, *node.output()));
    }
    if (any && all) fed.insert(&node);
  }

  NodeSet between;
  for (const Node* node = graph.last(); node; node = node->previous()) {
    const auto is_wanted = [&](const Value* result) {
      return llvm::any_of(result->uses(), [&](const Use& use) {
        return between.contains(&use.user()) || (layers.contains(&use.user()) && use.index() == 0);
      });
    };
    if (fed.contains(node) && llvm::any_of(node->outputs(), is_wanted)) between.insert(node);
  }
  return between;
}

// For a target that computes nothing in float. Nodes with weights are left out: they are layers.
NodeSet AllFloatNodes(const Graph& graph, const std::function<bool(const Node&)>& may_join) {
  NodeSet nodes;
  for (const Node& node : graph.nodes()) {
    const std::vector<size_t> operands = DataOperands(node);
    const auto is_computed = [&](size_t index) { return !node.input(index)->constant(); };
    const bool has_weights = precision::RoleOf(node) == PrecisionRole::kProduct && node.input(1) &&
                             ConstantBehind(*node.input(1));
    if (IsFloat32(node.output()) && llvm::any_of(operands, is_computed) && !has_weights &&
        node.bodies().empty() && !Has(node, Trait::kQuantization) && may_join(node))
      nodes.insert(&node);
  }
  return nodes;
}

}  // namespace

std::optional<std::pair<float, float>> ClampBounds(const Node& node) {
  if (node.Is("Relu")) return std::pair(0.F, std::numeric_limits<float>::infinity());
  const std::optional<Activation> clip = node.Is("Clip") ? AsActivation(node) : std::nullopt;
  if (!clip || clip->alpha > 0 || clip->beta < 0) return std::nullopt;
  return std::pair(clip->alpha, clip->beta);
}

bool KeepsLevels(const Node& node) {
  if (!IsFloat32(node.input(0))) return false;
  if (node.Is("Resize")) {
    return node.String("mode") == "nearest" &&
           node.String("coordinate_transformation_mode") != "tf_crop_and_resize";
  }
  const bool moves = precision::RoleOf(node) == PrecisionRole::kMoves &&
                     llvm::count_if(node.inputs(), IsFloat32) == 1 && !node.Is("Concat");
  return moves || ClampBounds(node) || (node.Is("MaxPool") && node.outputs().size() == 1);
}

Placement::Placement(const Graph& graph, const QuantizedForm& form, std::span<const Layer> layers,
                     const std::function<bool(const Node&)>& may_join) {
  NodeSet layer_nodes;
  for (const Layer& layer : layers) layer_nodes.insert(&layer.node());
  const NodeSet others = form.integers_only
                             ? AllFloatNodes(graph, may_join)
                             : NodesBetweenLayers(graph, form, layer_nodes, may_join);
  const auto free_reader = [&](const Node& node) -> Node* {
    Node* reader = node.output()->OnlyUser();
    return reader && &reader->graph() == &graph && !group_of_.contains(reader) ? reader : nullptr;
  };

  for (Node& node : graph.nodes()) {
    const bool is_layer = layer_nodes.contains(&node);
    if (group_of_.contains(&node) || (!is_layer && !others.contains(&node))) continue;
    // A matrix product's kernel may give floats, so its result need not be rounded.
    const bool is_product = is_layer && node.IsOneOf({"Gemm", "MatMul"});
    Group group = {{&node}, is_layer, form.integers_only || (form.rounds_results && !is_product)};
    for (const std::vector<std::string>& ops : form.fused) {
      if (ops.empty() || !node.Is(ops[0])) continue;
      std::vector<Node*> chain = {&node};
      for (Node* next = free_reader(node);
           chain.size() < ops.size() && others.contains(next) && next->Is(ops[chain.size()]);
           next = free_reader(*next))
        chain.push_back(next);
      if (chain.size() == ops.size() && chain.size() > group.chain.size()) group.chain = chain;
    }
    if (Node* clamp = free_reader(group.last());
        clamp && ClampBounds(*clamp) && !KeepsLevels(node) && may_join(*clamp))
      group.chain.push_back(clamp);
    Add(std::move(group));
  }
}

void Placement::Add(Group group) {
  for (const Node* node : group.chain) group_of_[node] = groups_.size();
  groups_.push_back(std::move(group));
}

const Placement::Group* Placement::GroupOf(const Node* node) const {
  const auto found = group_of_.find(node);
  return found == group_of_.end() ? nullptr : &groups_[found->second];
}

std::vector<size_t> Placement::RoundedOperands(const Node& node) const {
  const Group* group = GroupOf(&node);
  if (group->is_layer && group->chain.front() == &node) return {0};
  std::vector<size_t> operands = DataOperands(node);
  std::erase_if(operands,
                [&](size_t index) { return GroupOf(node.input(index)->producer()) == group; });
  return operands;
}

Values Placement::RoundedValues() const {
  Values values;
  for (const Group& group : groups_) {
    for (const Node* node : group.chain) {
      for (const size_t index : RoundedOperands(*node)) values.push_back(node->input(index));
    }
    if (group.rounds) llvm::copy_if(group.last().outputs(), std::back_inserter(values), IsFloat32);
  }
  return values;
}

// Walks back to the node that made the levels, and then forward for as long as there is only one
// reader. Elements that such a reader drops or clamps need not lie in the range.
const Value& Placement::ScaleSource(const Value& value) const {
  const auto keeps_scale = [&](const Node* node) {
    const Group* group = GroupOf(node);
    return group && group->chain.size() == 1 && KeepsLevels(*node);
  };
  std::vector<const Value*> path = {&value};
  while (!scale_sources_.contains(path.back()) && keeps_scale(path.back()->producer()))
    path.push_back(path.back()->producer()->input(0));
  const Value* source = scale_sources_.lookup(path.back());
  if (!source) {
    source = path.back();
    while (keeps_scale(source->OnlyUser()) && source->OnlyUser()->outputs().size() == 1)
      source = source->OnlyUser()->output();
  }
  for (const Value* step : path) scale_sources_[step] = source;
  return *source;
}

}  // namespace tenon::quantize
