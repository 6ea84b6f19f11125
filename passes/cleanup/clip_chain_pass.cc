// Clip, Relu, and Max or Min with a constant, are each f(x) = min(max(x, low), high). So is
// g(f(x)), whose bounds are those of f passed through g. They need not be the ranges' intersection,
// which may be empty.
#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "passes/cleanup/passes.h"
#include "passes/cleanup/queries.h"
#include "rewrite/conditions.h"
#include "support/make_error.h"

namespace tenon {
namespace cleanup {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Bounds {
  double Apply(double x) const { return std::min(std::max(x, low), high); }

  double low = -kInfinity;
  double high = kInfinity;
};

// A constant's one number, if a double holds it exactly.
std::optional<double> Bound(const Value* value, double otherwise) {
  if (!value) return otherwise;
  const std::optional<double> number = SplatValue(value);
  if (!number || std::isnan(*number)) return std::nullopt;
  return IsFloat(value->dtype()) || std::abs(*number) < 0x1p53 ? number : std::nullopt;
}

// The bounds that a Clip has if it leaves them out.
Bounds DefaultBounds(DType dtype) {
  return IsFloat(dtype) ? Bounds{Lowest(dtype), Highest(dtype)} : Bounds{};
}

std::optional<Bounds> BoundsOf(const Node& node, const Value& x) {
  if (node.Is("Relu")) return Bounds{.low = 0};
  const Value *low = node.input(1), *high = node.input(2);
  if (!node.Is("Clip")) {
    if (!KeepsShapeOf(node, x)) return std::nullopt;
    const Value* other = node.input(node.input(0) == &x ? 1 : 0);
    low = node.Is("Max") ? other : nullptr;
    high = node.Is("Min") ? other : nullptr;
  }
  const Bounds absent = node.Is("Clip") ? DefaultBounds(x.dtype()) : Bounds{};
  const std::optional<double> from = Bound(low, absent.low), to = Bound(high, absent.high);
  return from && to ? std::optional(Bounds{*from, *to}) : std::nullopt;
}

Var Clamp(Rule& rule, Var x) {
  return rule.AnyOf({rule.Node({"Relu", "Clip"}, {x, rule.Rest()}),
                     rule.Node({"Max", "Min"}, {x, rule.Value("bound")})});
}

// One of the two nodes' own operators if it can do the job, since that surely has a kernel.
std::string_view OperatorFor(const Bounds& bounds, const Node& a, const Node& b) {
  const auto either = [&](const char* op) { return a.Is(op) || b.Is(op); };
  if (bounds.high == kInfinity && bounds.low == 0 && either("Relu")) return "Relu";
  if (either("Clip")) return "Clip";
  if (bounds.high == kInfinity && either("Max")) return "Max";
  return bounds.low == -kInfinity && either("Min") ? "Min" : "Clip";
}

Rule ClampOfClamp() {
  Rule rule("clamp_of_clamp", Numerics::kExact);
  const Var x = rule.Value("x");
  const Var first = Clamp(rule, x);
  rule.Root(Clamp(rule, first));
  const auto merged = rule.Derive([=](const Match& m) -> std::optional<Bounds> {
    const std::optional<Bounds> f = BoundsOf(m.node(first), *m[x]);
    const std::optional<Bounds> g = BoundsOf(m.root(), *m[first]);
    if (!f || !g) return std::nullopt;
    return Bounds{g->Apply(f->Apply(-kInfinity)), g->Apply(f->Apply(kInfinity))};
  });
  const auto op = [=](const Match& m) { return OperatorFor(*m[merged], m.node(first), m.root()); };

  rule.Where([=](const Match& m) { return IsComputable(m[x]->dtype()); });
  rule.Require("constant_bounds", [=](const Match& m) -> Verdict {
    if (m[merged]) return true;
    return Verdict::No("a bound is not one constant number, or it enlarges the shape");
  });
  rule.Require("target_has_operator", [=](const Match& m) -> Verdict {
    // onnxruntime clips float64 only in the opsets that also clip integers.
    if (op(m) == "Clip" && m[x]->dtype() == DType::kFloat64 && !m.CanWrite("Clip", DType::kInt32))
      return Verdict::No("runtimes have no Clip for float64 in this opset");
    return m.CanWrite(op(m), m[x]->dtype());
  });
  rule.Replace([=](const Match& m, Rewriter& rw) {
    const auto [low, high] = *m[merged];
    const auto scalar = [&](double bound) { return rw.Scalar(m[x]->dtype(), bound); };
    if (op(m) == "Relu") return rw.Emit("Relu", {m[x]});
    if (op(m) != "Clip") return rw.Emit(op(m), {m[x], scalar(op(m) == "Max" ? low : high)});
    const Bounds absent = DefaultBounds(m[x]->dtype());
    return rw.Emit("Clip", {m[x], low == absent.low ? nullptr : scalar(low),
                            high == absent.high ? nullptr : scalar(high)});
  });
  return rule;
}

}  // namespace
}  // namespace cleanup

PassDef ClipChainPass() {
  return PassDef("clip_chain_pass",
                 "Merges a run of Clip, Relu, and Max or Min with a constant, into one node.")
      .Example("Min(Relu(x), 6)", "Clip(x, 0, 6)")
      .Applies({cleanup::ClampOfClamp()});
}

}  // namespace tenon
