// Scales that do not vary along the summed axes come out of a sum:
//   sum ((x - xz) xs) ((w - wz) ws) = xs ws sum (x - xz) (w - wz)
// The sum on the right is exact in int32, and takes a quarter of the instructions and of the
// weights' memory. Quantisers spell such a layer in three ways, which all become one operator here.

#include <algorithm>
#include <cstdint>
#include <vector>

#include "backends/cpu/cpu_passes.h"
#include "eval/indexing.h"
#include "ops/fused/activation.h"
#include "ops/fused/quantized_product.h"
#include "rewrite/conditions.h"
#include "support/make_error.h"

namespace tenon {
namespace {

using quantized_product::kBias, quantized_product::kConv, quantized_product::kMatMul;

bool IsConv(const Node& node) { return node.op().id.find("Conv") != std::string::npos; }
bool OnCpu(const Match& m) { return m.target().name == "cpu"; }
bool IsFloat32(const Value* value) { return !value || value->dtype() == DType::kFloat32; }
bool IsLevel(const Value* value) {
  return value->dtype() == DType::kInt8 || value->dtype() == DType::kUInt8;
}
bool IsSingle(const Value* value) { return !value || value->type().ElementCount() == 1; }

// The axis of `product`'s weights that runs along its result's channels.
int64_t OutputAxis(const Node& product) {
  return IsConv(product) || product.IntOr("transB", 0) != 0 ? 0 : 1;
}

Value* Reshaped(Rewriter& rewriter, Value* value, const Ints& shape) {
  if (!value || value->rank() == std::ssize(shape)) return value;
  if (const Tensor* constant = value->constant()) {
    return rewriter.Constant(constant->Reshaped(shape.empty() ? Ints{} : Ints{constant->size()}),
                             value->name());
  }
  return rewriter.Emit("Reshape", {value, rewriter.IntList(shape)});
}
Value* AsScalar(Rewriter& rewriter, Value* value) { return Reshaped(rewriter, value, {}); }
Value* AsList(Rewriter& rewriter, Value* value) { return Reshaped(rewriter, value, {-1}); }

Value* ProductOfScales(Rewriter& rewriter, Value* one, Value* several) {
  if (!one->constant() || !several->constant())
    return rewriter.Emit("Mul", {AsScalar(rewriter, one), several});
  std::vector<double> scales = several->constant()->ToDoubles();
  for (double& scale : scales) scale *= one->constant()->DoubleAt(0);
  return rewriter.Constant(Tensor::FromDoubles(DType::kFloat32, {std::ssize(scales)}, scales),
                           "scale");
}

// Whether nothing follows a fused product's scale.
bool EndsInScale(const Node& product) {
  const auto is_given = [](const Value* input) { return input != nullptr; };
  return std::none_of(product.inputs().begin() + kBias, product.inputs().end(), is_given) &&
         FusedActivation(product).op.empty() && !product.FindAttr("sum_scale") &&
         !product.FindAttr("y_scale");
}

// Broadcast against `product`'s result, `value` has one number, or one for each channel.
Verdict IsPerChannel(const Value& value, const Node& product) {
  const Value& result = *product.output();
  const int64_t channel_axis = IsConv(product) ? 1 - result.rank() : -1;
  bool holds = value.rank() >= 0 && value.rank() <= result.rank();
  for (int64_t axis = -1; holds && axis >= -value.rank(); --axis) {
    holds = value.dim(axis) == 1 || (axis == channel_axis && value.dim(axis) == result.dim(axis));
  }
  return holds ? Verdict(true)
               : Verdict::No(Format("{} is {}", Describe(value), ToString(value.type())));
}

// The operands that every spelling has.
struct Factors {
  explicit Factors(Rule& rule)
      : x(rule.Value("x")),
        w(rule.Value("w")),
        x_zero(rule.OptionalValue("x_zero_point")),
        w_zero(rule.OptionalValue("w_zero_point")) {}

  void RequireKernel(Rule& rule, NodeVar product) const {
    rule.Require("constant_weights", IsConstant({w, w_zero}));
    rule.Require("plain_layer", [*this, product](const Match& m) -> Verdict {
      const Node& node = m.node(product);
      if (IsConv(node) ? m[w]->rank() < 3 || m[w]->rank() > 5 : m[w]->rank() != 2) {
        return Verdict::No(Format("w has rank {}", m[w]->rank()));
      }
      if (!IsSingle(m[x_zero])) return Verdict::No("x has more than one zero point");
      if (!node.Is("Gemm")) return true;
      if (node.input(0)->rank() != 2) return Verdict::No("x may be a vector");
      const bool plain =
          node.Int("transA") == 0 && node.Float("alpha") == 1 && node.Float("beta") == 1;
      return plain ? Verdict(true) : Verdict::No("it has transA, alpha or beta");
    });
    // The lanes of a vector are a group's outputs, or a depthwise convolution's channels.
    rule.Require("several_outputs", [*this, product](const Match& m) {
      const Node& node = m.node(product);
      const int64_t groups = node.IntOr("group", 1);
      const bool holds =
          m.Constant(w).dim(OutputAxis(node)) > groups || (groups > 1 && m.Constant(w).dim(1) == 1);
      return holds ? Verdict(true) : Verdict::No("a group has one output");
    });
  }

  Value* Emit(const Match& m, Rewriter& rewriter, const Node& product, Value* scale,
              Value* bias) const {
    Value* weights = m[w];
    if (product.IntOr("transB", 0) != 0)
      weights = rewriter.Constant(Transposed(m.Constant(w), {1, 0}), m[w]->name());
    Value* zeros =
        IsSingle(m[w_zero]) ? AsScalar(rewriter, m[w_zero]) : AsList(rewriter, m[w_zero]);
    return rewriter.Emit(IsConv(product) ? kConv : kMatMul,
                         {m[x], weights, AsScalar(rewriter, m[x_zero]), zeros,
                          AsList(rewriter, scale), AsList(rewriter, bias)},
                         IsConv(product) ? product.attributes() : Attributes{});
  }

  Var x, w, x_zero, w_zero;
};

// Static quantisation, as QuantizeLinear and DequantizeLinear around a float operator.
Rule FromDequantizedOperands() {
  Rule rule("dequantized_operands", Numerics::kReassociates);
  const Factors f(rule);
  const Var x_scale = rule.Value("x_scale"), w_scale = rule.Value("w_scale"),
            bias = rule.OptionalValue("bias");
  const NodeVar x = rule.Shared(rule.Node("DequantizeLinear", {f.x, x_scale, f.x_zero}));
  const NodeVar w = rule.Shared(rule.Node("DequantizeLinear", {f.w, w_scale, f.w_zero}));
  const NodeVar product = rule.Root({"Conv", "Gemm", "MatMul"}, {x, w, bias});

  rule.Where([=](const Match& m) {
    return OnCpu(m) && IsLevel(m[f.x]) && IsLevel(m[f.w]) && IsFloat32(m[product]) &&
           IsFloat32(m[x_scale]) && IsFloat32(m[w_scale]);
  });
  f.RequireKernel(rule, product);
  rule.Require("one_number_per_channel", [=](const Match& m) -> Verdict {
    if (!IsSingle(m[x_scale])) return Verdict::No("x has more than one scale");
    const int64_t axis = m.node(w).Int("axis"), outputs = OutputAxis(m.root());
    const bool by_output =
        m.node(w).Int("block_size") == 0 && (axis == outputs || axis == outputs - m[f.w]->rank());
    if (!IsSingle(m[w_scale]) && !by_output)
      return Verdict::No("w's scales are not along its outputs");
    return m.root().Is("Gemm") && m.Has(bias) ? IsPerChannel(*m[bias], m.root()) : Verdict(true);
  });
  rule.Require("sums_fit_int32", [=](const Match& m) {
    constexpr int64_t kDeepest = INT32_MAX / (255 * 255);
    const int64_t depth = m.Constant(f.w).size() / m.Constant(f.w).dim(OutputAxis(m.root()));
    return depth <= kDeepest ? Verdict(true) : Verdict::No(Format("a sum has {} terms", depth));
  });
  rule.Replace([=](const Match& m, Rewriter& rewriter) {
    return f.Emit(m, rewriter, m.root(), ProductOfScales(rewriter, m[x_scale], m[w_scale]),
                  m[bias]);
  });
  return rule;
}

// Dynamic quantisation: an integer operator, then a Cast and the scale.
Rule FromScaledIntegers() {
  Rule rule("scaled_integers", Numerics::kReassociates);
  const Factors f(rule);
  const Var scale = rule.Value("scale");
  const NodeVar product =
      rule.Node({"ConvInteger", "MatMulInteger"}, {f.x, f.w, f.x_zero, f.w_zero});
  rule.Root("Mul", {rule.Node("Cast", {product}), scale});

  rule.Where([=](const Match& m) { return OnCpu(m) && IsFloat32(m[scale]); });
  f.RequireKernel(rule, product);
  rule.Require("one_number_per_channel",
               [=](const Match& m) { return IsPerChannel(*m[scale], m.node(product)); });
  rule.Replace([=](const Match& m, Rewriter& rewriter) {
    return f.Emit(m, rewriter, m.node(product), m[scale], nullptr);
  });
  return rule;
}

Rule AbsorbBias() {
  Rule rule("absorb_bias", Numerics::kReassociates);
  const Var bias = rule.Value("bias");
  const NodeVar product = rule.Node({kConv, kMatMul}, {rule.Rest()});
  rule.Root("Add", {product, bias});

  rule.Where([=](const Match& m) {
    return OnCpu(m) && m[bias]->constant() && EndsInScale(m.node(product)) &&
           IsPerChannel(*m[bias], m.node(product));
  });
  rule.Replace([=](const Match& m, Rewriter& rewriter) {
    Values inputs = m.node(product).inputs();
    inputs.resize(kBias);
    inputs.push_back(AsList(rewriter, m[bias]));
    return Rule::Results(rewriter.Clone(m.node(product), inputs));
  });
  return rule;
}

// The QLinear operators are first spelt as static quantisation, which is what they mean.
Rule SpellOutQLinear() {
  Rule rule("spell_out_qlinear", Numerics::kReassociates);
  rule.Root({"QLinearConv", "QLinearMatMul"}, {rule.Rest()});

  rule.Where([](const Match& m) {
    const Node& node = m.root();
    return OnCpu(m) && IsLevel(node.input(0)) && IsLevel(node.input(3)) && IsLevel(node.output()) &&
           IsFloat32(node.input(1));
  });
  rule.Require("one_number_per_channel", [](const Match& m) -> Verdict {
    const Node& node = m.root();
    for (const size_t index : {1, 2, 6, 7}) {
      if (!IsSingle(node.input(index)))
        return Verdict::No("x or y has more than one scale or zero point");
    }
    const Value *scale = node.input(4), *zero = node.input(5);
    const bool listed = scale->rank() == 1 && zero->rank() == 1 && scale->dim(0) == zero->dim(0) &&
                        (IsConv(node) || node.input(3)->rank() >= 2);
    return listed || (IsSingle(scale) && IsSingle(zero))
               ? Verdict(true)
               : Verdict::No("w's scales and zero points are not two like lists");
  });
  rule.Replace([](const Match& m, Rewriter& rewriter) {
    const Node& node = m.root();
    const auto parameter = [&](size_t index) {
      return IsSingle(node.input(index)) ? AsScalar(rewriter, node.input(index))
                                         : node.input(index);
    };
    Value *x_scale = parameter(1), *w_scale = parameter(4);
    Values inputs = {rewriter.Emit("DequantizeLinear", {node.input(0), x_scale, parameter(2)}),
                     rewriter.Emit("DequantizeLinear", {node.input(3), w_scale, parameter(5)},
                                   {{"axis", IsConv(node) ? 0 : -1}})};
    if (Value* bias = node.input(8)) {
      inputs.push_back(rewriter.Emit(
          "DequantizeLinear", {bias, ProductOfScales(rewriter, x_scale, w_scale)}, {{"axis", 0}}));
    }
    Value* y = rewriter.Emit(IsConv(node) ? "Conv" : "MatMul", inputs, node.attributes());
    return rewriter.Emit("QuantizeLinear", {y, parameter(6), parameter(7)});
  });
  return rule;
}

}  // namespace

PassDef CpuQuantizedProductPass() {
  return PassDef("cpu_quantized_product_pass",
                 "Computes quantised convolutions and matrix products in integers, and scales "
                 "their sums.")
      .Example("Conv(DequantizeLinear(x, xs, xz), DequantizeLinear(w, ws, wz), b)",
               "tenon.QuantizedConv(x, w, xz, wz, Mul(xs, ws), b)")
      .Applies({SpellOutQLinear(), FromDequantizedOperands(), FromScaledIntegers(), AbsorbBias()});
}

}  // namespace tenon
