#include "passes/quantize/pair_writer.h"

#include <llvm/ADT/STLExtras.h>

#include <cmath>

#include "ir/walk.h"
#include "passes/precision/roles.h"

namespace tenon::quantize {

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
  if (grid.zero_point != 0)
    x = rewriter_.Emit("Sub", {x, rewriter_.Scalar(DType::kFloat32, grid.zero_point)});
  rounding.opaque_reals = rewriter_.Emit("Mul", {x, rewriter_.Scalar(DType::kFloat32, grid.scale)});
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
      const bool may_reach_layer =
          KeepsLevels(*reader) || precision::RoleOf(*reader) == PrecisionRole::kProduct;
      rewriter_.SetInput(*reader, index,
                         form_.quantizes_layers_between_pairs && may_reach_layer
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
  Value* result = rewriter_.Clone(node, operands).output();
  if (layer.Addend()) result = rewriter_.Emit("Add", {result, layer.Addend()});
  rewriter_.ReplaceResults(node, {result});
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
