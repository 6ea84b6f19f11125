// Two steps of arithmetic that one can do:
//   (x + a) + b = x + (a + b)     x + (-y) = x - y          Where(!c, a, b) = Where(c, b, a)
//   (x * a) / b = x * (a / b)     x * (1 / y) = x / y       x + Expand(y) = x + y
#include "ops/infer.h"
#include "passes/cleanup/merge_constants.h"
#include "passes/cleanup/passes.h"
#include "passes/cleanup/queries.h"
#include "support/make_error.h"

namespace tenon {
namespace cleanup {
namespace {

// A larger constant is not copied for one of its readers.
constexpr size_t kMaxCopiedBytes = 4096;

// Two steps, each with one constant.
struct Steps {
  Var x, a, b, first;
};

// `ops` take the constant second, and `reversed`, if there is one, takes it first.
Steps MatchSteps(Rule& rule, const OpNames& ops, const char* reversed) {
  const auto step = [&](Var operand, Var constant) -> Var {
    const Var usual = rule.Node(ops, {operand, constant});
    return reversed ? rule.AnyOf({usual, rule.Node(reversed, {constant, operand})}) : usual;
  };
  const Var x = rule.Value("x"), a = rule.Value("a"), b = rule.Value("b");
  const Var first = step(x, a);
  rule.Root(step(first, b));
  rule.Where([=](const Match& m) {
    return !m[x]->constant() && m[a]->constant() && m[b]->constant() &&
           IsComputable(m[a]->dtype()) && m[a]->dtype() == m[b]->dtype();
  });
  rule.Require("constants_do_not_grow", [=](const Match& m) -> Verdict {
    for (const Var constant : {a, b}) {
      if (m[constant]->use_count() > 1 && m.Constant(constant).byte_size() > kMaxCopiedBytes)
        return Verdict::No(Format("{} has other readers", Describe(*m[constant])));
    }
    if (CanMerge(m.Constant(a), m.Constant(b))) return true;
    return Verdict::No(
        Format("they are {} and {}", ToString(m[a]->type()), ToString(m[b]->type())));
  });
  return {x, a, b, first};
}

// The sign with which `operand` enters an Add or a Sub.
int SignIn(const Node& node, const Value* operand) {
  return node.Is("Sub") && node.input(1) == operand ? -1 : 1;
}

Rule ConstantTerms() {
  Rule rule("constant_terms", Numerics::kReassociates);
  const Steps s = MatchSteps(rule, {"Add", "Sub"}, "Sub");
  const auto sign_of = [=](const Match& m, Var inner) {
    return SignIn(m.node(s.first), m[inner]) * SignIn(m.root(), m[s.first]);
  };
  const auto sum = rule.Derive([=](const Match& m) {
    return MergeTerms(m.Constant(s.a), sign_of(m, s.a), m.Constant(s.b), SignIn(m.root(), m[s.b]));
  });
  rule.Require("same_results", [=](const Match& m) { return m[sum].faithful; });
  rule.Replace([=](const Match& m, Rewriter& rw) {
    Value* constant = rw.Constant(m[sum].tensor, m[s.a]->name());
    return sign_of(m, s.x) > 0 ? rw.Emit("Add", {m[s.x], constant})
                               : rw.Emit("Sub", {constant, m[s.x]});
  });
  return rule;
}

Rule ConstantFactors() {
  Rule rule("constant_factors", Numerics::kReassociates);
  const Steps s = MatchSteps(rule, {"Mul", "Div"}, nullptr);
  const auto divisions = [=](const Match& m) {
    return int{m.node(s.first).Is("Div")} + int{m.root().Is("Div")};
  };
  rule.Where([=](const Match& m) { return IsFloat(m[s.a]->dtype()) || divisions(m) == 0; });
  const auto product = rule.Derive([=](const Match& m) {
    return MergeFactors(m.Constant(s.a), m.node(s.first).Is("Div"), m.Constant(s.b),
                        m.root().Is("Div"));
  });
  rule.Require("same_results", [=](const Match& m) { return m[product].faithful; });
  rule.Replace([=](const Match& m, Rewriter& rw) {
    return rw.Emit(divisions(m) == 2 ? "Div" : "Mul",
                   {m[s.x], rw.Constant(m[product].tensor, m[s.a]->name())});
  });
  return rule;
}

Rule NegatedTerm() {
  Rule rule("negated_term", Numerics::kExact);
  const Var x = rule.Value("x"), y = rule.Value("y");
  const NodeVar negated = rule.Node("Neg", {y});
  rule.Root({"Add", "Sub"}, {x, negated});
  rule.Replace([=](const Match& m, Rewriter& rw) {
    return rw.Emit(m.root().Is("Add") ? "Sub" : "Add", {m[x], m[y]});
  });
  return rule;
}

Rule NegatedFactor() {
  Rule rule("negated_factor", Numerics::kExact);
  const Var x = rule.Value("x"), c = rule.Value("c");
  rule.Root({"Mul", "Div"}, {rule.Node("Neg", {x}), c});
  rule.Where([=](const Match& m) {
    return m[c]->constant() && IsFloat(m[c]->dtype()) &&
           m.Constant(c).byte_size() <= kMaxCopiedBytes;
  });
  rule.Replace([=](const Match& m, Rewriter& rw) {
    std::vector<double> values = m.Doubles(c);
    for (double& value : values) value = -value;
    const Tensor negated = Tensor::FromDoubles(m[c]->dtype(), m.Constant(c).shape(), values);
    return rw.Clone(m.root(), {m[x], rw.Constant(negated, m[c]->name())}).output();
  });
  return rule;
}

Rule ReciprocalFactor() {
  Rule rule("reciprocal_factor", Numerics::kReassociates);
  const Var x = rule.Value("x"), y = rule.Value("y"), one = rule.Value("one");
  const Var inverse = rule.AnyOf({rule.Node("Reciprocal", {y}), rule.Node("Div", {one, y})});
  rule.Root("Mul", {x, inverse});
  rule.Where([=](const Match& m) {
    return IsFloat(m[y]->dtype()) &&
           (!m.Has(one) || (WholeFill(m[one]) == 1 && KeepsShapeOf(m.node(inverse), *m[y])));
  });
  rule.Replace([=](const Match& m, Rewriter& rw) { return rw.Emit("Div", {m[x], m[y]}); });
  return rule;
}

Rule NegatedChoice() {
  Rule rule("negated_choice", Numerics::kExact);
  const Var condition = rule.Value("condition"), a = rule.Value("a"), b = rule.Value("b");
  rule.Root("Where", {rule.Shared(rule.Node("Not", {condition})), a, b});
  rule.Replace(
      [=](const Match& m, Rewriter& rw) { return rw.Emit("Where", {m[condition], m[b], m[a]}); });
  return rule;
}

bool GivesSameShape(const Node& node, const Values& inputs) {
  std::vector<Operand> operands;
  for (const Value* input : inputs) operands.push_back({&input->type(), input->constant()});
  try {
    return SameShape(InferResults(node, operands)[0], node.output()->type());
  } catch (const Error&) {
    return false;
  }
}

// The root's operands, bypassing each Expand that the others make up for.
Values UnexpandedOperands(const Match& m) {
  Values operands = m.root().inputs();
  for (Value*& operand : operands) {
    const Node* expand = operand->ProducedBy("Expand");
    if (!expand) continue;
    operand = expand->input(0);
    if (!GivesSameShape(m.root(), operands)) operand = expand->output();
  }
  return operands;
}

Rule NeedlessExpand() {
  Rule rule("needless_expand", Numerics::kExact);
  rule.Root({"Add", "And", "Div", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual",
             "Mod", "Mul", "Or", "Pow", "Sub", "Where", "Xor"},
            {rule.Rest()});
  const Derived<Values> operands = rule.Derive(UnexpandedOperands);
  rule.Where([=](const Match& m) { return m[operands] != m.root().inputs(); });
  rule.Replace(
      [=](const Match& m, Rewriter& rw) { return rw.Clone(m.root(), m[operands]).output(); });
  return rule;
}

}  // namespace
}  // namespace cleanup

PassDef ArithmeticChainPass() {
  return PassDef("arithmetic_chain_pass",
                 "Merges consecutive steps by constants, and absorbs Neg, Reciprocal, Not and "
                 "Expand into the node that reads them.")
      .Example("Add(Div(Mul(x, 6), 2), Neg(y))", "Sub(Mul(x, 3), y)")
      .Applies({cleanup::ConstantTerms(), cleanup::ConstantFactors(), cleanup::NegatedTerm(),
                cleanup::NegatedFactor(), cleanup::ReciprocalFactor(), cleanup::NegatedChoice(),
                cleanup::NeedlessExpand()});
}

}  // namespace tenon
