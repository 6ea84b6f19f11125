#include "tests/passes/recognition/spellings.h"

namespace tenon::testing {
namespace {

PassRun Run(const std::string& text, const Weights& weights = {}, int64_t opset = 23) {
  return RunPass("rms_norm_fuse_pass", text, weights, {.opset = opset});
}

// From `x` to `result`.
std::string Rms(const char* result, const char* mean = "v = ReduceMean(s, last)") {
  return Format("s = Pow(x, two) {} p = Add(v, eps) r = Sqrt(p) i = Div(one, r) {} = Mul(x, i) ",
                mean, result);
}

TEST_CASE("RMS normalisation is found with its scale") {
  const PassRun run = Run(Spelt(Rms("n") + "y = Mul(g, n)", "float[N,4,6] x, float[6] g"), {"g"});
  CHECK(run.GoldenDiff("llama") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("a statistic may be reshaped by another name for the batch size") {
  const PassRun run = Run(
      Spelt(Rms("y", "m = ReduceMean<keepdims = 0>(s, last) to = Shape(like) v = Reshape(m, to)"),
            "float[N,6] x, float[M,1] like"));
  CHECK(run.Operators() == "RMSNormalization");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("the Casts of a float16 model are taken in") {
  const PassRun run =
      Run(Spelt("x = Cast<to = 1>(h) " + Rms("n") + "c = Cast<to = 10>(n) y = Mul(g, c)",
                "float16[N,6] h, float16[6] g"),
          {"g"});
  CHECK(run.GoldenDiff("float16") == "");
  // The squares of these overflow float16.
  CHECK(run.Mismatch({}, {{"h", Random(DType::kFloat16, {3, 6}, 1, -900, 900)}}, 2e-3, 2e-3) == "");
}

TEST_CASE("what only looks like RMS normalisation stays") {
  CHECK(Run(Spelt(List("a", "1") + Rms("y", "v = ReduceMean(s, a)"))).MissedAt("y") ==
        "trailing_axes");
  CHECK(Run(Spelt(Rms("y", "v = ReduceSum(s, last)"))).MissedAt("y") == "plain_means");
  CHECK(
      Run(Spelt(Rms("y", "v = ReduceMean<keepdims = 0>(s, last)"), "float[6,6] x")).MissedAt("y") ==
      "statistics_line_up");
  const std::string rest = "v = ReduceMean(s, last) p = Add(v, eps) r = Sqrt(p) y = Div(x, r)";
  CHECK(Run(Spelt("s = Pow(x, six) " + rest)).MissedAt("y") == "constant_values");
  CHECK(Run(Spelt("e = Constant<value = float[1,1] {2}>() s = Pow(x, e) " + rest, "float[6] x"))
            .MissedAt("y") == "constants_keep_shape");
  CHECK(Run(Spelt(Rms("y"), "float[4,N] x")).MissedAt("y") == "known_sizes");
  CHECK(Run(Spelt(Rms("y"), "float[4,6] x", "y, i")).MissedAt("y") == "no_outside_use");
  CHECK(Run(Spelt(Rms("y")), {}, 21).MissedAt("y") == "target_has_operator");
  CHECK(Run(Spelt(Rms("n") + "y = Mul(g, n)", "float[6,6] x, float[6,1] g"), {"g"}).MissedAt("y") ==
        "parameter_shape");
}

}  // namespace
}  // namespace tenon::testing
