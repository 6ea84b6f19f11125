#include "passes/quantize/pair_writer.h"

#include <llvm/ADT/STLExtras.h>

#include <cmath>

#include "ir/walk.h"
#include "passes/precision/roles.h"

namespace tenon::quantize {
namespace {

// Whether the node is a product, or hands its operand's levels on to one.
bool LeadsToProduct(const Node& reader) {
  std::vector<const Node*> pending = {&reader};
  while (!pending.empty()) {
    const Node& node = *pending.back();
    pending.pop_back();
    if (precision::RoleOf(node) == PrecisionRole::kProduct) return true;
    if (!KeepsLevels(node)) continue;
    for (const Value* result : node.outputs()) {
      for (const Use& use : result->uses()) pending.push_back(&use.user());
    }
  }
  return false;
}

}  // namespace

PairWriter::PairWriter(Writer& writer, const QuantizedForm& form, const Placement& placement,
                       const GridSource& grids)
    : writer_(writer),
      rewriter_(writer.rewriter()),
      form_(form),
      placement_(placement),
      first_new_id_(rewriter_.model().next_node_id()) {
  for (const Value* value : placement.RoundedValues())
    roundings_[value].grid = grids(placement.ScaleSource(*value));
}

void PairWriter::Write(const WeightSource& weights) {
  std::vector<std::pair<Node*, std::vector<size_t>>> steps;
  for (Node& node : rewriter_.model().graph().nodes()) {
    if (placement_.GroupOf(&node)) steps.emplace_back(&node, placement_.RoundedOperands(node));
  }
  for (const auto& [node, operands] : llvm::reverse(steps)) {
    const Placement::Group& group = *placement_.GroupOf(node);
    const bool rounds = group.rounds && node == &group.last();
    for (Value* result : node->outputs()) {
      if (rounds && roundings_.contains(result)) RoundForOtherReaders(*result);
    }
    // A clamp goes once a QuantizeLinear does its work.
    if (node->erased() || operands.empty()) continue;
    rewriter_.Rewrite(*node, [&] {
      if (group.is_layer && node == group.chain.front()) {
        const Layer layer(*node);
        return WriteLayer(layer, weights(layer, roundings_.at(&layer.input()).grid));
      }
      for (const size_t index : operands)
        rewriter_.SetInput(*node, index, Rounded(*node->input(index)));
    });
  }
}

Values PairWriter::WithGrid(Value* x, const ActivationGrid& grid, const std::string& name) {
  return {x, writer_.Constant(Tensor::Scalar(DType::kFloat32, grid.scale), name + "_scale"),
          writer_.Constant(Tensor::Scalar(grid.dtype, grid.zero_point), "zero_point")};
}

// Leaves the insertion point just after the levels, where every reader can see what follows.
Value* PairWriter::Levels(Value& value) {
  Rounding& rounding = roundings_[&value];
  if (rounding.levels) {
    rewriter_.SetInsertionPoint(JustAfter(*rounding.levels));
    return rounding.levels;
  }
  Value* reals = &value;
  if (const Placement::Group* group = placement_.GroupOf(value.producer());
      group && group->chain.size() > 1) {
    const auto bounds = ClampBounds(*value.producer());
    if (bounds && rounding.grid.Clamps(bounds->first, bounds->second))
      reals = value.producer()->input(0);
  }
  rewriter_.SetInsertionPoint(JustAfter(value));
  rounding.levels = rewriter_.Emit("QuantizeLinear", WithGrid(reals, rounding.grid, value.name()));
  return rounding.levels;
}

Value* PairWriter::Rounded(Value& value) {
  Rounding& rounding = roundings_[&value];
  if (const Tensor* constant = value.constant()) {
    rewriter_.SetInsertionPoint(*rewriter_.model().graph().first());
    Value* levels = writer_.Constant(rounding.grid.Levels(*constant), value.name() + "_levels");
    return rewriter_.Emit("DequantizeLinear", WithGrid(levels, rounding.grid, value.name()));
  }
  if (!rounding.reals) {
    rounding.reals =
        rewriter_.Emit("DequantizeLinear", WithGrid(Levels(value), rounding.grid, value.name()));
  }
  return rounding.reals;
}

// The same numbers, in a form that no runtime takes for a request to quantise the reader.
Value* PairWriter::RoundedOpaquely(Value& value) {
  Rounding& rounding = roundings_[&value];
  if (rounding.opaque_reals) return rounding.opaque_reals;
  const ActivationGrid& grid = rounding.grid;
  Value* x = rewriter_.Emit("Cast", {Levels(value)}, {{"to", DType::kFloat32}});
  // ONNX Runtime meets a scalar one element at a time if the other operand's last size is 1.
  const Ints ones(value.rank() > 0 && value.dim(-1) == 1 ? value.rank() : 0, 1);
  const auto number = [&](double fill) {
    return rewriter_.Constant(Tensor::Full(DType::kFloat32, ones, fill), value.name() + "_grid");
  };
  if (grid.zero_point != 0) x = rewriter_.Emit("Sub", {x, number(grid.zero_point)});
  rounding.opaque_reals = rewriter_.Emit("Mul", {x, number(grid.scale)});
  return rounding.opaque_reals;
}

void PairWriter::RoundForOtherReaders(Value& result) {
  std::vector<std::pair<Node*, size_t>> reads;
  for (const Use& use : result.uses()) {
    const Node& reader = use.user();
    if (reader.id() < first_new_id_ || !reader.Is("QuantizeLinear"))
      reads.emplace_back(&use.user(), use.index());
  }
  if (reads.empty()) return;
  rewriter_.Rewrite(*result.producer(), [&] {
    for (const auto& [reader, index] : reads) {
      rewriter_.SetInput(*reader, index,
                         form_.quantizes_layers_between_pairs && LeadsToProduct(*reader)
                             ? RoundedOpaquely(result)
                             : Rounded(result));
    }
  });
}

void PairWriter::WriteLayer(const Layer& layer, const RoundedWeights& weights) {
  Node& node = layer.node();
  const std::string name = node.input(1)->name();
  Values operands = {Rounded(layer.input())};
  rewriter_.SetInsertionPoint(node);
  operands.push_back(
      rewriter_.Emit("DequantizeLinear",
                     {writer_.Constant(weights.levels, name + "_levels"),
                      writer_.Constant(weights.scales, name + "_scales"),
                      writer_.Constant(weights.zero_points, "zero_points")},
                     form_.per_channel ? Attributes{{"axis", layer.output_axis()}} : Attributes{}));
  if (!node.Is("MatMul") && !layer.Addend()) {
    operands.push_back(WriteBias(layer, weights));
  } else if (const Use* bias = layer.BiasUse()) {
    // Runtimes make a Gemm of the two, whose bias must be like any other's.
    rewriter_.SetInput(bias->user(), bias->index(), WriteBias(layer, weights));
  }
  // The weights and the bias have taken on a Gemm's factors.
  Value* result = layer.alpha() == 1 && layer.beta() == 1
                      ? rewriter_.Clone(node, operands).output()
                      : rewriter_.Emit("Gemm", operands, {{"transB", node.Int("transB")}});
  rewriter_.ReplaceResults(node, {writer_.WithAddend(layer, result)});
}

// An int32 bias has the scale of the sums that it joins.
Value* PairWriter::WriteBias(const Layer& layer, const RoundedWeights& weights) {
  const Node& node = layer.node();
  const std::string name = node.input(2) ? node.input(2)->name() : node.input(1)->name() + "_bias";
  std::vector<double> bias = layer.Bias(weights.lost);
  if (!form_.integer_bias) return writer_.FloatList(bias, name);

  const float input_scale = roundings_.at(&layer.input()).grid.scale;
  Tensor scales = weights.scales.Copy();
  for (float& scale : std::span(scales.mutable_data<float>(), scales.size())) scale *= input_scale;
  for (int64_t i = 0; i < std::ssize(bias); ++i)
    bias[i] = std::nearbyint(bias[i] / scales.DoubleAt(i % scales.size()));
  const Tensor levels = Tensor::FromDoubles(DType::kInt32, {std::ssize(bias)}, bias);
  return rewriter_.Emit(
      "DequantizeLinear",
      {writer_.Constant(levels, name + "_levels"), writer_.Constant(scales, name + "_scales")},
      form_.per_channel ? Attributes{{"axis", 0}} : Attributes{});
}

}  // namespace tenon::quantize
