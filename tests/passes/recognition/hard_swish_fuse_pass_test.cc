#include "tests/passes/recognition/spellings.h"

namespace tenon::testing {
namespace {

PassRun Run(const std::string& text, int64_t opset = 21) {
  return RunPass("hard_swish_fuse_pass", text, {}, {.opset = opset});
}

const NamedTensors kWide = {{"x", Random(DType::kFloat32, {3, 4, 6}, 1, -5, 5)}};
const std::string kRelu6 = "s = Add(x, three) c = Clip(s, zero, six) ";
const std::string kPaddle = kRelu6 + "p = Mul(x, c) y = Div(p, six)";

TEST_CASE("HardSwish is found wherever the division is") {
  CHECK(Run(Spelt(kPaddle)).GoldenDiff("paddle") == "");
  for (const std::string& body :
       {kPaddle, kRelu6 + "g = Div(c, six) y = Mul(g, x)",
        kRelu6 + Let("k", 0.166667) + "p = Mul(x, k) y = Mul(p, c)",
        std::string("s = Add(x, three) r = Relu(s) c = Min(r, six) p = Mul(x, c) y = Div(p, six)"),
        std::string("g = HardSigmoid<alpha = 0.16666667>(x) y = Mul(x, g)")}) {
    CAPTURE(body);
    const PassRun run = Run(Spelt(body));
    CHECK(run.Operators() == "HardSwish");
    CHECK(run.Mismatch({}, kWide) == "");
  }
}

TEST_CASE("an opset without HardSwish gets HardSigmoid") {
  const PassRun run = Run(Spelt(kPaddle), 11);
  CHECK(run.GoldenDiff("opset_11") == "");
  CHECK(run.Mismatch({}, kWide) == "");
  CHECK(run.MissedAt("y") == "target_has_operator");
}

TEST_CASE("a clipped line is a HardSigmoid") {
  const PassRun run =
      Run(Spelt(Let("a", 0.2) + "m = Mul(x, a) s = Add(m, half) y = Clip(s, zero, one)"));
  CHECK(run.GoldenDiff("line") == "");
  CHECK(run.Mismatch({}, kWide) == "");
}

TEST_CASE("what only looks like HardSwish stays") {
  CHECK(Run(Spelt(kRelu6 + "p = Mul(x, c) y = Div(p, three)")).MissedAt("y") == "constant_values");
  CHECK(Run(Spelt("g = HardSigmoid(x) y = Mul(x, g)")).MissedAt("y") == "constant_values");
  CHECK(Run(Spelt(kRelu6 + "k = Constant<value = float[1,1] {6}>() y = Div(c, k)", "float[6] x"))
            .MissedAt("y") == "constants_keep_shape");
  CHECK(Run(Spelt(kPaddle, "float[6] x", "y, c")).MissedAt("y") == "no_outside_use");
}

}  // namespace
}  // namespace tenon::testing
