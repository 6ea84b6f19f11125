#include "facts/ranges.h"

#include <llvm/ADT/DenseMap.h>

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "ops/interfaces.h"

namespace tenon {
namespace {

using Known = llvm::DenseMap<const Value*, Interval>;

// What the type alone says, with the elements that it tracks.
Interval OfType(const Type& type) {
  const Interval whole = Interval::Of(type.dtype);
  if (!type.elements || type.elements->empty() || type.dtype == DType::kUInt64) return whole;
  Interval hull = {kUnbounded, -kUnbounded};
  for (const Dim& element : *type.elements) {
    hull = Hull(hull, {static_cast<double>(element.LowerBound()),
                       static_cast<double>(element.UpperBound())});
  }
  return Clamp(hull, whole);
}

// An exact result as its type holds it. Rounding is monotonic, so rounded ends are still ends.
Interval Stored(Interval exact, const Type& type) {
  if (!IsComputable(type.dtype) || std::isnan(exact.low) || std::isnan(exact.high))
    return OfType(type);
  if (IsFloat(type.dtype)) {
    const auto round = [&](double end) { return Tensor::Scalar(type.dtype, end).DoubleAt(0); };
    return {round(exact.low), round(exact.high)};
  }
  exact = {std::trunc(exact.low), std::trunc(exact.high)};
  // Past its type's ends an integer wraps around. A double may have rounded int64's to look equal.
  const bool wraps = !Interval::Of(type.dtype).Contains(exact) || exact.Magnitude() >= 0x1p63;
  return wraps ? OfType(type) : Clamp(exact, OfType(type));
}

// The values, some of them null, on whose ranges that of a node's result may depend.
Values RangeSources(const Value& result) {
  const Node& node = *result.producer();
  if (node.Is("If")) {
    return {node.body("then_branch").outputs()[result.index()],
            node.body("else_branch").outputs()[result.index()]};
  }
  return Has(node, Trait::kReshapes) || Def(node).Find<RangeRule>() ? node.inputs() : Values{};
}

// `range_of` is asked only about constants and the result's RangeSources.
Interval RangeByRule(const Value& result, const std::function<Interval(const Value&)>& range_of) {
  const Node& node = *result.producer();
  if (Has(node, Trait::kOpaque)) return {};
  if (Has(node, Trait::kReshapes)) return range_of(*node.input(0));
  const auto* rule = Def(node).Find<RangeRule>();
  return rule ? rule->range({node, result.index(), range_of}) : Interval{};
}

// The range of `root`, by the rules, from the nearest values upstream that `given` answers for.
Interval Propagate(const Value& root, Known& known,
                   const std::function<std::optional<Interval>(const Value&)>& given) {
  const auto of = [&](const Value& value) {
    return value.constant() && !known.contains(&value)
               ? known[&value] = Interval::Of(*value.constant())
               : known.lookup(&value);
  };
  std::vector<const Value*> stack = {&root};
  while (!stack.empty()) {
    const Value& value = *stack.back();
    const size_t depth = stack.size();
    if (!value.constant() && !known.contains(&value)) {
      if (const std::optional<Interval> range = given(value)) {
        known[&value] = *range;
      } else if (!value.producer()) {
        known[&value] = OfType(value.type());
      } else {
        for (const Value* source : RangeSources(value)) {
          if (source && !source->constant() && !known.contains(source)) stack.push_back(source);
        }
        if (stack.size() > depth) continue;
        const Interval derived = Stored(RangeByRule(value, of), value.type());
        known[&value] = derived;
      }
    }
    stack.pop_back();
  }
  return of(root);
}

// Each end moves outwards by the margin, and keeps its sign.
Interval WithMargin(const Interval& range) {
  return range * Interval{1 / kCalibrationMargin, kCalibrationMargin};
}

}  // namespace

struct Ranges::State {
  const Model& model;
  std::shared_ptr<Calibration> calibration;
  ModelRunner runner;
  std::shared_ptr<const Observations> observations = nullptr;
  Known proved = Known();
  Known observed = Known();
};

Ranges::Ranges(const Model& model, std::shared_ptr<Calibration> calibration, ModelRunner runner)
    : state_(new State{model, std::move(calibration), std::move(runner)}) {}

Ranges::~Ranges() = default;

bool Ranges::IsCalibrated() const { return state_->calibration != nullptr; }

Interval Ranges::Proved(const Value& value) const {
  return Propagate(value, state_->proved, [](const Value&) { return std::nullopt; });
}

const Observation* Ranges::Seen(const Value& value) const {
  State& state = *state_;
  if (!state.calibration) return nullptr;
  if (!state.observations)
    state.observations = state.calibration->Observe(state.model, state.runner);
  return state.observations->Find(value);
}

std::optional<Interval> Ranges::Observed(const Value& value) const {
  if (!IsCalibrated()) return std::nullopt;
  if (const Observation* seen = Seen(value)) return seen->extent;
  return Propagate(value, state_->observed, [&](const Value& upstream) {
    const Observation* seen = Seen(upstream);
    return seen ? std::optional(seen->extent) : std::nullopt;
  });
}

Interval Ranges::Expected(const Value& value) const {
  const std::optional<Interval> observed = value.constant() ? std::nullopt : Observed(value);
  return observed ? Clamp(WithMargin(*observed), Proved(value)) : Proved(value);
}

Grounds Ranges::Within(const Value& value, const Interval& limit) const {
  const Interval rounded =
      Hull(limit, {static_cast<float>(limit.low), static_cast<float>(limit.high)});
  if (rounded.Contains(Proved(value))) return Grounds::kProved;
  return rounded.Contains(Expected(value)) ? Grounds::kObserved : Grounds::kNone;
}

void Ranges::Inherit(const Value& replacement, const Value& original) {
  State& state = *state_;
  if (!state.observations || replacement.constant()) return;
  if (const Observation* seen = state.observations->Find(original)) {
    state.observed[&replacement] = seen->extent;
  } else if (state.observed.contains(&original)) {
    const Interval derived = state.observed[&original];
    state.observed[&replacement] = derived;
  }
}

std::function<Interval(const Value&)> RangesGiven(
    std::function<std::optional<Interval>(const Value&)> premise) {
  return [premise = std::move(premise), known = std::make_shared<Known>()](const Value& value) {
    return Propagate(value, *known, premise);
  };
}

}  // namespace tenon
