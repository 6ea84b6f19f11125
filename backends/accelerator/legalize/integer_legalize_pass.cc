// Computes in int32 what is proved to fit it, between Casts that cast_chain_pass then cancels
// against their neighbours'. An index is assumed to fit, since a valid one is smaller than its
// axis.
//
// Calibration data is not relied on, since a Cast that wraps around would give no sign of it.
#include <algorithm>
#include <map>

#include "backends/accelerator/legalize/legalizer.h"
#include "backends/accelerator/stated.h"
#include "support/make_error.h"

namespace tenon::legalize {
namespace {

// The largest float below 2^31.
constexpr double kLargestIndex = 0x1p31 - 128;

// How many of its first operands the standard lets be int32; 0 if a result must be int64.
size_t NarrowOperands(const Node& node) {
  static const std::map<std::string_view, size_t> kCounts = {
      {"Concat", kVariadic}, {"CumSum", 1},    {"Expand", 1},    {"Gather", 2},
      {"GatherElements", 2}, {"GatherND", 1},  {"MatMul", 2},    {"OneHot", 1},
      {"ReduceMax", 1},      {"ReduceMin", 1}, {"ReduceSum", 1}, {"ScatterElements", 3},
      {"Slice", 1},          {"Split", 1},     {"Tile", 1},      {"Transpose", 1},
  };
  if (Has(node, Trait::kElementwise)) return kVariadic;
  if (Has(node, Trait::kReshapes)) return 1;
  const auto count = kCounts.find(node.op().id);
  return count == kCounts.end() ? 0 : count->second;
}

bool IsIndex(const Node& node, size_t operand) {
  return operand == 1 &&
         (node.Is("Gather") || node.Is("GatherElements") || node.Is("ScatterElements"));
}

Exprs Legalize(PieceEmitter& m) {
  const Node& node = m.original();
  const auto prove = [&](const Value& value) {
    const Interval range = m.ranges().Proved(value);
    Need("fits_int32", Interval::Of(DType::kInt32).Contains(range),
         Format("{} is only proved to lie in {}", Describe(value), ToString(range)));
  };
  if (node.Is("Cast")) {
    prove(*node.output());
    return {m.input().Cast(DType::kInt32).Cast(DType::kInt64)};
  }

  Exprs inputs = m.inputs();
  const size_t count = std::min(inputs.size(), NarrowOperands(node));
  for (size_t i = 0; i < count; ++i) {
    if (!inputs[i] || inputs[i].dtype() != DType::kInt64) continue;
    if (!IsIndex(node, i)) {
      prove(*node.input(i));
    } else if (!Interval::Of(DType::kInt32).Contains(m.ranges().Proved(*node.input(i)))) {
      inputs[i] = m.Assume(inputs[i], Interval::Around0(kLargestIndex), "an index must fit int32");
    }
    inputs[i] = inputs[i].Cast(DType::kInt32);
  }
  Need("takes_int32", ValuesOf(inputs) != m.node().inputs(), "the standard wants int64 there");
  Exprs results = m.Redo(inputs);
  for (const Value* result : node.outputs()) {
    Expr& narrow = results[result->index()];
    if (narrow.dtype() == result->dtype()) continue;
    prove(*result);
    narrow = narrow.Cast(DType::kInt64);
  }
  return results;
}

bool Concerns(const Profile& profile, const Node& node) {
  const auto is_wide = [](const Value* v) { return v && v->dtype() == DType::kInt64; };
  return profile.Takes(DType::kInt32) && !node.Is(accelerator::kAssume) &&
         (std::ranges::any_of(node.inputs(), is_wide) || is_wide(node.output()));
}

// A Cast between int64 and another integer type is where narrowing ends.
bool Takes(const Node& node, const Breach& breach) {
  return (breach.aspect == Aspect::kAnyType || breach.aspect == Aspect::kType) && breach.value &&
         breach.value->dtype() == DType::kInt64 &&
         (!node.Is("Cast") || IsFloat(node.input(0)->dtype()));
}

}  // namespace

Legalizer IntegerLegalizer() {
  return {"integer_legalize_pass",
          "Computes in int32, for a chip without int64, what is an index or is proved to fit.",
          "Gather(table, ids)",
          "Gather(table, Cast(ids, to=int32))",
          {"takes_int32", "fits_int32"},
          Legalize,
          /*legalizes=*/{},
          Concerns,
          Takes};
}

}  // namespace tenon::legalize
