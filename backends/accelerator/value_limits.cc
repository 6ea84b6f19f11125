#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "backends/accelerator/limits.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon::accelerator {
namespace {

// A bound of 0.2 admits the `dtype` number that stands for 0.2.
Bounds WidenedFor(DType dtype, Bounds bounds) {
  if (!IsFloat(dtype)) return bounds;
  bounds.low = std::min(bounds.low, Tensor::Scalar(dtype, bounds.low).DoubleAt(0));
  if (!bounds.excludes_high)
    bounds.high = std::max(bounds.high, Tensor::Scalar(dtype, bounds.high).DoubleAt(0));
  return bounds;
}

bool Holds(const Bounds& bounds, const Interval& extent) {
  return bounds.Holds({extent.low, extent.high});
}

// The end of `extent` that lies outside.
double Outlier(const Bounds& bounds, const Interval& extent) {
  return bounds.Holds(extent.high) ? extent.low : extent.high;
}

class ValueJudge {
 public:
  ValueJudge(const Limit& limit, const Node& node, size_t operand, const Evidence& evidence,
             Judgement& judgement)
      : limit_(limit),
        node_(node),
        value_(*node.input(operand)),
        evidence_(evidence),
        judgement_(judgement),
        contents_(Contents(operand)) {}

  void Range() {
    if (contents_.defined()) {
      const Bounds bounds = WidenedFor(contents_.dtype(), limit_.bounds);
      const Interval extent = Interval::Of(contents_);
      if (contents_.size() == 0 || Holds(bounds, extent)) return;
      return Add(
          true, Format("holds {:g}, outside {}", Outlier(bounds, extent), ToString(limit_.bounds)));
    }
    const Bounds bounds = WidenedFor(value_.dtype(), WidenedFor(DType::kFloat32, limit_.bounds));
    const Interval proved = Proved();
    if (Holds(bounds, proved)) return;
    const std::string rule = "must stay in " + ToString(limit_.bounds);
    if (proved.high < bounds.low || (proved.low > bounds.low && !bounds.Holds(proved.low)))
      return Add(true, Format("{}, and lies in {}", rule, ToString(proved)));
    const std::optional<Interval> observed = Observed();
    if (!observed) return Add(false, rule + ", which is not proved");
    if (!Holds(bounds, *observed)) {
      Add(true,
          Format("{}, and reaches {:g} on the calibration data", rule, Outlier(bounds, *observed)));
    } else if (evidence_.needs_margin && !Holds(bounds, evidence_.ranges->Expected(value_))) {
      Add(false, Format("{}, and comes close to its ends on the calibration data", rule));
    } else {
      judgement_.assumptions.push_back({&value_, limit_.bounds, *observed});
    }
  }

  // Samples that skip 0 say little of the next, so only an interval on one side of it is assumed.
  void Nonzero() {
    if (contents_.defined()) {
      const std::vector<double> elements = contents_.ToDoubles();
      if (std::ranges::find(elements, 0.) != elements.end()) Add(true, "holds 0, and may not");
      return;
    }
    if (!Proved().Contains(0)) return;
    const std::optional<Interval> observed = Observed();
    if (!observed || observed->Contains(0))
      return Add(false, "may not hold 0, which is not proved");
    const double least = IsFloat(value_.dtype()) ? std::numeric_limits<float>::denorm_min() : 1;
    const Bounds side = observed->low > 0 ? Bounds{.low = least} : Bounds{.high = -least};
    judgement_.assumptions.push_back({&value_, side, *observed});
  }

  void DistinctIndices() {
    const bool tuples = node_.Is("ScatterND");
    const Dim rivals = tuples ? FloorDiv(value_.type().ElementCount(), value_.dim(-1))
                              : value_.dim(node_.Int("axis"));
    if (ProvablyLessEqual(rivals, 1)) return;
    const std::string rule = "may repeat no index";
    if (!contents_.defined()) return Add(false, rule + ", which is not proved");
    const Ints indices = contents_.ToInts();
    std::set<Ints> seen;
    const int64_t width = tuples ? std::max<int64_t>(contents_.dim(-1), 1) : 1;
    for (int64_t first = 0; first < contents_.size(); first += width) {
      Ints target = tuples ? Ints(indices.begin() + first, indices.begin() + first + width)
                           : ElementTarget(first, indices[first]);
      for (int64_t axis = 0; axis < std::ssize(target); ++axis) {
        if (target[axis] >= 0) continue;
        const Dim size = DataSize(axis);
        if (!size.IsNumber()) return Add(false, rule + ", which is not proved", size.Symbols());
        target[axis] += size.number();
      }
      if (!seen.insert(target).second)
        return Add(true, Format("{}, and repeats {}", rule, ToString(target)));
    }
  }

  // MaxRoiPool's batch index is the first of a row of five; RoiAlign's is an operand of its own.
  void SortedByBatch() {
    if (ProvablyLessEqual(value_.dim(0), 1) || node_.input(0)->dim(0) == 1) return;
    const std::string rule = "must ascend by batch index";
    if (!contents_.defined()) return Add(false, rule + ", which is not proved");
    const int64_t step = contents_.rank() == 2 ? contents_.dim(1) : 1;
    for (int64_t index = step; index < contents_.size(); index += step) {
      const double before = contents_.DoubleAt(index - step), after = contents_.DoubleAt(index);
      if (after < before)
        return Add(true, Format("{}, and has {:g} after {:g}", rule, after, before));
    }
  }

 private:
  // Undefined if they are not known.
  Tensor Contents(size_t operand) const {
    const Tensor* constant = node_.input(operand)->constant();
    const Tensor contents = evidence_.contents ? evidence_.contents(operand)
                            : constant         ? *constant
                                               : Tensor();
    return IsComputable(contents.dtype()) ? contents : Tensor();
  }

  Interval Proved() const {
    return evidence_.ranges ? evidence_.ranges->Proved(value_) : Interval::Of(value_.dtype());
  }

  std::optional<Interval> Observed() const {
    return evidence_.ranges ? evidence_.ranges->Observed(value_) : std::nullopt;
  }

  Dim DataSize(int64_t axis) const {
    return evidence_.contents ? Dim(evidence_.contents(0).dim(axis)) : node_.input(0)->dim(axis);
  }

  // Where ScatterElements puts the update at a row-major `position`.
  Ints ElementTarget(int64_t position, int64_t index) const {
    Ints target(contents_.rank());
    for (int64_t axis = contents_.rank() - 1; axis >= 0; --axis) {
      target[axis] = position % contents_.dim(axis);
      position /= contents_.dim(axis);
    }
    target[(node_.Int("axis") + contents_.rank()) % contents_.rank()] = index;
    return target;
  }

  void Add(bool certain, const std::string& predicate, std::vector<std::string> symbols = {}) {
    judgement_.breaches.push_back({limit_.aspect,
                                   &limit_,
                                   &value_,
                                   certain,
                                   Format("'{}' {}", value_.name(), predicate),
                                   {},
                                   std::move(symbols)});
  }

  const Limit& limit_;
  const Node& node_;
  const Value& value_;
  const Evidence& evidence_;
  Judgement& judgement_;
  const Tensor contents_;
};

}  // namespace

void JudgeValues(const Limit& limit, const Node& node, const Evidence& evidence,
                 Judgement& judgement) {
  const auto judge = [&](size_t operand, void (ValueJudge::*rule)()) {
    if (node.input(operand)) (ValueJudge(limit, node, operand, evidence, judgement).*rule)();
  };
  switch (limit.aspect) {
    case Aspect::kNonzero:
      return judge(limit.operand.value_or(0), &ValueJudge::Nonzero);
    case Aspect::kDistinctIndices:
      return judge(1, &ValueJudge::DistinctIndices);
    case Aspect::kSortedByBatch:
      return judge(node.Is("RoiAlign") ? 2 : 1, &ValueJudge::SortedByBatch);
    default:
      for (size_t operand = 0; operand < node.inputs().size(); ++operand) {
        if (operand == limit.operand.value_or(operand)) judge(operand, &ValueJudge::Range);
      }
  }
}

}  // namespace tenon::accelerator
