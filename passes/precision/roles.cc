#include "passes/precision/roles.h"

#include <llvm/ADT/StringExtras.h>

#include <algorithm>

namespace tenon::precision {
namespace {

// A sum of this many modest terms still fits, and a running sum still notices each of them.
constexpr int64_t kLongestShortAxis = 64;

// Empty for an operator to which the model gives a meaning of its own.
std::string_view KeyOf(const Node& node) {
  if (Has(node, Trait::kOpaque) || Has(node, Trait::kLocalFunction)) return {};
  return node.op().domain.empty() ? node.op().name : node.op().id;
}

bool ReducesFew(const Node& node) {
  const Dim terms =
      FloorDiv(node.input(0)->type().ElementCount(), node.output()->type().ElementCount());
  return terms.IsNumber() && terms.number() <= kLongestShortAxis;
}

// An outer product, or an Einsum whose result has every label.
bool AddsNothingUp(const Node& node) {
  if (node.Is("MatMul")) return node.input(0)->dim(-1) == 1;
  if (!node.Is("Einsum")) return false;
  const auto [operands, result] = llvm::StringRef(node.String("equation")).split("->");
  return llvm::all_of(operands, [&](char c) { return !llvm::isAlpha(c) || result.contains(c); });
}

}  // namespace

PrecisionRole RoleOf(const Node& node) {
  if (node.Is("Mul") && node.input(0) == node.input(1)) return PrecisionRole::kGrows;
  if (node.Is("ReduceSum") && !ReducesFew(node)) return PrecisionRole::kGrows;
  if (node.Is("ReduceMean") && !ReducesFew(node)) return PrecisionRole::kSensitive;
  // Tables of positions times frequencies are made so.
  if (AddsNothingUp(node)) return PrecisionRole::kArithmetic;
  const auto* role = KeyOf(node).empty() ? nullptr : FindInAnyOpset<PrecisionRole>(node);
  return role ? *role : PrecisionRole::kOther;
}

bool IsOneOf(const Node& node, std::initializer_list<std::string_view> ops) {
  return std::find(ops.begin(), ops.end(), KeyOf(node)) != ops.end();
}

bool IsFloat32(const Value* value) {
  return value && value->type().IsTensor() && value->dtype() == DType::kFloat32;
}

bool FollowsNode(const Node& node, size_t operand) {
  return IsFloat32(node.input(operand)) &&
         (operand == 0 || !IsOneOf(node, {"Dropout", "Resize", "Upsample"}));
}

}  // namespace tenon::precision
