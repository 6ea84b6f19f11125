#include "backends/accelerator/narrowing.h"

#include <algorithm>
#include <limits>

#include "backends/accelerator/rounding.h"
#include "ops/op_def.h"
#include "runtime/partition.h"
#include "support/errors.h"

namespace tenon::accelerator {
namespace {

// A constant factor from this size on brings what has underflowed back among ordinary numbers.
constexpr double kLargeFactor = 1024;

bool IsNarrowed(DType chip, const Value* value) {
  return value && IsFloat(chip) && IsFloat(value->dtype()) &&
         Epsilon(value->dtype()) < Epsilon(chip);
}

// Three of the type's digits are gone by then.
double TinyBelow(DType chip) { return SmallestNormal(chip) / 8; }

bool IsOneOf(const Node& node, std::initializer_list<std::string_view> ops) {
  return std::ranges::count(ops, node.op().id) > 0;
}

// Whether the result is steep in this operand around zero, so that every element needs its digits.
bool IsSteepAtZero(const Node& node, size_t operand, const Ranges& ranges) {
  if (node.Is("Div")) return operand == 1;
  if (node.Is("Pow")) return operand == 0 && ranges.Proved(*node.input(1)).low < 1;
  return IsOneOf(node, {"Log", "Reciprocal", "Sqrt"});
}

// Whether the result tells a tiny element from zero, or scales it up.
bool ShowsTinyNumbers(const Node& node, size_t operand, const Ranges& ranges) {
  if (node.Is("Cast")) return node.output()->dtype() == DType::kBool;
  if (IsOneOf(node, {"Ceil", "Floor", "LpNormalization", "NonZero", "ReduceLogSum", "Sign"}))
    return operand == 0;
  const Value* other = node.inputs().size() == 2 ? node.input(1 - operand) : nullptr;
  if (!other || !other->constant()) return false;
  const bool compares =
      IsOneOf(node, {"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"});
  if (!compares && !node.Is("Mul") && !node.Is("Div")) return false;
  const double size = ranges.Proved(*other).Magnitude();
  if (compares) return size < SmallestNormal(DType::kFloat16);
  return (node.Is("Mul") ? size : 1 / size) >= kLargeFactor;
}

// The float side of a Cast between a float and an integer; else null.
const Value* WholeNumbersOf(DType chip, const Node& node) {
  if (!node.Is("Cast")) return nullptr;
  const Value *from = node.input(0), *to = node.output();
  if (IsNarrowed(chip, from) && IsInteger(to->dtype())) return from;
  return IsInteger(from->dtype()) && IsNarrowed(chip, to) ? to : nullptr;
}

std::optional<Observation> SeenOf(DType chip, const Value* value, const Ranges& ranges) {
  if (!IsNarrowed(chip, value)) return std::nullopt;
  if (value->constant()) return Observation::Of(*value->constant());
  const Observation* seen = ranges.Seen(*value);
  return seen ? std::optional(*seen) : std::nullopt;
}

bool IsAllTiny(DType chip, const std::optional<Observation>& seen) {
  return seen && seen->peak > 0 && seen->peak < TinyBelow(chip);
}

Loss Underflow(DType chip, const Value& value, double size) {
  return {&value, true,
          Format("'{}' falls to {:g} on the calibration data, which underflows {}", value.name(),
                 size, ToString(chip))};
}

// Whether an operand that is tiny throughout decides a result that is not.
bool Amplifies(DType chip, const Node& node, size_t operand, const Ranges& ranges) {
  if (ShowsTinyNumbers(node, operand, ranges)) return true;
  const bool scales = operand < 2 && (node.Is("Mul") || node.Is("Div") || IsHeavy(node));
  const Observation* result = scales ? ranges.Seen(*node.output()) : nullptr;
  return result && result->peak >= kLargeFactor * TinyBelow(chip);
}

// Whether a loss in the node's result may have begun in this operand.
bool PassesOn(DType chip, const Loss& loss, const Node& node, const Value* operand,
              const Ranges& ranges) {
  const std::optional<Observation> seen = SeenOf(chip, operand, ranges);
  if (!seen) return false;
  if (!loss.underflows) return seen->peak > LargestWhole(chip);
  // A long sum does not miss a few tiny terms.
  return IsHeavy(node) ? IsAllTiny(chip, seen) : seen->least < TinyBelow(chip);
}

}  // namespace

bool IsProbability(const Value& value, const Ranges& ranges) {
  const Interval proved = ranges.Proved(value);
  return proved.low >= 0 && proved.high == 1;
}

std::vector<Assumption> NarrowingAssumptions(DType chip, const Node& node, const Ranges& ranges) {
  std::vector<Assumption> all;
  if (const Value* whole = WholeNumbersOf(chip, node)) {
    all.push_back({.value = node.input(0),
                   .limit = {-LargestWhole(chip), LargestWhole(chip)},
                   .reason = Format("beyond that, {} skips whole numbers of '{}'", ToString(chip),
                                    whole->name())});
  }
  for (size_t index = 0; index < node.inputs().size(); ++index) {
    const Value* value = node.input(index);
    if (!IsNarrowed(chip, value) || SmallestNormal(value->dtype()) >= SmallestNormal(chip))
      continue;
    if (!IsSteepAtZero(node, index, ranges) && !ShowsTinyNumbers(node, index, ranges)) continue;
    // A root is tiny only if its own operand is.
    if (value->ProducedBy("Sqrt") || Abs(ranges.Proved(*value)).low >= SmallestNormal(chip))
      continue;
    if (value->constant() && Observation::Of(*value->constant()).least >= SmallestNormal(chip))
      continue;
    all.push_back({.value = value,
                   .limit = {0, 0},
                   .reason = Format("smaller numbers underflow {}", ToString(chip)),
                   .where = value,
                   .magnitude = {0, SmallestNormal(chip), /*excludes_high=*/true}});
  }
  return all;
}

std::optional<Loss> FindLoss(DType chip, const Node& node, const Ranges& ranges) {
  if (!ranges.IsCalibrated()) return std::nullopt;
  if (const Value* whole = WholeNumbersOf(chip, node); whole && whole == node.input(0)) {
    if (const auto seen = SeenOf(chip, whole, ranges); seen && seen->peak > LargestWhole(chip)) {
      return Loss{whole, false,
                  Format("'{}' reaches {:g} on the calibration data, where {} skips whole numbers",
                         whole->name(), seen->peak, ToString(chip))};
    }
  }
  for (size_t index = 0; index < node.inputs().size(); ++index) {
    if (IsSetting(node, index)) continue;
    const std::optional<Observation> seen = SeenOf(chip, node.input(index), ranges);
    if (!seen || seen->least >= TinyBelow(chip)) continue;
    if (IsSteepAtZero(node, index, ranges) ||
        (IsAllTiny(chip, seen) && Amplifies(chip, node, index, ranges))) {
      return Underflow(chip, *node.input(index), seen->least);
    }
  }
  for (const Value* result : node.outputs()) {
    if (!result->IsOutput()) continue;
    const std::optional<Observation> seen = SeenOf(chip, result, ranges);
    if (IsAllTiny(chip, seen) && !IsProbability(*result, ranges))
      return Underflow(chip, *result, seen->peak);
  }
  return std::nullopt;
}

std::unordered_map<const Node*, std::string> SourcesOfLosses(DType chip, const Graph& graph,
                                                             const Ranges& ranges) {
  std::unordered_map<const Node*, Loss> losses;
  std::unordered_map<const Node*, std::string> reasons;
  for (const Node* node = graph.last(); node; node = node->previous()) {
    if (const std::optional<Loss> own = FindLoss(chip, *node, ranges);
        own && own->value->producer())
      losses.try_emplace(own->value->producer(), *own);
    const auto found = losses.find(node);
    if (found == losses.end()) continue;
    const Loss& loss = found->second;
    reasons[node] = Format("it needs its digits, since {}", loss.reason);
    for (const Value* operand : node->inputs()) {
      if (operand && operand->producer() && PassesOn(chip, loss, *node, operand, ranges))
        losses.try_emplace(operand->producer(), loss);
    }
  }
  return reasons;
}

}  // namespace tenon::accelerator
