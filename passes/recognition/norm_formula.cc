#include "passes/recognition/norm_formula.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "ops/math/reduce_ops.h"
#include "support/make_error.h"

namespace tenon::recognition {
namespace {

using Reductions = std::vector<NormFormula::Reduction>;

// The first axis that `reduce` reduces, if it reduces that one and all after it; else -1.
int64_t SuffixStart(const Node& reduce, int64_t rank) {
  const Value* axes = reduce.input(1);
  if (rank < 1 || reduce.input(0)->rank() != rank || (axes && !axes->constant())) return -1;
  const std::vector<bool> reduced =
      math::ReducedAxes(reduce, axes ? axes->constant()->ToInts() : Ints(), rank);
  if (!reduced.back() || !std::is_sorted(reduced.begin(), reduced.end())) return -1;
  return std::count(reduced.begin(), reduced.end(), false);
}

// The axes that are normalised.
struct Suffix {
  Verdict found = true;
  int64_t start = -1;
  std::optional<Ints> sizes = {};
};

Suffix FindSuffix(const Match& m, const Value& x, const Reductions& reductions) {
  Suffix suffix;
  for (const auto& reduction : reductions) {
    if (!m.Has(reduction.node)) continue;
    const int64_t start = SuffixStart(m.node(reduction.node), x.rank());
    if (start < 0 || (suffix.start >= 0 && start != suffix.start)) {
      return {Verdict::No(Format("{} does not reduce exactly the {} axes of a {}",
                                 Describe(m.node(reduction.node)), start < 0 ? "last" : "same",
                                 ToString(x.type())))};
    }
    suffix.start = start;
  }
  suffix.sizes = ToNumbers(Dims(x.type().shape->begin() + suffix.start, x.type().shape->end()));
  return suffix;
}

Verdict AreMeans(const Match& m, const Reductions& reductions, int64_t count) {
  for (const auto& [node, factor, divisor] : reductions) {
    if (!m.Has(node)) continue;
    const double terms = m.node(node).Is("ReduceSum") ? static_cast<double>(count) : 1;
    const double ratio =
        terms * SplatValue(m[factor]).value_or(1) / SplatValue(m[divisor]).value_or(1);
    if (std::abs(ratio - 1) <= Epsilon(m[node]->dtype())) continue;
    return Verdict::No(Format("{} is made {:.6g} times the mean", Describe(m.node(node)), ratio));
  }
  return true;
}

// Whether `statistic` has one number per row of `x`, placed so that broadcasting finds it.
Verdict LinesUp(const Value& statistic, const Value& x, int64_t start) {
  Type expected = x.type();
  std::fill(expected.shape->begin() + start, expected.shape->end(), Dim(1));
  if (SameShape(statistic.type(), expected)) return true;
  // A reshape to [n, 1, ...] keeps the count, whatever name its target has for n.
  const Node& maker = *statistic.producer();
  if (start == 1 && statistic.rank() == x.rank() && Has(maker, Trait::kReshapes) &&
      maker.input(0)->type().ElementCount() == x.dim(0)) {
    expected.shape->front() = statistic.dim(0);
    if (SameShape(statistic.type(), expected)) return true;
  }
  return Verdict::No(Format("'{}' is {}, not {}", statistic.name(), ToString(statistic.type()),
                            ToString(*expected.shape)));
}

}  // namespace

NormFormula::NormFormula(std::string name, std::string op)
    : Formula(std::move(name)),
      op_(std::move(op)),
      x_(Value("x")),
      gain_(Value("the scale")),
      offset_(Value("the bias")),
      epsilon_(Parameter("epsilon")) {}

Var NormFormula::Mean(Var v) {
  const NodeVar reduce = Node({"ReduceMean", "ReduceSum"}, {v, OptionalValue("axes")});
  const Var factor = Parameter("the mean's factor"), divisor = Parameter("the mean's divisor");
  reductions_.push_back({reduce, factor, divisor});
  return AnyOf({reduce, Node("Mul", {reduce, factor}), Node("Div", {reduce, divisor})});
}

Var NormFormula::LinedUp(Var statistic) {
  reshapes_.push_back(Node(Trait::kReshapes, {statistic, Rest()}));
  statistics_.push_back(AnyOf({statistic, reshapes_.back()}));
  return statistics_.back();
}

NormFormula::Deviation NormFormula::DeviationOf(Var variance) {
  const Var padded = Node("Add", {LinedUp(variance), epsilon_});
  const Var root = AnyOf({Node("Sqrt", {padded}), Power(padded, 0.5)});
  return {root, AnyOf({Reciprocal(root), Power(padded, -0.5)})};
}

Var NormFormula::Rescaled(Var v, const Deviation& deviation) {
  const Var numerator = AnyOf({v, Node("Mul", {v, gain_})});
  const Var factor =
      AnyOf({Node("Mul", {deviation.inverse, gain_}), Node("Div", {gain_, deviation.root})});
  return AnyOf({Node("Div", {numerator, deviation.root}),
                Node("Mul", {deviation.inverse, numerator}), Node("Mul", {factor, v})});
}

Rule NormFormula::Finish() {
  const auto suffix = Derive([x = x_, reductions = reductions_](const Match& m) {
    return FindSuffix(m, *m[x], reductions);
  });

  RequireNumbers(x_);
  Require("trailing_axes", [=](const Match& m) { return m[suffix].found; });
  Require("known_sizes", [=, x = x_](const Match& m) -> Verdict {
    // The scale of ones is made as large as a row.
    constexpr int64_t kLongestRow = int64_t{1} << 22;
    const std::optional<Ints>& sizes = m[suffix].sizes;
    const Dim count = sizes ? tenon::Product(ToDims(*sizes)) : Dim();
    if (ProvablyLess(0, count) && ProvablyLessEqual(count, kLongestRow)) return true;
    return Verdict::No(Format("a scale cannot be made for a {}", ToString(m[x]->type())));
  });
  Require("plain_means", [=, reductions = reductions_](const Match& m) {
    return AreMeans(m, reductions, ElementCount(*m[suffix].sizes));
  });
  Require("statistics_line_up",
          [=, x = x_, reductions = reductions_, statistics = statistics_,
           reshapes = reshapes_](const Match& m) -> Verdict {
            const auto drops_axes = [&](const Reduction& reduction) {
              return m.Has(reduction.node) && m.node(reduction.node).Int("keepdims") == 0;
            };
            const auto bound = [&](Var var) { return m.Has(var); };
            if (std::none_of(reductions.begin(), reductions.end(), drops_axes) &&
                std::none_of(reshapes.begin(), reshapes.end(), bound)) {
              return true;
            }
            for (const Var statistic : statistics) {
              if (!bound(statistic)) continue;
              if (Verdict verdict = LinesUp(*m[statistic], *m[x], m[suffix].start); !verdict)
                return verdict;
            }
            return true;
          });
  RequireOperator(*this, op_, x_);

  Replace([=, op = op_, x = x_, gain = gain_, offset = offset_, epsilon = epsilon_](const Match& m,
                                                                                    Rewriter& rw) {
    auto* ones = rw.Constant(Tensor::Full(m[x]->dtype(), *m[suffix].sizes, 1), "scale");
    auto* y =
        rw.Emit(op, {m[x], ones},
                {{"axis", m[suffix].start - m[x]->rank()}, {"epsilon", *SplatValue(m[epsilon])}});
    if (m.Has(gain)) y = rw.Emit("Mul", {y, m[gain]});
    return m.Has(offset) ? rw.Emit("Add", {y, m[offset]}) : y;
  });
  return *this;
}

}  // namespace tenon::recognition
