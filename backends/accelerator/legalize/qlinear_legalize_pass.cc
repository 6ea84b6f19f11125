// Spells QLinearConv and QLinearMatMul as the QDQ groups that they mean. The bias of the first
// holds levels whose scale is that of x times that of w.
#include <algorithm>

#include "backends/accelerator/legalize/legalizer.h"
#include "backends/accelerator/legalize/qdq_emitter.h"
#include "eval/indexing.h"

namespace tenon::legalize {
namespace {

using accelerator::kDequantize, accelerator::kQuantize;

enum Operand : std::uint8_t { kX, kXScale, kXZero, kW, kWScale, kWZero, kYScale, kYZero, kBias };

const char* FloatOperator(const Node& node) { return node.Is("QLinearConv") ? "Conv" : "MatMul"; }

Verdict HasPlainScales(const Node& node) {
  for (const Operand index : {kXScale, kXZero, kWScale, kWZero, kYScale, kYZero}) {
    const Tensor* numbers = node.input(index)->constant();
    if (!numbers) return Verdict::No("a scale or zero point is computed");
    const bool may_be_list = (index == kWScale || index == kWZero) && node.input(kW)->rank() >= 2;
    if (numbers->size() != 1 && !(may_be_list && numbers->rank() == 1))
      return Verdict::No("its scales are not one for each tensor, or for each channel of w");
  }
  return node.input(kXScale)->dtype() == DType::kFloat32
             ? Verdict(true)
             : Verdict::No("its scales are not float32");
}

Value* SpellOut(const Node& node, Rewriter& rewriter) {
  const int64_t channels =
      std::max(node.input(kWScale)->constant()->size(), node.input(kWZero)->constant()->size());
  const Ints list = channels == 1 ? Ints() : Ints{channels};
  const auto shaped = [&](Operand index, const Ints& shape) {
    const Tensor& numbers = *node.input(index)->constant();
    return rewriter.Constant(
        numbers.size() == 1 ? BroadcastTo(numbers.Reshaped({}), shape) : numbers,
        node.input(index)->name());
  };
  const auto along = [&](int64_t axis) {
    return channels == 1 ? Attributes() : Attributes{{"axis", axis}};
  };
  Value *x_scale = shaped(kXScale, {}), *w_scale = shaped(kWScale, list);
  Values operands = {rewriter.Emit(kDequantize, {node.input(kX), x_scale, shaped(kXZero, {})}),
                     rewriter.Emit(kDequantize, {node.input(kW), w_scale, shaped(kWZero, list)},
                                   along(node.Is("QLinearConv") ? 0 : node.input(kW)->rank() - 1))};
  if (Value* bias = node.input(kBias)) {
    std::vector<double> scales = w_scale->constant()->ToDoubles();
    for (double& scale : scales) scale *= x_scale->constant()->DoubleAt(0);
    Value* scale = rewriter.Constant(Tensor::FromDoubles(DType::kFloat32, list, scales), "scale");
    operands.push_back(rewriter.Emit(kDequantize, {bias, scale}, along(0)));
  }
  return rewriter.Emit(kQuantize, {rewriter.Emit(FloatOperator(node), operands, node.attributes()),
                                   shaped(kYScale, {}), shaped(kYZero, {})});
}

Rule QLinearAsGroup() {
  Rule rule("qlinear_as_group", Numerics::kReassociates);
  rule.IgnoreMagnifiers();
  rule.Root({"QLinearConv", "QLinearMatMul"}, {rule.Rest()});
  // A quantised chip's limits on scales and channels are those of its groups.
  rule.Where([](const Match& m) {
    const Profile* profile = ProfileOf(m.target());
    if (!profile || !profile->Has(kDequantize)) return false;
    const bool has_operator = profile->Has(FloatOperator(m.root()));
    if (!profile->quantized) return has_operator && !profile->Has(m.root().op().id);
    const bool is_listed = profile->Has(m.root().op().id);
    return has_operator || (m.root().Is("QLinearMatMul") && profile->Has("Gemm") && !is_listed);
  });
  rule.Require("plain_scales", [](const Match& m) { return HasPlainScales(m.root()); });
  rule.Replace([](const Match& m, Rewriter& rewriter) { return SpellOut(m.root(), rewriter); });
  return rule;
}

}  // namespace

PassDef QLinearLegalizePass() {
  return PassDef("qlinear_legalize_pass", "Spells QLinearConv and QLinearMatMul as QDQ groups.")
      .Example("QLinearMatMul(x, xs, xz, w, ws, wz, ys, yz)",
               "Q(MatMul(DQ(x, xs, xz), DQ(w, ws, wz)), ys, yz)")
      .Applies({QLinearAsGroup()});
}

}  // namespace tenon::legalize
