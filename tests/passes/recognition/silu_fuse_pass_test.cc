#include "tests/passes/recognition/spellings.h"

namespace tenon::testing {
namespace {

PassRun Run(const std::string& text, int64_t opset = 24) {
  return RunPass("silu_fuse_pass", text, {}, {.opset = opset});
}

constexpr const char* kSilu = "s = Sigmoid(x) y = Mul(x, s)";

TEST_CASE("Swish is found with its slope") {
  const std::string sloped = Let("c", 1.702) + "u = Mul(c, x) s = Sigmoid(u) y = Mul(s, x)";
  CHECK(Run(Spelt(sloped)).GoldenDiff("slope") == "");
  for (const std::string body :
       {kSilu, sloped.c_str(), "n = Neg(x) e = Exp(n) d = Add(one, e) y = Div(x, d)"}) {
    CAPTURE(body);
    const PassRun run = Run(Spelt(body));
    CHECK(run.Operators() == "Swish");
    CHECK(run.Mismatch() == "");
  }
}

TEST_CASE("what only looks like Swish stays") {
  CHECK(Run(Spelt("s = Sigmoid(z) y = Mul(x, s)", "float[6] x, float[6] z")).Unchanged());
  CHECK(Run(Spelt("n = Neg(x) e = Exp(n) d = Add(two, e) y = Div(x, d)")).MissedAt("y") ==
        "constant_values");
  CHECK(
      Run(Spelt("c = Constant<value = float[1,1] {2}>() u = Mul(x, c) s = Sigmoid(u) y = Mul(x, s)",
                "float[6] x"))
          .MissedAt("y") == "constants_keep_shape");
  CHECK(Run(Spelt(kSilu, "float[6] x", "y, s")).MissedAt("y") == "no_outside_use");
  CHECK(Run(Spelt(kSilu), 25).MissedAt("y") == "target_has_operator");
  CHECK(Run(Spelt(kSilu), 23).MissedAt("y") == "target_has_operator");
  CHECK(Run(Spelt(kSilu, "double[6] x")).MissedAt("y") == "target_has_operator");
}

}  // namespace
}  // namespace tenon::testing
