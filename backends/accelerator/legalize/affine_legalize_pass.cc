// Folds a scale k and a shift per channel into a quantised convolution. Training frameworks leave a
// BatchNormalization, or the Add of a bias, between the layer and its Q.
//   Conv(x, DQ(levels, s), b) * k + shift = Conv(x, DQ(±levels, s * |k|), b * k + shift)
// No weight is rounded again: where k is negative, the levels are mirrored at their zero point.
#include <llvm/ADT/STLExtras.h>

#include <cmath>

#include "backends/accelerator/legalize/legalizer.h"
#include "backends/accelerator/legalize/qdq_emitter.h"
#include "eval/indexing.h"
#include "ops/fused/quantization.h"
#include "passes/weights/affine.h"

namespace tenon::legalize {
namespace {

using accelerator::DequantizerOf, accelerator::IsPerTensor, accelerator::kDequantize;

struct Weights {
  Tensor levels;
  Tensor scales;
  Tensor zero_points;
};

// Empty if a mirrored level or a scale does not fit its type.
std::optional<Weights> Scaled(const Node& dequantize, const std::vector<double>& factors) {
  const Tensor& old = *dequantize.input(0)->constant();
  const bool is_uniform = IsPerTensor(dequantize) && llvm::all_equal(factors);
  const Ints shape = is_uniform ? Ints() : Ints{old.dim(0)};
  const auto spread = [&](const Tensor& numbers) {
    return numbers.size() == 1 ? BroadcastTo(numbers.Reshaped({}), shape) : numbers;
  };
  const Tensor zeros = spread(ZeroPointsOf(dequantize));
  std::vector<double> scales = spread(*dequantize.input(1)->constant()).ToDoubles();
  std::vector<double> levels = old.ToDoubles();
  const int64_t run = old.size() / zeros.size();
  for (int64_t channel = 0; channel < zeros.size(); ++channel) {
    const double k = factors[channel], zero = zeros.DoubleAt(channel);
    if (k != 0) scales[channel] *= std::abs(k);
    if (!IsOrdinaryScale(static_cast<float>(scales[channel]))) return std::nullopt;
    for (int64_t index = channel * run; k <= 0 && index < (channel + 1) * run; ++index) {
      levels[index] = k == 0 ? zero : 2 * zero - levels[index];
      if (levels[index] < Lowest(old.dtype()) || levels[index] > Highest(old.dtype()))
        return std::nullopt;
    }
  }
  return Weights{Tensor::FromDoubles(old.dtype(), old.shape(), levels),
                 Tensor::FromDoubles(DType::kFloat32, shape, scales), zeros};
}

bool HasConstantWeights(const Node& conv) {
  const Node *w = DequantizerOf(conv.input(1)), *b = DequantizerOf(conv.input(2));
  if (!w || !ReadsOnlyConstants(*w) || w->input(0)->constant()->size() == 0) return false;
  const bool by_output = w->Int("block_size") == 0 && w->Int("axis") % w->input(0)->rank() == 0;
  return (IsPerTensor(*w) || by_output) && conv.output()->dtype() == DType::kFloat32 &&
         (!conv.input(2) || conv.input(2)->constant() || (b && ReadsOnlyConstants(*b)));
}

std::vector<double> BiasOf(const Match& m, const Node& conv) {
  const Value* bias = conv.input(2);
  if (!bias) return std::vector<double>(conv.input(1)->dim(0).number());
  if (bias->constant()) return bias->constant()->ToDoubles();
  return Evaluate(m.evaluator(), *bias->producer(), bias->producer()->inputs()).ToDoubles();
}

Rule AffineInConv() {
  Rule rule("affine_in_conv", Numerics::kReassociates);
  rule.IgnoreMagnifiers();
  const NodeVar conv = rule.Node("Conv", {rule.Rest()});
  rule.Root(weights::MatchStep(rule, conv, {.arithmetic = true, .batch_norm = true}));
  const auto affine = rule.Derive([=](const Match& m) {
    return weights::ReadAffine(m.root(), *m[conv], {1, m.node(conv).input(1)->dim(0).number()});
  });
  const auto scaled = rule.Derive([=](const Match& m) {
    return m[affine] ? Scaled(*m.node(conv).input(1)->producer(), m[affine]->scale) : std::nullopt;
  });

  rule.Where([=](const Match& m) {
    return SchemeOf(m) && HasConstantWeights(m.node(conv)) && !FitsAsGroup(m, m.root());
  });
  rule.Require("per_channel", [=](const Match& m) {
    return m[affine] ? Verdict(true) : weights::NotPerChannel(m.root(), *m[conv]);
  });
  rule.Require("levels_fit", [=](const Match& m) -> Verdict {
    if (!m[scaled]) return Verdict::No("a level or a scale would leave the range of its type");
    if (SchemeOf(m)->per_channel || m[scaled]->scales.size() == 1) return true;
    return Verdict::No("the weights would need a scale for each channel");
  });
  rule.Replace([=](const Match& m, Rewriter& rewriter) {
    const Node& layer = m.node(conv);
    const weights::Affine step = m[affine].value_or(weights::Affine{});
    const auto [levels, scales, zeros] = m[scaled].value_or(Weights{});
    std::vector<double> bias = BiasOf(m, layer);
    for (size_t c = 0; c < bias.size(); ++c) bias[c] = bias[c] * step.scale[c] + step.shift[c];
    Value* w =
        rewriter.Emit(kDequantize,
                      {rewriter.Constant(levels, layer.input(1)->name()),
                       rewriter.Constant(scales, "scale"), rewriter.Constant(zeros, "zero_point")},
                      scales.rank() == 0 ? Attributes() : Attributes{{"axis", 0}});
    Value* b =
        rewriter.Constant(Tensor::FromDoubles(DType::kFloat32, {std::ssize(bias)}, bias), "bias");
    return Rule::Results(rewriter.Clone(layer, {layer.input(0), w, b}));
  });
  return rule;
}

}  // namespace

PassDef AffineLegalizePass() {
  return PassDef("affine_legalize_pass",
                 "Folds a BatchNormalization or a constant step into a quantised convolution's "
                 "scales and bias, for a chip that computes only on quantised tensors.")
      .Example("BatchNormalization(Conv(x, DQ(w, s)), ...)", "Conv(x, DQ(w, s'), b)")
      .Applies({AffineInConv()});
}

}  // namespace tenon::legalize
