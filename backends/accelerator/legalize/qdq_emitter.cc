#include "backends/accelerator/legalize/qdq_emitter.h"

#include <algorithm>

namespace tenon::legalize {
namespace {

using accelerator::Grid;

Value* Emit(GraphBuilder& builder, const char* op, Value* x, const Grid& grid) {
  return builder.Emit(op, {x, builder.Scalar(DType::kFloat32, grid.scale),
                           builder.Scalar(grid.dtype, static_cast<double>(grid.zero_point))});
}

}  // namespace

const QuantizedScheme* SchemeOf(const Match& match) {
  const Profile* profile = ProfileOf(match.target());
  return profile && profile->quantized ? &*profile->quantized : nullptr;
}

bool FitsAsGroup(const Match& m, const Node& node) {
  const accelerator::QdqGroup group = accelerator::GroupOf(node);
  return !group.unquantized && accelerator::IsPatternOf(*ProfileOf(m.target()), group);
}

bool ReadsOnlyConstants(const Node& node) {
  return std::ranges::all_of(node.inputs(), [](const Value* x) { return !x || x->constant(); });
}

Tensor Evaluate(const Evaluator& evaluator, const Node& node, const Values& constants) {
  std::vector<Datum> data;
  for (const Value* operand : constants) data.push_back(operand ? *operand->constant() : Datum());
  return evaluator.Run(node, data)[0].tensor();
}

Values WithOperand(const Node& node, size_t index, Value* value) {
  Values inputs = node.inputs();
  inputs.resize(std::max(inputs.size(), index + 1));
  inputs[index] = value;
  return inputs;
}

Value* Quantize(GraphBuilder& builder, Value* reals, const Grid& grid) {
  return Emit(builder, accelerator::kQuantize, reals, grid);
}

Value* Dequantize(GraphBuilder& builder, Value* levels, const Grid& grid) {
  return Emit(builder, accelerator::kDequantize, levels, grid);
}

Value* RoundTo(GraphBuilder& builder, Value* reals, const Grid& grid) {
  return Dequantize(builder, Quantize(builder, reals, grid), grid);
}

Tensor ZeroPointsOf(const Node& qdq) {
  const Ints& shape = qdq.input(1)->constant()->shape();
  return qdq.input(2) ? qdq.input(2)->constant()->Reshaped(shape)
                      : Tensor::Zeros(accelerator::LevelsOf(qdq).dtype(), shape);
}

}  // namespace tenon::legalize
