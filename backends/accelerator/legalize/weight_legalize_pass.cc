// Brings each constant of a quantised model into the form that a chip reads: integers, and one DQ
// just before the reader. Training frameworks export float weights behind a Q, and transpose or
// reshape them after the DQ.
#include <llvm/ADT/STLExtras.h>

#include <cmath>

#include "backends/accelerator/legalize/legalizer.h"
#include "backends/accelerator/legalize/qdq_emitter.h"
#include "eval/indexing.h"
#include "ops/fused/quantization.h"
#include "ops/type_context.h"
#include "rewrite/conditions.h"

namespace tenon::legalize {
namespace {

using accelerator::DequantizerOf, accelerator::GroupOf, accelerator::IsPerTensor,
    accelerator::kDequantize, accelerator::kQuantize;

Value* Evaluated(const Match& m, const Node& node, const Values& operands, Rewriter& rewriter) {
  return rewriter.Constant(Evaluate(m.evaluator(), node, operands), operands[0]->name());
}

bool CanEvaluate(const Match& m) {
  return ReadsOnlyConstants(m.root()) && m.evaluator().Supports(m.root());
}

Rule QuantizeConstant() {
  Rule rule("quantize_constant", Numerics::kExact);
  rule.Root(kQuantize, {rule.Rest()});
  rule.Where([](const Match& m) { return SchemeOf(m) && CanEvaluate(m); });
  rule.Replace([](const Match& m, Rewriter& rewriter) {
    return Evaluated(m, m.root(), m.root().inputs(), rewriter);
  });
  return rule;
}

// A chip with floats then needs no DQ for them, which would hold their reader on the host.
Rule DequantizeConstant() {
  Rule rule("dequantize_constant", Numerics::kExact);
  rule.Root(kDequantize, {rule.Rest()});
  rule.Where([](const Match& m) {
    const Profile* profile = ProfileOf(m.target());
    if (!profile || profile->quantized || !CanEvaluate(m) || Judge(*profile, m.root()).Fits())
      return false;
    const auto stays_on_host = [&](const Value* operand) {
      const Node* source = DequantizerOf(operand);
      return source && !ReadsOnlyConstants(*source) && !Judge(*profile, *source).Fits();
    };
    for (const Use& use : m.root().output()->uses()) {
      if (!use.user().IsReturn() && llvm::none_of(use.user().inputs(), stays_on_host)) return true;
    }
    return false;
  });
  rule.Replace([](const Match& m, Rewriter& rewriter) {
    return Evaluated(m, m.root(), m.root().inputs(), rewriter);
  });
  return rule;
}

// The axis of `move`'s result along which the scales of `dequantize` come to lie.
std::optional<int64_t> MovedAxis(const Node& dequantize, const Node& move) {
  const Ints& before = dequantize.input(0)->constant()->shape();
  const int64_t rank = std::ssize(before), axis = NormalizeAxis(dequantize.Int("axis"), rank);
  if (dequantize.Int("block_size") != 0) return std::nullopt;
  if (move.Is("Transpose")) {
    const Ints permutation = move.IntsOr("perm", {});
    return permutation.empty() ? rank - 1 - axis
                               : llvm::find(permutation, axis) - permutation.begin();
  }
  const Ints after = move.output()->type().FixedShape().value_or(Ints());
  for (int64_t moved = 0; moved < std::ssize(after); ++moved) {
    if (after[moved] == before[axis] &&
        SizeBetween(after, 0, moved) == SizeBetween(before, 0, axis))
      return moved;
  }
  return std::nullopt;
}

Rule MoveLevels() {
  Rule rule("move_levels", Numerics::kExact);
  const NodeVar reals = rule.Shared(rule.Node(kDequantize, {rule.Rest()}));
  rule.Root({"Flatten", "Reshape", "Squeeze", "Transpose", "Unsqueeze"}, {reals, rule.Rest()});
  rule.Where([=](const Match& m) {
    return SchemeOf(m) && ReadsOnlyConstants(m.node(reals)) &&
           IsInteger(m.node(reals).input(0)->dtype()) &&
           (!m.root().input(1) || m.root().input(1)->constant());
  });
  rule.Require("keeps_channels", [=](const Match& m) -> Verdict {
    if (IsPerTensor(m.node(reals)) || MovedAxis(m.node(reals), m.root())) return true;
    return Verdict::No("the scales would no longer lie along one axis");
  });
  rule.Replace([=](const Match& m, Rewriter& rewriter) {
    const Node& dequantize = m.node(reals);
    Value* levels = Evaluated(m, m.root(), WithOperand(m.root(), 0, dequantize.input(0)), rewriter);
    Attributes changes;
    if (!IsPerTensor(dequantize)) changes = {{"axis", MovedAxis(dequantize, m.root()).value_or(0)}};
    return Rule::Results(rewriter.Clone(dequantize, WithOperand(dequantize, 0, levels), changes));
  });
  return rule;
}

Rule OneScaleForAll() {
  Rule rule("one_scale_for_all", Numerics::kExact);
  rule.Root({kDequantize, kQuantize}, {rule.Rest()});
  rule.Where([](const Match& m) {
    const Node& node = m.root();
    const QuantizedScheme* scheme = SchemeOf(m);
    return scheme && (!scheme->per_channel || !node.input(0)->constant()) && !IsPerTensor(node) &&
           SplatValue(node.input(1)) && (!node.input(2) || SplatValue(node.input(2)));
  });
  rule.Replace([](const Match& m, Rewriter& rewriter) {
    Values operands = m.root().inputs();
    for (Value*& numbers : llvm::drop_begin(operands)) {
      if (numbers) numbers = rewriter.Scalar(numbers->dtype(), SplatValue(numbers).value_or(0));
    }
    Attributes attributes = m.root().attributes();
    attributes.Erase("axis");
    attributes.Erase("block_size");
    return rewriter.Emit(m.root().op().id, operands, attributes);
  });
  return rule;
}

// A number c is the level next to the zero point, at the scale |c|.
Rule QuantizeNumber() {
  Rule rule("quantize_number", Numerics::kExact);
  rule.Root({"Add", "Div", "Max", "Min", "Mul", "PRelu", "Sub"}, {rule.Rest()});
  const auto number = rule.Derive([](const Match& m) -> const Value* {
    const accelerator::QdqGroup group = GroupOf(m.root());
    const bool is_operand = llvm::is_contained(m.root().inputs(), group.unquantized);
    return is_operand && !group.dequantizes.empty() && !group.quantizes.empty() &&
                   accelerator::IsPatternOf(*ProfileOf(m.target()), group)
               ? group.unquantized
               : nullptr;
  });
  rule.Where([=](const Match& m) {
    return SchemeOf(m) && m[number] && m[number]->constant() &&
           m[number]->dtype() == DType::kFloat32 && IsInteger(SchemeOf(m)->activations[0]);
  });
  rule.Require("one_number", [=](const Match& m) -> Verdict {
    const std::optional<double> c = SplatValue(m[number]);
    if (c && (*c == 0 || IsOrdinaryScale(static_cast<float>(std::abs(*c))))) return true;
    return Verdict::No("no scale holds the constant exactly");
  });
  rule.Replace([=](const Match& m, Rewriter& rewriter) {
    const double c = SplatValue(m[number]).value_or(0);
    const DType dtype = SchemeOf(m)->activations[0];
    const accelerator::Grid grid = {dtype, c == 0 ? 1 : static_cast<float>(std::abs(c)),
                                    accelerator::MiddleLevel(dtype)};
    const Tensor levels = Tensor::Full(dtype, m[number]->constant()->shape(),
                                       static_cast<double>(grid.zero_point) + c / grid.scale);
    Value* reals = Dequantize(rewriter, rewriter.Constant(levels, m[number]->name()), grid);
    Values operands = m.root().inputs();
    for (Value*& operand : operands) operand = operand == m[number] ? reals : operand;
    return Rule::Results(rewriter.Clone(m.root(), operands));
  });
  return rule;
}

}  // namespace

PassDef WeightLegalizePass() {
  return PassDef("weight_legalize_pass",
                 "Stores a quantised model's constants as integers behind one DequantizeLinear, or "
                 "as floats for a chip that cannot dequantise them.")
      .Example("Transpose(DQ(Q(w, s), s))", "DQ(w_levels_transposed, s)")
      .Applies({QuantizeConstant(), DequantizeConstant(), MoveLevels(), OneScaleForAll(),
                QuantizeNumber()});
}

}  // namespace tenon::legalize
