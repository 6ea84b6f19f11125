#include "backends/engine/engine_limits.h"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <utility>

#include "ir/walk.h"
#include "ops/interval.h"
#include "support/make_error.h"

namespace tenon {
namespace {

constexpr double kLargestFloat16 = 65504;

// 0 if no operand is a constant.
double LargestConstant(const Node& node) {
  double largest = 0;
  for (const Value* operand : node.inputs()) {
    if (operand && operand->constant() && operand->dtype() == DType::kFloat16)
      largest = std::max(largest, Interval::Of(*operand->constant()).Magnitude());
  }
  return largest;
}

// The engines multiply a constant scale into the constants of the node before it, in their type.
bool FoldedScaleOverflows(const Node& node) {
  const double scale = node.Is("Mul") ? LargestConstant(node) : 0;
  return scale > 1 && llvm::any_of(node.inputs(), [&](const Value* operand) {
           return operand->producer() &&
                  scale * LargestConstant(*operand->producer()) > kLargestFloat16;
         });
}

// The standard pads such a mask with -inf.
bool MaskMayBeShort(const Node& attention) {
  const Value* const mask = attention.input(3);
  const Value* const past = attention.input(4);
  if (!mask) return false;
  const Dim keys = attention.input(1)->dim(-2) + (past ? past->dim(-2) : Dim(0));
  return attention.input(6) || ProvablyDifferent(mask->dim(-1), keys) ||
         (mask->dim(-1) == 1 && keys != 1);
}

}  // namespace

NodeJudge WithNestedNodes(NodeJudge judge) {
  return [judge = std::move(judge)](const Node& node) {
    if (Verdict verdict = judge(node); !verdict) return verdict;
    for (const std::unique_ptr<Graph>& body : node.bodies()) {
      for (const Node* inner : AllNodes(*body)) {
        if (const Verdict verdict = judge(*inner); !verdict)
          return Verdict::No(Format("it holds {}: {}", Describe(*inner), verdict.reason()));
      }
    }
    return Verdict(true);
  };
}

const char* WhatBothEnginesGetWrong(const Node& node) {
  if (node.Is("Attention") && MaskMayBeShort(node)) return "a mask that is shorter than the keys";
  if (node.Is("InstanceNormalization") && node.input(0)->rank() == 2)
    return "an operand with no spatial axis";
  return FoldedScaleOverflows(node) ? "scales whose product overflows float16" : nullptr;
}

bool HasString(const Node& node, const char* attribute, const char* value) {
  return node.FindAttr(attribute) && node.String(attribute) == value;
}

}  // namespace tenon
