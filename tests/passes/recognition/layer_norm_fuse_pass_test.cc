#include "tests/passes/recognition/spellings.h"

namespace tenon::testing {
namespace {

constexpr const char* kPass = "layer_norm_fuse_pass";

PassRun Run(const std::string& body, const std::string& parameters = "[6]") {
  return RunPass(kPass, Spelt(body, Format("float[N,4,6] x, float{0} g, float{0} b", parameters)),
                 {"g", "b"});
}

// Up to `result`, without scale and bias.
std::string Torch(const char* result, const char* axes = "last",
                  const char* second_axes = nullptr) {
  return Format(R"(m = ReduceMean(x, {}) d = Sub(x, m) s = Pow(d, two) v = ReduceMean(s, {})
                   p = Add(v, eps) r = Sqrt(p) {} = Div(d, r) )",
                axes, second_axes ? second_axes : axes, result);
}

const std::string kAffine = "k = Mul(n, g) y = Add(k, b)";
const std::string kVariance = R"(m = ReduceMean(x, last) d = Sub(x, m) s = Mul(d, d)
                                 v = ReduceMean(s, last) p = Add(v, eps) )";

std::string Jax(double factor) {
  return Let("c", factor) + R"(t = ReduceSum<keepdims = 0>(x, last) m = Mul(t, c) s = Mul(x, x)
      ts = ReduceSum<keepdims = 0>(s, last) ms = Mul(ts, c) mm = Mul(m, m) raw = Sub(ms, mm)
      v = Max(zero, raw) column = Unsqueeze(v, last) p = Add(column, eps) r = Sqrt(p)
      i = Reciprocal(r) k = Mul(i, g) mean = Unsqueeze(m, last) d = Sub(x, mean) n = Mul(d, k)
      y = Add(n, b))";
}

TEST_CASE("each framework's layer normalisation is found") {
  CHECK(Run(Torch("n") + kAffine).GoldenDiff("torch") == "");
  for (const std::string& body :
       {Torch("n") + kAffine, Torch("y"), Torch("n") + "y = Add(b, n)", Jax(1.0 / 6),
        kVariance + "r = Sqrt(p) k = Mul(g, d) n = Div(k, r) y = Add(n, b)",
        kVariance + Let("e", -0.5) + "i = Pow(p, e) n = Mul(d, i) " + kAffine,
        kVariance + R"(r = Sqrt(p) i = Reciprocal(r) k = Mul(i, g) xk = Mul(x, k) mk = Mul(m, k)
                       shift = Sub(b, mk) y = Add(xk, shift))"}) {
    CAPTURE(body);
    const PassRun run = Run(body);
    CHECK(run.Operators() == "LayerNormalization");
    CHECK(run.Mismatch() == "");
  }
}

TEST_CASE("several axes are normalised together") {
  const PassRun run = Run(List("both", "2, 1") + Torch("n", "both") + kAffine, "[1,4,6]");
  CHECK(run.GoldenDiff("two_axes") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("a scale that varies by row, or adds an axis, stays outside") {
  for (const char* shape : {"[4,1]", "[4,6]", "[1,1,1,6]"}) {
    const PassRun run = Run(Torch("n") + kAffine, shape);
    CHECK(run.MissedAt("k") == "parameter_shape");
    CHECK(run.Mismatch() == "");
  }
}

TEST_CASE("a scale after the bias stays outside") {
  const PassRun run = Run(Torch("n") + "k = Add(n, b) y = Mul(k, g)");
  CHECK(run.Operators() == "LayerNormalization Mul");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("what only looks like layer normalisation stays") {
  CHECK(Run(List("a", "1") + Torch("y", "a")).MissedAt("y") == "trailing_axes");
  CHECK(Run(List("a", "1, 2") + Torch("y", "last", "a")).MissedAt("y") == "trailing_axes");
  CHECK(Run(Jax(1.0 / 5)).MissedAt("n") == "plain_means");
  CHECK(Run(kVariance + "r = Pow(p, two) y = Div(d, r)").MissedAt("y") == "constant_values");
  const std::string dropped = R"(m = ReduceMean<keepdims = 0>(x, last) d = Sub(x, m) s = Mul(d, d)
      v = ReduceMean(s, last) p = Add(v, eps) r = Sqrt(p) y = Div(d, r))";
  CHECK(RunPass(kPass, Spelt(dropped, "float[6,6] x")).MissedAt("y") == "statistics_line_up");
  const std::string enlarging =
      kVariance + "h = Constant<value = float[1,1,1,1] {0.5}>() r = Pow(p, h) y = Div(d, r)";
  CHECK(Run(enlarging).MissedAt("y") == "constants_keep_shape");
  CHECK(RunPass(kPass, Spelt(Torch("y"), "float[4,N] x")).MissedAt("y") == "known_sizes");
  CHECK(RunPass(kPass, Spelt(Torch("y"), "float[4,6] x", "y, m")).MissedAt("y") ==
        "no_outside_use");
}

TEST_CASE("LayerNormalization needs opset 17") {
  const std::string text = Spelt(R"(m = ReduceMean<axes = [-1]>(x) d = Sub(x, m) s = Mul(d, d)
      v = ReduceMean<axes = [-1]>(s) p = Add(v, eps) r = Sqrt(p) y = Div(d, r))");
  CHECK(RunPass(kPass, text, {}, {.opset = 14}).MissedAt("y") == "target_has_operator");
  CHECK(RunPass(kPass, text, {}, {.opset = 14, .target = "cpu"}).Operators() ==
        "LayerNormalization");
}

}  // namespace
}  // namespace tenon::testing
