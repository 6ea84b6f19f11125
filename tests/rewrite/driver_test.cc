#include "rewrite/driver.h"

#include "ir/walk.h"
#include "ops/verifier.h"
#include "rewrite/conditions.h"
#include "rewrite/rehearsal.h"
#include "support/make_error.h"
#include "tests/harness/harness.h"

namespace tenon::testing {
namespace {

// x / (1 + |x|).
Rule Softsign() {
  Rule rule("softsign", Numerics::kExact);
  const Var x = rule.Value("x"), one = rule.Value("one");
  rule.Root("Div", {x, rule.Node("Add", {rule.Node("Abs", {x}), one})});
  rule.Require("adds_one", IsSplatOf(one, 1));
  rule.Replace([=](const Match& m, Rewriter& rw) { return rw.Emit("Softsign", {m[x]}); });
  return rule;
}

// The operators that are left, then the misses.
std::string Apply(const Rules& rules, const std::string& body,
                  const std::string& outputs = "float[2] y") {
  const auto model = Parse(Format(
      "g (float[2] x, float[2] z, bool c) => ({}) {{ one = Constant<value_float = 1.0>() {} }}",
      outputs, body));
  Rewriter rewriter(*model);
  std::string misses;
  Facts facts(rewriter.model());
  ApplyRules(rules, rewriter, {}, *Reference(), facts,
             [&](const Node& node, const std::string& condition, const std::string& detail) {
               misses += Format("| {} {}: {}", node.source_name(), condition, detail);
             });
  rewriter.Finish();
  Verify(*model);
  std::string ops;
  for (const Node* node : AllNodes(model->graph())) ops += node->op().id + " ";
  return ops + misses;
}

TEST_CASE("commutative operands match in either order") {
  CHECK(Apply({Softsign()}, "a = Abs(x)  d = Add(a, one)  y = Div(x, d)") == "Softsign ");
  CHECK(Apply({Softsign()}, "a = Abs(x)  d = Add(one, a)  y = Div(x, d)") == "Softsign ");
}

TEST_CASE("a Var used twice binds one value, and another shape is no near miss") {
  CHECK(Apply({Softsign()}, "a = Abs(z)  d = Add(a, one)  y = Div(x, d)") == "Abs Add Div ");
}

TEST_CASE("the first condition that fails is the remark") {
  CHECK(Apply({Softsign()}, "a = Abs(x)  d = Add(a, z)  y = Div(x, d)") ==
        "Abs Add Div | y adds_one: one is graph input 'z'");
  CHECK(Softsign().ConditionNames() == std::vector<std::string>{"adds_one", "no_outside_use"});
}

TEST_CASE("an inner value that escapes refuses the match") {
  CHECK(
      Apply({Softsign()}, "a = Abs(x)  d = Add(a, one)  y = Div(x, d)", "float[2] y, float[2] a") ==
      "Abs Add Div | y no_outside_use: 'a' is also a graph output");
  CHECK(Apply({Softsign()}, R"(a = Abs(x)  d = Add(a, one)  s = Div(x, d)
      y = If(c) <then_branch = t () => (float[2] p) { p = Neg(d) }, else_branch = e () => (float[2] q) { q = Neg(s) }>)") ==
        "Abs Add Div Neg Neg If | s no_outside_use: 'd' is also read by Neg 'p'");
}

TEST_CASE("a list stands for a run of operands") {
  Rule rule("sum_of_negations", Numerics::kExact);
  const ListVar xs = rule.List("xs");
  rule.Root("Sum", {rule.Each("negations", "Neg", {xs})});
  rule.Replace([=](const Match& m, Rewriter& rw) {
    return rw.Emit("Neg", {rw.Emit("Sum", Values(m[xs].begin(), m[xs].end()))});
  });
  CHECK(Apply({rule}, "a = Neg(x)  b = Neg(z)  y = Sum(a, b, a)") == "Sum Neg ");
  CHECK(Apply({rule}, "a = Neg(x)  y = Sum(a, z)") == "Neg Sum ");
  CHECK_THROWS_AS(rule.Node("Sum", {xs, rule.Rest()}), Error);
}

TEST_CASE("a search that would take too long is reported") {
  Rule rule("never", Numerics::kExact);
  rule.Root("Sum", {rule.List("a"), rule.Node("Neg", {rule.Rest()}), rule.List("b"), rule.List("c"),
                    rule.List("d")});
  std::string operands = "x";
  for (int i = 0; i < 300; ++i) operands += ", x";
  CHECK(Apply({rule}, Format("y = Sum({})", operands)).starts_with("Sum | y search_limit:"));
}

TEST_CASE("a chain names the one step that is in its way") {
  Rule rule("abs_of_magnitude", Numerics::kExact);
  const ChainVar kept = rule.Shared(
      rule.Chain("kept", rule.Shared(rule.Node("Abs", {rule.Rest()})), {{"Sqrt", "Floor"}}));
  rule.Root("Abs", {kept});
  rule.Replace([=](const Match& m, Rewriter&) { return m[kept]; });
  CHECK(rule.ConditionNames() == std::vector<std::string>{"kept_steps"});
  CHECK(Apply({rule}, "a = Abs(x)  b = Sqrt(a)  d = Floor(b)  y = Abs(d)") == "Abs Sqrt Floor ");
  CHECK(Apply({rule}, "a = Abs(x)  b = Log(a)  d = Floor(b)  y = Abs(d)") ==
        "Abs Log Floor Abs | y kept_steps: step 1 of 2, Log 'b', is not one of Sqrt, Floor");
  CHECK(Apply({rule}, "a = Abs(x)  b = Log(a)  d = Sin(b)  y = Abs(d)") == "Abs Log Sin Abs ");
}

TEST_CASE("a second result's readers move behind its replacement") {
  Rule rule("both_differences", Numerics::kExact);
  const Var a = rule.Value("a"), b = rule.Value("b");
  rule.Root("Sub", {a, b});
  rule.Result(rule.Node("Sub", {b, a}));
  rule.Replace([=](const Match& m, Rewriter& rw) {
    Value* difference = rw.Emit("Sub", {m[a], m[b]});
    return Values{difference, rw.Emit("Neg", {difference})};
  });
  CHECK(rule.ConditionNames() == std::vector<std::string>{"no_outside_use", "no_cycle"});
  CHECK(Apply({rule}, "p = Sub(x, z)  e = Exp(p)  q = Sub(z, x)  y = Mul(e, q)") ==
        "Sub Neg Exp Mul ");
  CHECK(Apply({rule}, "y = Sub(x, x)") == "Sub ");
}

TEST_CASE("rules fire inside nested graphs, but not across their borders") {
  CHECK(Apply({Softsign()}, R"(o = Abs(x)  y = If(c) <
      then_branch = t () => (float[2] p) { a = Abs(x)  d = Add(a, one)  p = Div(x, d) },
      else_branch = e () => (float[2] q) { f = Add(o, one)  q = Div(x, f) }>)") ==
        "Abs Softsign Add Div If ");
}

TEST_CASE("the search backtracks through alternatives until the conditions hold") {
  Rule rule("drop", Numerics::kExact);
  const Var x = rule.Value("x");
  const NodeVar negated = rule.Shared(rule.Node("Neg", {x}));
  rule.Root("Abs", {rule.AnyOf({x, negated})});
  rule.Where([=](const Match& m) { return m.Has(negated); });
  rule.Replace([=](const Match& m, Rewriter& rw) { return rw.Emit("Abs", {m[x]}); });
  CHECK(Apply({rule}, "a = Neg(x)  b = Neg(a)  y = Abs(b)", "float[2] y, float[2] a") ==
        "Neg Abs ");
}

TEST_CASE("a derived value is worked out once for conditions and replacement") {
  int calls = 0;
  Rule rule("once", Numerics::kExact);
  const Var x = rule.Value("x");
  rule.Root("Identity", {x});
  const auto same = rule.Derive([&, x](const Match& m) { return ++calls, m[x]; });
  rule.Require("bound", [=](const Match& m) { return m[same] != nullptr; });
  rule.Replace([=](const Match& m, Rewriter&) { return m[same]; });
  CHECK(Apply({rule}, "a = Identity(x)  y = Neg(a)") == "Neg ");
  CHECK(calls == 1);
}

TEST_CASE("a rehearsal refuses by name, and leaves nothing in the model") {
  const auto apply = [](const char* refused) {
    Rule rule = Softsign();
    rule.Rehearse({"fits", "builds"}, [=](const Match& m, Rehearsal& scratch) {
      scratch.builder().Emit("Softsign", {scratch.StandIn(*m.root().input(0), "x")});
      if (refused) throw Refusal{refused, "no room"};
    });
    return Apply({rule}, "a = Abs(x)  d = Add(a, one)  y = Div(x, d)");
  };
  CHECK(apply(nullptr) == "Softsign ");
  CHECK(apply("fits") == "Abs Add Div | y fits: no room");
  CHECK(apply("unlisted") == "Abs Add Div | y builds: no room");
}

TEST_CASE("a rule that never settles is stopped and named") {
  Rule rule("again", Numerics::kExact);
  const Var x = rule.Value("x");
  rule.Root("Neg", {x});
  rule.Replace([=](const Match& m, Rewriter& rw) { return rw.Emit("Neg", {m[x]}); });
  CHECK_ERROR(Apply({rule}, "y = Neg(x)"),
              "(ExecutionTimeout) rule 'again' at Neg 'y': it never settles");
}

}  // namespace
}  // namespace tenon::testing
