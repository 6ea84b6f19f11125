#include "support/make_error.h"
#include "tests/harness/pass_run.h"

namespace tenon::testing {
namespace {

constexpr const char* kPass = "arithmetic_chain_pass";

// Two steps on `x` by the constants `a` and `b`.
PassRun Steps(const std::string& body, const char* a = "0.75", const char* b = "-2.5") {
  return RunPass(kPass, Format(R"(
    g (float[N,2] x) => (float[N,2] y) <float a = {{{}}}, float[2] b = {{{}, 1.5}}> {{ {} }})",
                               a, b, body));
}

TEST_CASE("runs of terms and of factors each become one node") {
  const PassRun run =
      Steps("p = Add(x, a) q = Sub(b, p) r = Neg(q) s = Mul(r, a) y = Div(s, b)", "0.5", "2");
  CHECK(run.GoldenDiff("constants") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("every order of operands keeps its sign") {
  const auto check = [](std::initializer_list<const char*> firsts,
                        std::initializer_list<const char*> seconds) {
    for (const char* first : firsts) {
      for (const char* second : seconds) {
        const std::string body = Format("p = {} y = {}", first, second);
        CAPTURE(body);
        const PassRun run = Steps(body);
        CHECK(run.model().graph().node_count() == 1);
        CHECK(run.Mismatch() == "");
      }
    }
  };
  check({"Add(a, x)", "Sub(x, a)", "Sub(a, x)"}, {"Add(b, p)", "Sub(p, b)", "Sub(b, p)"});
  check({"Mul(a, x)", "Div(x, a)"}, {"Mul(b, p)", "Div(p, b)"});
  CHECK(Steps("p = Div(a, x) y = Div(b, p)").Unchanged());
}

TEST_CASE("steps stay apart if one could not do the same") {
  const char* adds = "p = Add(x, a) y = Add(p, b)";
  const char* multiplies = "p = Mul(x, a) y = Mul(p, b)";
  CHECK(Steps(adds, "12582912", "-12582912").MissedAt("y") == "same_results");
  CHECK(Steps(adds, "-1000", "0.3").MissedAt("y") == "same_results");
  CHECK(Steps(adds, "1e-20", "1").MissedAt("y") == "same_results");
  CHECK(Steps(multiplies, "1e30", "1e30").MissedAt("y") == "same_results");
  CHECK(Steps(multiplies, "1e-30", "1e-30").MissedAt("y") == "same_results");
  CHECK(Steps(multiplies, "1e37", "1e-37").MissedAt("y") == "same_results");
  CHECK(RunPass(kPass, R"(
    g (float16[2] x, float16 a) => (float16[2] y) { p = Mul(x, a) y = Mul(p, a) })",
                {{"a", 300, 301}})
            .MissedAt("y") == "same_results");
}

TEST_CASE("steps stay apart before a rounding, or if their middle is read") {
  CHECK(Steps("p = Mul(x, a) q = Div(p, b) r = Abs(q) y = Floor(r)").MissedAt("q") ==
        "not_magnified");
  CHECK(Steps("p = Mul(x, a) q = Mul(p, b) y = Add(p, q)").MissedAt("q") == "no_outside_use");
}

TEST_CASE("a row and a column are not made a matrix") {
  const PassRun run = RunPass(kPass, R"(
    g (float[4,4] x, float[4] a, float[4,1] b) => (float[4,4] y) { p = Add(x, a) y = Add(p, b) })",
                              {"a", "b"});
  CHECK(run.MissedAt("y") == "constants_do_not_grow");
}

TEST_CASE("integers merge exactly, but not their divisions") {
  const PassRun run = RunPass(kPass, R"(
    g (int64[4] x) => (int64[4] y) <int64 big = {9007199254740993}, int64 three = {3}> {
      p = Add(x, big)
      q = Sub(p, three)
      r = Div(q, three)
      s = Mul(r, three)
      y = Mul(s, three)
    })");
  CHECK(run.Operators() == "Add Div Mul");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("Neg, Reciprocal, Not and Expand join their reader") {
  const PassRun run = RunPass(kPass, R"(
    g (float[N,4] x, float[4] v, float[4] w, bool[4] c) => (float[N,4] y) <float one = {1}> {
      negated = Neg(v)
      a = Add(negated, x)
      inverse = Reciprocal(w)
      b = Mul(inverse, a)
      quotient = Div(one, v)
      d = Mul(b, quotient)
      sizes = Shape(x)
      wide = Expand(w, sizes)
      opposite = Not(c)
      y = Where(opposite, d, wide)
    })");
  CHECK(run.GoldenDiff("absorbed") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("of two Expands that give a sum its shape, one stays") {
  const PassRun run = RunPass(kPass, R"(
    g (float[4] v, float[4] w) => (float[3,4] y) <int64[2] sizes = {3, 4}> {
      a = Expand(v, sizes)
      b = Expand(w, sizes)
      y = Add(a, b)
    })");
  CHECK(run.Operators() == "Expand Add");
  CHECK(run.Mismatch() == "");
}

}  // namespace
}  // namespace tenon::testing
