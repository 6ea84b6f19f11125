#include "verify/oracle.h"

#include "api/builtins.h"
#include "tests/harness/harness.h"
#include "verify/agreement.h"

namespace tenon::testing {
namespace {

// What is wrong with the second body, as a rewrite of the first. Both map x to y.
std::string Problem(const std::string& source, const std::string& rewritten,
                    Arithmetic requested = Arithmetic::kFloat32) {
  const auto model = [](const std::string& body) {
    return Parse("g (float[8,64] x) => (y) { " + body + " }");
  };
  const Oracle oracle(*model(source), BuiltinRunner(Reference(), 1), {}, requested);
  return oracle.Judge(*model(rewritten)).problem;
}

std::string Times(const std::string& factor, const std::string& of = "x") {
  return "k = Constant<value=float {" + factor + "}>() y = Mul(" + of + ", k)";
}

TEST_CASE("the tolerance is as wide as the source's own rounding, and no wider") {
  const std::string cancels = "c = Constant<value=float {3000.5}>() s = Add(x, c) y = Sub(s, c)";
  CHECK(Problem(cancels, "y = Identity(x)") == "");
  CHECK(Problem("y = Identity(x)", cancels) != "");
  CHECK(Problem(Times("0.3"), Times("0.30000004")) == "");
  CHECK(Problem(Times("0.3"), Times("0.30002")) != "");
}

TEST_CASE("the requested arithmetic widens it") {
  CHECK(Problem(Times("0.3"), Times("0.3001"), Arithmetic::kFloat16) == "");
  CHECK(Problem(Times("0.3"), Times("0.306"), Arithmetic::kFloat16) != "");
  CHECK(Problem(Times("0.3"), Times("0.302"), Arithmetic::kBFloat16) == "");
}

TEST_CASE("tiny outputs may not become zero") {
  CHECK(Problem(Times("1e-6"), Times("0")) != "");
  const std::string tail =
      "t = Tanh(x) c = Constant<value=float {-14}>() a = Add(t, c) s = Sigmoid(a) ";
  CHECK(Problem(tail + Times("1", "s"), tail + Times("0", "s")) != "");
}

TEST_CASE("made-up inputs cross thresholds that are far off, and land on them") {
  const std::string head =
      "k = Constant<value=float {0.001}>() h = Mul(x, k) low = Constant<value=float {0}>() "
      "high = Constant<value=float {6}>() ";
  CHECK(Problem(head + "y = Clip(h, low, high)", head + "y = Relu(h)") != "");
  const std::string half = "t = Constant<value=float {0.7}>() ";
  CHECK(Problem(half + "y = Greater(x, t)", half + "y = GreaterOrEqual(x, t)") != "");
}

TEST_CASE("small inputs show an epsilon") {
  const auto norm = [](const std::string& epsilon) {
    return "w = Constant<value=float[1] {1}>() y = LayerNormalization<epsilon=" + epsilon +
           ">(x, w)";
  };
  CHECK(Problem(norm("1e-12"), norm("1e-9")) != "");
}

TEST_CASE("a guard against NaNs, infinities or zeros may not go") {
  const std::string zero = "z = Constant<value=float {0}>() ";
  for (const std::string test : {"IsNaN", "IsInf"})
    CHECK(Problem(zero + "n = " + test + "(x) y = Where(n, z, x)", "y = Identity(x)") != "");
  const std::string norm = "k = Constant<value=float {1e-12}>() n = ReduceL2(x) ";
  CHECK(Problem(norm + "m = Add(n, k) y = Div(x, m)", norm + "y = Div(x, n)") != "");
}

TEST_CASE("negative inputs are tried even if they give some NaNs") {
  const std::string both = " r = Sqrt(x) y = Concat<axis=0>(r, a)";
  CHECK(Problem("a = Relu(x)" + both, "a = Identity(x)" + both) != "");
  CHECK(Problem("r = Sqrt(x) y = Mul(r, r)", "y = Identity(x)") != "");
  CHECK(Problem("r = Sqrt(x) y = Mul(r, r)", "r = Sqrt(x) y = Mul(r, r)") == "");
}

TEST_CASE("a tie in rounding is tried") {
  CHECK(Problem("y = Round(x)", "h = Constant<value=float {0.5}>() a = Add(x, h) y = Floor(a)") !=
        "");
}

TEST_CASE("sizes of 1, a large batch and a long axis are tried") {
  const auto problem = [](const std::string& body) {
    const std::string head = "g (float[N,T,64] x) => (y) { ";
    const Oracle oracle(*Parse(head + "y = Identity(x) }"), BuiltinRunner(Reference(), 1), {});
    return oracle.Judge(*Parse(head + body + " }")).problem;
  };
  const auto first = [](int count, int axis) {
    return "s = Constant<value_ints=[0]>() e = Constant<value_ints=[" + std::to_string(count) +
           "]>() a = Constant<value_ints=[" + std::to_string(axis) + "]>() y = Slice(x, s, e, a)";
  };
  CHECK(problem("y = Squeeze(x)").find("N=1") != std::string::npos);
  CHECK(problem(first(16, 0)) != "");
  CHECK(problem(first(64, 1)) != "");
  CHECK(problem(first(64, 2)) == "");
}

TEST_CASE("a label that a near tie changes does not count as a ruinous error") {
  const auto label = [](const std::string& rival) {
    return Parse(
        "g (float[1] x) => (y) { one = Constant<value=float {1.1}>() k = Constant<value=float {" +
        rival + "}>() a = Mul(x, one) b = Mul(x, k) s = Concat<axis=0>(a, b) y = ArgMax(s) }");
  };
  const Oracle oracle(*label("1.1005"), BuiltinRunner(Reference(), 1), {}, Arithmetic::kBFloat16);
  CHECK(oracle.Judge(*label("1.0995")).problem == "");
}

TEST_CASE("both sides get the same draws, and each node its own") {
  for (const std::string draw :
       {"r = RandomNormalLike(x)", "r = RandomUniform<shape=[8,64]>()",
        "p = Sigmoid(x) r = Bernoulli(p)", "m = Multinomial<sample_size=9>(x) r = Cast<to=1>(m)",
        "on = Constant<value=bool {1}>() r = Dropout(x, , on)"}) {
    CAPTURE(draw);
    CHECK(Problem(draw + " y = Add(r, r)", draw + " " + Times("2", "r")) == "");
    CHECK(Problem(draw + " y = Add(r, r)", draw + " " + Times("2.01", "r")) != "");
  }
  CHECK(Problem("y = RandomNormalLike(x)", "y = RandomNormalLike<scale=1.01>(x)") != "");
  CHECK(Problem("a = RandomNormalLike(x) b = RandomNormalLike(x) y = Sub(a, b)",
                "a = RandomNormalLike(x) y = Sub(a, a)") != "");
}

TEST_CASE("cosine and top class") {
  Agreement agreement;
  agreement.Add(F32({2, 2}, {3, 4, 0, 5}), F32({2, 2}, {4, 3, 0, 5}));
  const OutputAgreement result = agreement.Of("y");
  CHECK(result.cosine == doctest::Approx(49.0 / 50));
  CHECK(result.relative_error == doctest::Approx(0.2));
  CHECK(result.top_class == 0.5);
  CHECK(result.max_error == 1);
}

}  // namespace
}  // namespace tenon::testing
