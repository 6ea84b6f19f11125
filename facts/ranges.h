// The interval in which a value's elements lie: proved from weights and operators, or observed on
// calibration data.
//
// A proof is of exact arithmetic, so rounding may pass an end by a few units in the last place, and
// it says nothing of a run that makes a NaN.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "facts/calibration.h"
#include "facts/facts.h"

namespace tenon {

// Other inputs than the calibration's will come, so an observed end may be off by this factor.
inline constexpr double kCalibrationMargin = 1.25;

// Why a value is taken to stay within a limit.
enum class Grounds : std::uint8_t {
  kNone,      // It may not.
  kObserved,  // On the calibration data it does, with the margin. Whoever relies on it says so.
  kProved,    // It does for every input.
};

// Answers are worked out on demand and kept, so that all of them together take linear time. The
// model is run at most once, at the first question that no proof answers.
//
// Ask between rewrites, not inside one.
class Ranges {
 public:
  static constexpr bool kOutlastsRewrites = true;

  explicit Ranges(Facts& facts) : Ranges(facts.model(), facts.calibration(), facts.runner()) {}
  // Without `calibration` nothing is observed.
  explicit Ranges(const Model& model, std::shared_ptr<Calibration> calibration = nullptr,
                  ModelRunner runner = {});
  Ranges(const Ranges&) = delete;
  Ranges& operator=(const Ranges&) = delete;
  ~Ranges();

  bool IsCalibrated() const;
  Interval Proved(const Value& value) const;
  // Empty without calibration data. For a value that no run showed, such as a new one, it follows
  // from what was observed of the operands.
  std::optional<Interval> Observed(const Value& value) const;
  // What the calibration runs showed of this very value; null if they did not.
  const Observation* Seen(const Value& value) const;
  // What to plan for: the observed range with its margin, within the proved one.
  Interval Expected(const Value& value) const;
  // The ends of `limit` are first rounded to float32, as a model's own constants are.
  Grounds Within(const Value& value, const Interval& limit) const;

  // Gives `replacement` what was observed of `original`. Allowed inside a rewrite.
  void Inherit(const Value& replacement, const Value& original);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Gives a function that proves a value's range on the premise that each value for which `premise`
// has an answer lies there. It keeps its answers, so the graph must not change while it is in use.
std::function<Interval(const Value&)> RangesGiven(
    std::function<std::optional<Interval>(const Value&)> premise);

}  // namespace tenon
