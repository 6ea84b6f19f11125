// Turns int8 levels into uint8 ones, or back. Adding 128 to both a level and its zero point keeps
// the number that it stands for, and the ends at which Q saturates.
//
// Each rule gives one node the other sign, with a *conversion* on the side where the old levels are
// still wanted. Two conversions in a row cancel, so they remain only at the model's interface and
// beside the nodes that compute on the integers themselves.
#include <llvm/ADT/STLExtras.h>

#include "backends/accelerator/legalize/legalizer.h"
#include "backends/accelerator/legalize/qdq_emitter.h"

namespace tenon::legalize {
namespace {

using accelerator::DequantizerOf, accelerator::Grid, accelerator::GridOf, accelerator::kDequantize,
    accelerator::kQuantize, accelerator::LevelsOf, accelerator::MiddleLevel,
    accelerator::WithOtherSign;

// The grid on which a conversion reads or writes levels of that type.
Grid UnitGrid(DType dtype) { return {dtype, 1, MiddleLevel(dtype)}; }

// The levels that `quantize` converts, if it ends a conversion; else null.
Value* ConvertedBy(const Node* quantize) {
  if (!quantize || !quantize->Is(kQuantize)) return nullptr;
  const DType dtype = quantize->output()->dtype();
  const Node* dequantize = DequantizerOf(quantize->input(0));
  const bool converts =
      GridOf(quantize) == UnitGrid(dtype) && GridOf(dequantize) == UnitGrid(WithOtherSign(dtype));
  return converts ? dequantize->input(0) : nullptr;
}

Tensor Shifted(const Tensor& levels) {
  const DType other = WithOtherSign(levels.dtype());
  const int64_t shift = MiddleLevel(other) - MiddleLevel(levels.dtype());
  Ints numbers = levels.ToInts();
  for (int64_t& number : numbers) number += shift;
  return Tensor::FromInts(other, levels.shape(), numbers);
}

Value* Convert(Rewriter& rewriter, Value* levels) {
  if (levels->constant()) return rewriter.Constant(Shifted(*levels->constant()), levels->name());
  if (Value* original = ConvertedBy(levels->producer())) return original;
  return Quantize(rewriter, Dequantize(rewriter, levels, UnitGrid(levels->dtype())),
                  UnitGrid(WithOtherSign(levels->dtype())));
}

// A Q or a DQ like `qdq` of the other sign, on `x`.
Value* EmitShifted(Rewriter& rewriter, const Node& qdq, Value* x) {
  Attributes attributes = qdq.attributes();
  if (qdq.Is(kQuantize)) attributes.Erase("output_dtype");
  return rewriter.Emit(
      qdq.op().id, {x, qdq.input(1), rewriter.Constant(Shifted(ZeroPointsOf(qdq)), "zero_point")},
      attributes);
}

bool WantsOtherSign(const std::vector<DType>& types, DType dtype) {
  return !llvm::is_contained(types, dtype) && llvm::is_contained(types, WithOtherSign(dtype));
}

bool IsWeight(const Node& dequantize) {
  if (!dequantize.input(0)->constant()) return false;
  for (const Use& use : dequantize.output()->uses()) {
    if (accelerator::IsWeightOf(use.user(), *dequantize.output())) return true;
  }
  return false;
}

// A chip with floats says which levels it reads by limits on DQ, and may want no zero point.
bool WantsOtherSign(const Match& m, const Node& qdq) {
  const Profile* profile = ProfileOf(m.target());
  const Value& levels = LevelsOf(qdq);
  if (!profile || !accelerator::HasConstantScale(qdq)) return false;
  if (const QuantizedScheme* scheme = SchemeOf(m)) {
    if (IsWeight(qdq)) return WantsOtherSign(scheme->weights, levels.dtype());
    return WantsOtherSign(scheme->activations, levels.dtype()) &&
           !(levels.constant() && llvm::is_contained(scheme->weights, levels.dtype()));
  }
  const Limit* types = profile->Find(kDequantize, Aspect::kType);
  return types && WantsOtherSign(types->types, levels.dtype()) &&
         (!profile->Find(kDequantize, Aspect::kConstant, 2) || accelerator::IsSymmetric(qdq));
}

Rule ShiftQuantize() {
  Rule rule("shift_quantize", Numerics::kExact);
  rule.Root(kQuantize, {rule.Rest()});
  rule.Where([](const Match& m) {
    const Node& node = m.root();
    const bool is_only_returned = node.output()->IsOutput() && node.output()->use_count() == 1;
    return WantsOtherSign(m, node) && !ConvertedBy(&node) && !node.input(0)->constant() &&
           !(is_only_returned && node.input(0)->IsInput());
  });
  rule.Replace([](const Match& m, Rewriter& rewriter) {
    return Convert(rewriter, EmitShifted(rewriter, m.root(), m.root().input(0)));
  });
  return rule;
}

Rule ShiftDequantize() {
  Rule rule("shift_dequantize", Numerics::kExact);
  rule.Root(kDequantize, {rule.Rest()});
  rule.Where([](const Match& m) {
    return WantsOtherSign(m, m.root()) && !ConvertedBy(m.root().output()->OnlyUser());
  });
  rule.Replace([](const Match& m, Rewriter& rewriter) {
    return EmitShifted(rewriter, m.root(), Convert(rewriter, m.root().input(0)));
  });
  return rule;
}

// A node that fills in zeros would fill in another number.
Rule ShiftMovement() {
  Rule rule("shift_movement", Numerics::kExact);
  rule.Root(OpNames::Any(), {rule.Rest()});
  rule.Where([](const Match& m) {
    const QuantizedScheme* scheme = SchemeOf(m);
    const Node& node = m.root();
    return scheme && WantsOtherSign(scheme->activations, node.output()->dtype()) &&
           accelerator::Selects(node) && !node.IsOneOf({"Pad", "Relu", "Trilu"});
  });
  rule.Replace([](const Match& m, Rewriter& rewriter) {
    const DType dtype = m.root().output()->dtype();
    const auto convert_all = [&](Values values) {
      for (Value*& value : values) {
        if (value && value->dtype() == dtype) value = Convert(rewriter, value);
      }
      return values;
    };
    Values results = rewriter.Clone(m.root(), convert_all(m.root().inputs())).outputs();
    for (Value*& result : results) {
      if (result->dtype() == WithOtherSign(dtype)) result = Convert(rewriter, result);
    }
    return results;
  });
  return rule;
}

// For those that met only after both were made.
Rule CancelConversions() {
  Rule rule("cancel_conversions", Numerics::kExact);
  rule.Root(kQuantize, {rule.Rest()});
  const auto original = rule.Derive([](const Match& m) {
    const Value* between = ConvertedBy(&m.root());
    return between ? ConvertedBy(between->producer()) : nullptr;
  });
  rule.Where([=](const Match& m) { return ProfileOf(m.target()) && m[original]; });
  rule.Replace([=](const Match& m, Rewriter&) { return m[original]; });
  return rule;
}

}  // namespace

PassDef SignLegalizePass() {
  return PassDef("sign_legalize_pass",
                 "Turns signed quantised tensors into unsigned ones, or back, as a chip needs.")
      .Example("DQ(Q(x, s, int8 -3), s, int8 -3)", "DQ(Q(x, s, uint8 125), s, uint8 125)")
      .Applies({CancelConversions(), ShiftQuantize(), ShiftMovement(), ShiftDequantize()});
}

}  // namespace tenon::legalize
