#include "backends/accelerator/narrowing.h"

#include <algorithm>
#include <limits>

#include "backends/accelerator/rounding.h"
#include "backends/accelerator/stated.h"
#include "ops/op_def.h"
#include "runtime/partition/partition.h"
#include "support/make_error.h"

namespace tenon::accelerator {
namespace {

// A constant factor from this size on brings what has underflowed back among ordinary numbers.
constexpr double kLargeFactor = 1024;

bool IsNarrowed(DType chip, const Value* value) {
  return value && IsFloat(chip) && IsFloat(value->dtype()) &&
         Epsilon(value->dtype()) < Epsilon(chip);
}

// Below this, underflow costs more than a few roundings do.
double TinyBelow(DType chip) { return SmallestNormal(chip) / 8; }

// Whether the result is steep in this operand around zero, so that every element needs its digits.
bool IsSteepAtZero(const Node& node, size_t operand, const Ranges& ranges) {
  if (node.Is("Div")) return operand == 1;
  if (node.Is("Pow")) return operand == 0 && ranges.Proved(*node.input(1)).low < 1;
  return node.IsOneOf({"Log", "Reciprocal", "Sqrt"});
}

const Value* ConstantBeside(const Node& node, size_t operand) {
  const Value* other = node.inputs().size() == 2 ? node.input(1 - operand) : nullptr;
  return other && other->constant() ? other : nullptr;
}

// Whether the result tells a tiny element from zero.
bool TestsForZero(const Node& node, size_t operand, const Ranges& ranges) {
  if (node.Is("Cast")) return node.output()->dtype() == DType::kBool;
  if (node.IsOneOf({"Ceil", "Floor", "NonZero", "Sign"})) return true;
  const Value* other = ConstantBeside(node, operand);
  return node.IsOneOf({"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"}) && other &&
         ranges.Proved(*other).Magnitude() < SmallestNormal(DType::kFloat16);
}

// Whether the result may be of ordinary size though all of this operand is tiny.
bool ShowsTinyNumbers(const Node& node, size_t operand, const Ranges& ranges) {
  if (node.IsOneOf({"LpNormalization", "ReduceLogSum"})) return operand == 0;
  const Value* factor = node.IsOneOf({"Div", "Mul"}) ? ConstantBeside(node, operand) : nullptr;
  if (!factor) return TestsForZero(node, operand, ranges);
  const double size = ranges.Proved(*factor).Magnitude();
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
  while (const Node* assume = value->ProducedBy(kAssume)) value = assume->input(0);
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

// Whether the node needs the digits of the least element that was seen in this operand.
bool NeedsLeast(DType chip, const Node& node, size_t operand, double least, const Ranges& ranges) {
  if (node.Is("Div") && operand == 1) {
    // No quotient was large enough, unless it was 0 that this element divided.
    const auto dividend = SeenOf(chip, node.input(0), ranges);
    const auto quotient = SeenOf(chip, node.output(), ranges);
    return !dividend || !quotient || dividend->least / least <= 2 * quotient->peak;
  }
  if (IsSteepAtZero(node, operand, ranges)) return true;
  // The sign of a sum that nearly cancels is a matter of rounding, but not that of a product.
  const Node* source = node.input(operand)->producer();
  const bool is_product =
      !source || source->IsOneOf({"Div", "Exp", "Mul", "Pow", "Sigmoid", "Softmax"});
  return is_product && Tensor::Scalar(chip, least).DoubleAt(0) == 0 &&
         TestsForZero(node, operand, ranges);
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
    if (NeedsLeast(chip, node, index, seen->least, ranges) ||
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
