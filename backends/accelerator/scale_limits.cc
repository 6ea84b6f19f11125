// The limits on the scales and zero points around a node. A tensor that is not quantised has none.
#include <llvm/ADT/STLExtras.h>

#include "backends/accelerator/limits.h"
#include "backends/accelerator/qdq.h"
#include "support/make_error.h"

namespace tenon::accelerator {
namespace {

// The DQ of the operand that `limit` names, or else of each operand; then the Q of each result.
std::vector<const Node*> QdqAround(const Limit& limit, const Node& node) {
  if (IsQdq(node)) return {&node};
  std::vector<const Node*> all;
  for (size_t index = 0; index < node.inputs().size(); ++index) {
    const Node* dequantize = DequantizerOf(node.input(index));
    if (dequantize && index == limit.operand.value_or(index)) all.push_back(dequantize);
  }
  if (!limit.operand) llvm::append_range(all, GroupOf(node).quantizes);
  return all;
}

Verdict HaveSameScale(const Node& a, const Node& b) {
  if (GridOf(&a) && GridOf(&a) == GridOf(&b)) return true;
  return Verdict::No(Format("'{}' must have the scale and zero point of '{}'", LevelsOf(a).name(),
                            LevelsOf(b).name()));
}

}  // namespace

Verdict JudgeScale(Aspect aspect, const Node& qdq) {
  const Value& levels = LevelsOf(qdq);
  if (aspect == Aspect::kPerTensor) {
    if (IsPerTensor(qdq)) return true;
    return Verdict::No(Format("'{}' has several scales, and must have one", levels.name()));
  }
  if (IsSymmetric(qdq)) return true;
  return Verdict::No(Format("'{}' must be symmetric, with the zero point {}", levels.name(),
                            MiddleLevel(levels.dtype())));
}

void JudgeScales(const Limit& limit, const Node& node, Judgement& judgement) {
  const std::vector<const Node*> all = QdqAround(limit, node);
  for (const Node* qdq : all) {
    const Verdict verdict = limit.aspect != Aspect::kSameScale ? JudgeScale(limit.aspect, *qdq)
                            : qdq == all.back()                ? Verdict(true)
                                                               : HaveSameScale(*qdq, *all.back());
    if (verdict) continue;
    judgement.breaches.push_back({limit.aspect, &limit, &LevelsOf(*qdq), true, verdict.reason()});
    return;
  }
}

}  // namespace tenon::accelerator
