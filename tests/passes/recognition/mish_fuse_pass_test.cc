#include "tests/passes/recognition/spellings.h"

namespace tenon::testing {
namespace {

PassRun Run(const std::string& text, int64_t opset = 21) {
  return RunPass("mish_fuse_pass", text, {}, {.opset = opset});
}

const NamedTensors kWide = {{"x", Random(DType::kFloat32, {3, 4, 6}, 1, -25, 25)}};
const std::string kMish = "e = Exp(x) p = Add(e, one) s = Log(p) t = Tanh(s) y = Mul(x, t)";

std::string Guarded(double threshold) {
  return Spelt(Let("c", threshold) + "s = Softplus(x) big = Greater(x, c) y = Where(big, x, s)");
}

TEST_CASE("Mish is found from its exponential, and Softplus where there is no Mish") {
  const PassRun run = Run(Spelt(kMish));
  CHECK(run.GoldenDiff("mish") == "");
  CHECK(run.Mismatch({}, kWide) == "");
  const PassRun old = Run(Spelt(kMish), 17);
  CHECK(old.Operators() == "Softplus Tanh Mul");
  CHECK(old.MissedAt("y") == "target_has_operator");
}

TEST_CASE("the guard on Softplus goes only if it changes nothing") {
  const PassRun run = Run(Guarded(20));
  CHECK(run.GoldenDiff("guard") == "");
  CHECK(run.Mismatch({}, kWide) == "");
  CHECK(Run(Guarded(2)).MissedAt("y") == "high_threshold");
}

TEST_CASE("what only looks like Mish stays") {
  CHECK(Run(Spelt("e = Exp(x) p = Add(e, two) y = Log(p)")).MissedAt("y") == "constant_values");
  CHECK(Run(Spelt("k = Constant<value = float[1,1] {1}>() e = Exp(x) p = Add(e, k) y = Log(p)",
                  "float[6] x"))
            .MissedAt("y") == "constants_keep_shape");
  CHECK(Run(Spelt(kMish, "float[6] x", "y, t")).MissedAt("y") == "no_outside_use");
}

}  // namespace
}  // namespace tenon::testing
