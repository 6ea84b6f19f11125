// A statically quantised model rounds each layer's result to 8 bits, and widens it again for the
// next: Q(f(DQ(x))). These rules make one operator of each such step, so that no float tensor is
// written between layers. Every rounding that the model asks for is still made.

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "backends/cpu/cpu_passes.h"
#include "backends/cpu/level_table.h"
#include "ops/fused/activation.h"
#include "ops/fused/quantization.h"
#include "ops/fused/quantized_product.h"
#include "rewrite/conditions.h"
#include "support/make_error.h"

namespace tenon {
namespace {

using quantized_product::kConv, quantized_product::kMatMul, quantized_product::kResidual,
    quantized_product::kTable, quantized_product::kZero;

bool OnCpu(const Match& m) { return m.target().name == "cpu"; }
bool IsProduct(const Node& node) { return node.Is(kConv) || node.Is(kMatMul); }

// Of the node that makes `value`.
std::optional<Quantization> QuantizationOf(const Value* value) {
  return value->producer() ? AsQuantization(*value->producer()) : std::nullopt;
}

// Of nodes that have passed `RequireFixedScales`.
Attributes ScaleAttributes(const std::string& tensor, const Value* value) {
  return QuantizationAttributes(tensor, QuantizationOf(value).value_or(Quantization{}));
}

void RequireFixedScales(Rule& rule, std::vector<Var> nodes) {
  rule.Require("one_fixed_scale", [nodes = std::move(nodes)](const Match& m) -> Verdict {
    for (const Var node : nodes) {
      if (m.Has(node) && !QuantizationOf(m[node])) {
        return Verdict::No(
            Format("{} is not between float32 and uint8 with one constant scale from 2^-40 to 2^40",
                   Describe(m.node(node))));
      }
    }
    return true;
  });
}

Values WithInput(const Node& node, size_t index, Value* value) {
  Values inputs = node.inputs();
  inputs.resize(std::max(inputs.size(), index + 1));
  inputs[index] = value;
  return inputs;
}

// The 8-bit product takes unsigned levels. Adding 128 to both a level and its zero point keeps what
// it stands for.
Rule UnsignedLevels() {
  Rule rule("unsigned_levels", Numerics::kExact);
  const NodeVar levels = rule.Root("QuantizeLinear", {rule.Rest()});
  const auto has_fixed_zero = [](const Node& node) {
    const Value* zero = node.input(kZero);
    return (IsProduct(node) || node.input(1)->type().ElementCount() == 1) &&
           (!zero || zero->constant());
  };

  rule.Where([=](const Match& m) {
    return OnCpu(m) && m[levels]->dtype() == DType::kInt8 && m[levels]->use_count() > 0 &&
           has_fixed_zero(m.root());
  });
  rule.Require("only_dequantized", [=](const Match& m) -> Verdict {
    for (const Use& use : m[levels]->uses()) {
      const Node& reader = use.user();
      if ((!reader.Is("DequantizeLinear") && !IsProduct(reader)) || use.index() != 0 ||
          !has_fixed_zero(reader))
        return Verdict::No(Format("{} needs the int8 levels", Describe(reader)));
    }
    return true;
  });
  rule.Replace([=](const Match& m, Rewriter& rewriter) {
    const auto with_unsigned_zero = [&](const Node& node) {
      const Value* zero = node.input(kZero);
      return WithInput(
          node, kZero,
          rewriter.Scalar(DType::kUInt8, 128 + (zero ? zero->constant()->DoubleAt(0) : 0)));
    };
    Attributes attributes = m.root().attributes();
    attributes.Erase("output_dtype");
    Value* shifted = rewriter.Emit("QuantizeLinear", with_unsigned_zero(m.root()), attributes);
    std::vector<Node*> readers;
    for (const Use& use : m[levels]->uses()) readers.push_back(&use.user());
    for (Node* reader : readers) {
      rewriter.SetInsertionPoint(*reader);
      Values inputs = with_unsigned_zero(*reader);
      inputs[0] = shifted;
      rewriter.ReplaceResults(*reader, rewriter.Clone(*reader, inputs).outputs());
    }
    return m[levels];
  });
  return rule;
}

// The product may have been rounded to levels of its own, and the residual may be levels too.
Rule AbsorbResidualLevels() {
  Rule rule("absorb_residual", Numerics::kExact);
  const NodeVar product = rule.Node({kConv, kMatMul}, {rule.Rest()});
  const NodeVar widened = rule.Node("DequantizeLinear", {product, rule.Rest()});
  const Var term = rule.AnyOf({product, widened}), residual = rule.Value("residual");
  rule.Root("Add", {term, residual});

  rule.Where([=](const Match& m) {
    return OnCpu(m) && m[residual] != m[term] && m[term]->dtype() == DType::kFloat32;
  });
  RequireFixedScales(rule, {widened});
  rule.Require("ends_in_sum", [=](const Match& m) -> Verdict {
    const Node& node = m.node(product);
    if (node.input(kResidual) || node.input(kTable) || node.FindAttr("sum_scale") ||
        !FusedActivation(node).op.empty())
      return Verdict::No(Format("{} already has an epilogue", Describe(node)));
    if (!m.Has(widened) || FusedQuantization(node, "y") == QuantizationOf(m[widened])) return true;
    return Verdict::No(
        "its levels are read with another scale or zero point than they were made with");
  });
  rule.Require("residual_has_result_shape", HasSameShape(product, residual));
  rule.Replace([=](const Match& m, Rewriter& rewriter) {
    const Node& node = m.node(product);
    Attributes attributes = node.attributes();
    attributes.Erase("y_scale");
    attributes.Erase("y_zero_point");
    if (m.Has(widened)) attributes = attributes.With(ScaleAttributes("sum", m[widened]));
    Value* addend = m[residual];
    if (addend->ProducedBy("DequantizeLinear") && QuantizationOf(addend)) {
      attributes = attributes.With(ScaleAttributes("residual", addend));
      addend = addend->producer()->input(0);
    }
    return rewriter.Emit(node.op().id, WithInput(node, kResidual, addend), attributes);
  });
  return rule;
}

Rule AbsorbFloatActivation() {
  Rule rule("absorb_activation", Numerics::kExact);
  const NodeVar product = rule.Node({kConv, kMatMul}, {rule.Rest()});
  rule.Root(ActivationOps(), {product, rule.Rest()});
  const auto activation = rule.Derive([](const Match& m) { return AsActivation(m.root()); });

  rule.Where([=](const Match& m) {
    return OnCpu(m) && m[product]->dtype() == DType::kFloat32 && m[activation] &&
           FusedActivation(m.node(product)).op.empty();
  });
  rule.Replace([=](const Match& m, Rewriter& rewriter) {
    const Node& node = m.node(product);
    return Rule::Results(rewriter.Clone(
        node, node.inputs(), ActivationAttributes(m[activation].value_or(Activation{}))));
  });
  return rule;
}

Rule AbsorbQuantize() {
  Rule rule("absorb_quantize", Numerics::kReassociates);
  const NodeVar product = rule.Node({kConv, kMatMul}, {rule.Rest()});
  const NodeVar levels = rule.Root("QuantizeLinear", {product, rule.Rest()});

  rule.Where(OnCpu);
  RequireFixedScales(rule, {levels});
  rule.Replace([=](const Match& m, Rewriter& rewriter) {
    return Rule::Results(
        rewriter.Clone(m.node(product), m.node(product).inputs(), ScaleAttributes("y", m[levels])));
  });
  return rule;
}

// Whatever is worked out from one level alone has only 256 values.
Rule Tabulate() {
  Rule rule("tabulate", Numerics::kExact);
  const NodeVar levels = rule.Root("QuantizeLinear", {rule.Rest()});
  const auto table =
      rule.Derive([](const Match& m) { return AsLevelTable(m.root(), m.evaluator()); });

  rule.Where([=](const Match& m) {
    return OnCpu(m) && m[levels]->dtype() == DType::kUInt8 && m[table].levels;
  });
  rule.Replace([=](const Match& m, Rewriter& rewriter) {
    if (m[table].entries == AllLevels()) return m[table].levels;
    return rewriter.Emit("tenon.Lookup",
                         {m[table].levels, rewriter.Constant(m[table].entries, "table")});
  });
  return rule;
}

Rule AbsorbLookup() {
  Rule rule("absorb_lookup", Numerics::kExact);
  const NodeVar product = rule.Node({kConv, kMatMul}, {rule.Rest()});
  const Var table = rule.Value("table");
  rule.Root("tenon.Lookup", {product, table});

  rule.Where([=](const Match& m) { return OnCpu(m) && !m.node(product).input(kTable); });
  rule.Replace([=](const Match& m, Rewriter& rewriter) {
    return Rule::Results(
        rewriter.Clone(m.node(product), WithInput(m.node(product), kTable, m[table])));
  });
  return rule;
}

// Q(move(x)) = move(Q(x)). It also holds of a maximum, since Q keeps the order.
Rule QuantizeBeforeMoving() {
  Rule rule("quantize_before_moving", Numerics::kExact);
  const NodeVar move =
      rule.Node({"Concat", "DepthToSpace", "Flatten", "MaxPool", "Reshape", "Slice", "SpaceToDepth",
                 "Squeeze", "Transpose", "Unsqueeze", "tenon.ChannelShuffle"},
                {rule.Rest()});
  const NodeVar levels = rule.Root("QuantizeLinear", {move, rule.Rest()});
  const auto moved = [](const Node& node) { return node.Is("Concat") ? node.inputs().size() : 1; };

  // There it meets a node that takes it in.
  rule.Where([=](const Match& m) {
    const Node& node = m.node(move);
    return OnCpu(m) && node.outputs().size() == 1 && m.CanWrite(node.op().id, DType::kUInt8) &&
           std::all_of(node.inputs().begin(), node.inputs().begin() + moved(node),
                       [](const Value* x) {
                         return x->producer() && (IsProduct(*x->producer()) || QuantizationOf(x));
                       });
  });
  RequireFixedScales(rule, {levels});
  rule.Replace([=](const Match& m, Rewriter& rewriter) {
    const Node& node = m.node(move);
    Values inputs = node.inputs();
    for (size_t index = 0; index < moved(node); ++index)
      inputs[index] = rewriter.Clone(m.root(), WithInput(m.root(), 0, inputs[index])).output();
    return Rule::Results(rewriter.Clone(node, inputs));
  });
  return rule;
}

Rule Binary() {
  Rule rule("binary", Numerics::kExact);
  const Var a = rule.Value("a"), b = rule.Value("b");
  const NodeVar left = rule.Shared(rule.Node("DequantizeLinear", {a, rule.Rest()}));
  const NodeVar right = rule.Shared(rule.Node("DequantizeLinear", {b, rule.Rest()}));
  const NodeVar op = rule.Node({"Add", "Sub", "Mul"}, {left, right});
  const NodeVar bounded = rule.Node({"Relu", "Clip"}, {op, rule.Rest()});
  const NodeVar levels = rule.Root("QuantizeLinear", {rule.AnyOf({op, bounded}), rule.Rest()});
  const auto activation = rule.Derive([=](const Match& m) {
    return m.Has(bounded) ? AsActivation(m.node(bounded)) : Activation{};
  });

  rule.Where([=](const Match& m) { return OnCpu(m) && m[activation]; });
  RequireFixedScales(rule, {left, right, levels});
  rule.Replace([=](const Match& m, Rewriter& rewriter) {
    return rewriter.Emit("tenon.QuantizedBinary", {m[a], m[b]},
                         ActivationAttributes(m[activation].value_or(Activation{}))
                             .With({{"op", m.node(op).op().id}})
                             .With(ScaleAttributes("a", m[left]))
                             .With(ScaleAttributes("b", m[right]))
                             .With(ScaleAttributes("y", m[levels])));
  });
  return rule;
}

Rule GlobalAveragePool() {
  Rule rule("global_average_pool", Numerics::kReassociates);
  const Var x = rule.Value("x");
  const NodeVar reals = rule.Shared(rule.Node("DequantizeLinear", {x, rule.Rest()}));
  rule.Root("GlobalAveragePool", {reals});
  // Runtimes add up an image in different orders. The exact sum is as near to each as they are to
  // one another.
  rule.IgnoreMagnifiers();

  rule.Where(OnCpu);
  RequireFixedScales(rule, {reals});
  rule.Replace([=](const Match& m, Rewriter& rewriter) {
    return rewriter.Emit("tenon.QuantizedGlobalAveragePool", {m[x]},
                         ScaleAttributes("x", m[reals]));
  });
  return rule;
}

// A mean of n taps is a depthwise convolution whose weights are 1, and whose scale is over n. With
// one scale on both sides and an odd n, no mean is nearer to a tie than 1 / 2n, which is more than
// the error of any way to compute it.
Rule AveragePool() {
  Rule rule("average_pool", Numerics::kExact);
  const Var x = rule.Value("x");
  const NodeVar reals = rule.Shared(rule.Node("DequantizeLinear", {x, rule.Rest()}));
  const NodeVar means = rule.Node("AveragePool", {reals});
  const NodeVar levels = rule.Root("QuantizeLinear", {means, rule.Rest()});
  const auto scale_of = [](const Value* value) {
    return QuantizationOf(value).value_or(Quantization{}).scale;
  };

  // A pool may have a window that is larger than the image, but a convolution may not.
  rule.Where([=](const Match& m) { return m[means]->type().ElementCount() != 0; });
  rule.Where([=](const Match& m) {
    return OnCpu(m) && m[x]->rank() > 2 && m[x]->rank() <= 5 && m[x]->dim(1).IsNumber() &&
           m[x]->dim(1).number() > 1;
  });
  RequireFixedScales(rule, {reals, levels});
  rule.Require("means_avoid_ties", [=](const Match& m) -> Verdict {
    constexpr int64_t kMostTaps = 125;
    const int64_t taps = ElementCount(m.node(means).Attr("kernel_shape").AsInts());
    if (taps % 2 == 0 || taps > kMostTaps) return Verdict::No(Format("it has {} taps", taps));
    return scale_of(m[reals]) == scale_of(m[levels]) ? Verdict(true)
                                                     : Verdict::No("it changes the scale");
  });
  rule.Require("every_mean_has_all_taps", [=](const Match& m) -> Verdict {
    const Node& pool = m.node(means);
    const Ints pads = pool.IntsOr("pads", {});
    if (pool.Int("ceil_mode") != 0) return Verdict::No("'ceil_mode' is set");
    if (pool.String("auto_pad").starts_with("SAME"))
      return Verdict::No("its padding depends on the sizes");
    const bool padded = std::ranges::any_of(pads, [](int64_t pad) { return pad != 0; });
    return !padded || pool.Int("count_include_pad") != 0
               ? Verdict(true)
               : Verdict::No("its padding is not counted");
  });
  rule.Replace([=](const Match& m, Rewriter& rewriter) {
    const Quantization from = QuantizationOf(m[reals]).value_or(Quantization{});
    const int64_t channels = m[x]->dim(1).number();
    Ints shape = m.node(means).Attr("kernel_shape").AsInts();
    const double scale = from.scale / static_cast<double>(ElementCount(shape));
    shape.insert(shape.begin(), {channels, 1});
    Attributes attributes = m.node(means)
                                .attributes()
                                .With({{"group", channels}})
                                .With(ScaleAttributes("y", m[levels]));
    attributes.Erase("ceil_mode");
    attributes.Erase("count_include_pad");
    return rewriter.Emit(kConv,
                         {m[x], rewriter.Constant(Tensor::Full(DType::kInt8, shape, 1), "ones"),
                          rewriter.Scalar(DType::kUInt8, from.zero_point), nullptr,
                          rewriter.Constant(Tensor::Full(DType::kFloat32, {1}, scale), "scale")},
                         attributes);
  });
  return rule;
}

}  // namespace

PassDef CpuQuantizedActivationPass() {
  return PassDef("cpu_quantized_activation_pass",
                 "Keeps a quantised model's activations in 8 bits from layer to layer.")
      .Example("QuantizeLinear(Relu(tenon.QuantizedConv(x, w, ...)), ys, yz)",
               "tenon.QuantizedConv<activation = Relu, y_scale = ys, y_zero_point = yz>(x, w, ...)")
      .Applies({UnsignedLevels(), AbsorbResidualLevels(), AbsorbFloatActivation(), AbsorbQuantize(),
                Tabulate(), AbsorbLookup(), QuantizeBeforeMoving(), Binary(), GlobalAveragePool(),
                AveragePool()});
}

}  // namespace tenon
