#include "passes/precision/narrower.h"

#include <utility>

#include "ir/walk.h"
#include "passes/precision/roles.h"

namespace tenon::precision {
namespace {

bool IsLive(const Value* value) {
  return value &&
         (value->producer() ? !value->producer()->erased() : value->IsInput() || value->constant());
}

}  // namespace

void Narrower::Narrow(Node& node) {
  const Values operands = node.inputs();
  rewriter_.Rewrite(node, [&] {
    NodeSpec spec = {.op = &Def(node),
                     .inputs = operands,
                     .attributes = node.attributes(),
                     .output_count = node.outputs().size(),
                     .name = node.name() == node.source_name() ? node.name() : "",
                     .carried = node.carried()};
    for (size_t index = 0; index < operands.size(); ++index) {
      if (FollowsNode(node, index)) spec.inputs[index] = NarrowOperand(*operands[index]);
    }
    rewriter_.SetInsertionPoint(node);
    Node& narrow = rewriter_.EmitNode(std::move(spec));
    rewriter_.SetPlacement(narrow, node.placement());
    for (Value* old : node.outputs()) {
      Value* result = narrow.output(old->index());
      rewriter_.SetLayout(*result, old->layout());
      if (old->use_count() == 0) continue;
      if (result->dtype() != old->dtype()) {
        Value* wide = Cast(*result, old->dtype());
        widened_from_[wide] = std::exchange(result, wide);
      }
      rewriter_.ReplaceAllUses(*old, *result);
    }
  });
  InheritNames(operands);
}

void Narrower::SkipWidening(Node& node) {
  Value* wide = node.input(0);
  Value* narrow = widened_from_.lookup(wide);
  if (!narrow) return;
  if (node.Is("Cast") && node.output()->dtype() == range_.dtype) {
    rewriter_.Replace(node, narrow);
  } else {
    rewriter_.Rewrite(node, [&] { rewriter_.SetInput(node, 0, narrow); });
  }
  InheritNames({wide});
}

Value* Narrower::Cast(Value& value, DType to) {
  Value* result = rewriter_.Emit("Cast", {&value}, {{"to", to}});
  rewriter_.SetLayout(*result, value.layout());
  return result;
}

Value* Narrower::NarrowOperand(Value& value) {
  if (Value* original = widened_from_.lookup(&value)) return original;
  if (!IsLive(narrowed_.lookup(&value))) {
    Value* made = MakeNarrow(value);
    narrowed_[&value] = made;
  }
  return narrowed_.lookup(&value);
}

Value* Narrower::MakeNarrow(Value& value) {
  if (value.constant()) {
    return rewriter_.Constant(Saturated(*value.constant(), range_), value.name());
  }
  rewriter_.SetInsertionPoint(JustAfter(value));
  if (hazards_.IsMask(value)) {
    Value* saturated =
        rewriter_.Emit("Clip", {&value, rewriter_.Scalar(DType::kFloat32, -range_.high),
                                rewriter_.Scalar(DType::kFloat32, range_.high)});
    if (hazards_.MeetsNanGuard(value)) {
      Value* hides = rewriter_.Emit("IsInf", {&value}, {{"detect_positive", 0}});
      saturated = rewriter_.Emit("Where", {hides, &value, saturated});
    }
    return Cast(*saturated, range_.dtype);
  }
  const Node* cast = value.ProducedBy("Cast");
  if (!cast || !IsComputable(cast->input(0)->dtype())) return Cast(value, range_.dtype);
  Value& source = *cast->input(0);
  return source.dtype() == range_.dtype ? &source : Cast(source, range_.dtype);
}

// The source's name for a tensor passes to the 16-bit form once that is the only one.
void Narrower::InheritNames(const Values& operands) {
  for (const Value* wide : operands) {
    if (!wide || IsLive(wide) || !wide->has_source_name()) continue;
    Value* narrow = widened_from_.contains(wide) ? widened_from_[wide] : narrowed_.lookup(wide);
    if (IsLive(narrow) && !narrow->has_source_name()) {
      GraphBuilder::NameValue(*narrow, wide->name(), wide->carried());
    }
  }
}

}  // namespace tenon::precision
