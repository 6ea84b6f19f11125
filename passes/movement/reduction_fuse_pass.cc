// Reductions that exporters spell out:
//   ReduceSum(x) / n = ReduceMean(x), where n elements are summed
//   e / ReduceSum(e) = Softmax(x), where e is Exp(x - ReduceMax(x))
#include <limits>

#include "passes/movement/axis_operators.h"
#include "passes/movement/passes.h"
#include "rewrite/conditions.h"

namespace tenon::movement {
namespace {

Rule ScaledSum() {
  Rule rule("scaled_sum", Numerics::kReassociates);
  const Var x = rule.Value("x"), factor = rule.Value("factor");
  const NodeVar sum = rule.Node("ReduceSum", {x, rule.Rest()});
  rule.Root({"Mul", "Div"}, {sum, factor});
  const auto axes = rule.Derive([=](const Match& m) { return ReducedAxesOf(m.node(sum)); });
  rule.Where([=](const Match& m) {
    if (!IsFloat(m[x]->dtype()) || !m[axes] || m[axes]->empty()) return false;
    Dim count = 1;
    for (const int64_t axis : *m[axes]) count = count * m[x]->dim(axis);
    if (!count.IsNumber() || count == 0) return false;
    const auto n = static_cast<double>(count.number());
    return IsSplatOf(factor, m.root().Is("Div") ? n : 1 / n)(m) &&
           BroadcastsInto(m[factor]->type(), m[sum]->type());
  });
  rule.Replace([=](const Match& m, Rewriter& rw) {
    return rw.Emit("ReduceMean", {m[x], rw.IntList(*m[axes])},
                   {{"keepdims", m.node(sum).Int("keepdims")}});
  });
  return rule;
}

// The one axis that `reduce` reduces and keeps.
std::optional<int64_t> KeptAxis(const Node& reduce) {
  const std::optional<Ints> axes = ReducedAxesOf(reduce);
  if (!axes || axes->size() != 1 || reduce.Int("keepdims") == 0) return std::nullopt;
  return axes->front();
}

Rule SpelledSoftmax() {
  Rule rule("spelled_softmax", Numerics::kReassociates);
  const Var x = rule.Value("x");
  const NodeVar largest = rule.Node("ReduceMax", {x, rule.Rest()});
  // JAX starts the maximum from minus infinity.
  const Var lowest = rule.Value("lowest");
  const Var shift = rule.AnyOf({largest, rule.Node("Max", {largest, lowest})});
  const NodeVar exp = rule.Node("Exp", {rule.Node("Sub", {x, shift})});
  const NodeVar sum = rule.Node("ReduceSum", {exp, rule.Rest()});
  rule.Root("Div", {exp, sum});
  const auto attributes = rule.Derive([=](const Match& m) {
    const int64_t axis = *KeptAxis(m.node(sum));
    return Attributes{{"axis", axis == m[x]->rank() - 1 ? -1 : axis}};
  });
  rule.Where([=](const Match& m) {
    return !m.Has(lowest) || (SplatValue(m[lowest]) == -std::numeric_limits<double>::infinity() &&
                              BroadcastsInto(m[lowest]->type(), m[x]->type()));
  });
  rule.Require("one_axis", [=](const Match& m) {
    const std::optional<int64_t> axis = KeptAxis(m.node(sum));
    return axis && axis == KeptAxis(m.node(largest))
               ? Verdict(true)
               : Verdict::No("the maximum and the sum must both keep one and the same axis");
  });
  rule.Require("target_has_softmax",
               [=](const Match& m) { return m.CanWrite("Softmax", m[x]->dtype(), m[attributes]); });
  rule.Replace(
      [=](const Match& m, Rewriter& rw) { return rw.Emit("Softmax", {m[x]}, m[attributes]); });
  return rule;
}

}  // namespace

PassDef ReductionFusePass() {
  return PassDef("reduction_fuse_pass",
                 "Recognises ReduceMean and Softmax where they are spelled out.")
      .Example("Div(ReduceSum(x, [1]), 512)", "ReduceMean(x, [1])")
      .Applies({ScaledSum(), SpelledSoftmax()});
}

}  // namespace tenon::movement
