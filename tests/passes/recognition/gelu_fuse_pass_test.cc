#include "tests/passes/recognition/spellings.h"

namespace tenon::testing {
namespace {

constexpr const char* kPass = "gelu_fuse_pass";
const NamedTensors kWide = {{"x", Random(DType::kFloat32, {3, 4, 6}, 1, -4, 4)}};

std::string ErfGate(double divisor = 1.41421356) {
  return Let("root", divisor) + "u = Div(x, root) e = Erf(u) gate = Add(e, one) ";
}

TEST_CASE("the erf form is found in any association") {
  const PassRun run = RunPass(kPass, Spelt(ErfGate() + "p = Mul(x, gate) y = Mul(p, half)"));
  CHECK(run.GoldenDiff("erf") == "");
  for (const std::string& body :
       {ErfGate() + "p = Mul(x, gate) y = Mul(p, half)",
        ErfGate() + "p = Mul(half, x) y = Mul(gate, p)",
        ErfGate() + "p = Div(gate, two) y = Mul(x, p)",
        ErfGate() + "p = Mul(gate, x) y = Div(p, two)",
        Let("c", 0.70710678) + "n = Neg(x) u = Mul(n, c) e = Erf(u) gate = Sub(one, e) "
                               "p = Mul(half, x) y = Mul(p, gate)"}) {
    CAPTURE(body);
    const PassRun spelt = RunPass(kPass, Spelt(body));
    CHECK(spelt.Operators() == "Gelu");
    CHECK(spelt.Mismatch({}, kWide) == "");
  }
}

TEST_CASE("the tanh form is found however its cubic is factored") {
  const auto run = [](const std::string& argument) {
    return RunPass(
        kPass,
        Spelt(Let("a", 0.7978845608) + Let("b", 0.044715) + Let("ab", 0.0356774081) + argument +
              " t = Tanh(u) gate = Add(one, t) h = Mul(half, gate) y = Mul(x, h)"));
  };
  const std::string by_power = "c = Pow(x, three) m = Mul(c, b) s = Add(x, m) u = Mul(s, a)";
  CHECK(run(by_power).GoldenDiff("tanh") == "");
  for (const std::string argument :
       {by_power.c_str(), "p = Mul(b, x) q = Mul(x, p) m = Mul(x, q) s = Add(x, m) u = Mul(a, s)",
        "p = Mul(x, x) q = Mul(x, p) m = Mul(b, q) s = Add(x, m) u = Mul(a, s)",
        "p = Mul(b, x) q = Mul(p, x) s = Add(one, q) m = Mul(x, a) u = Mul(m, s)",
        "p = Pow(x, two) q = Mul(p, ab) s = Add(a, q) u = Mul(x, s)"}) {
    CAPTURE(argument);
    const PassRun spelt = run(argument);
    CHECK(spelt.Operators() == "Gelu");
    CHECK(spelt.Mismatch({}, kWide) == "");
  }
}

TEST_CASE("what only looks like GELU stays") {
  const std::string product = "p = Mul(x, gate) y = Mul(p, half)";
  CHECK(RunPass(kPass, Spelt(ErfGate(3) + product)).MissedAt("y") == "constant_values");
  CHECK(RunPass(kPass, Spelt(ErfGate(1.41) + product)).MissedAt("y") == "constant_values");
  const PassRun other = RunPass(
      kPass, Spelt(ErfGate() + "p = Mul(z, gate) y = Mul(p, half)", "float[6] x, float[6] z"));
  CHECK(other.MissedAt("y") == "same_input");
  const PassRun enlarging = RunPass(
      kPass,
      Spelt(ErfGate() +
                "h = Constant<value = float[2,1] {0.5, 0.5}>() p = Mul(x, gate) y = Mul(p, h)",
            "float[6] x"));
  CHECK(enlarging.MissedAt("y") == "constants_keep_shape");
  CHECK(RunPass(kPass, Spelt(ErfGate() + product, "float[6] x", "y, e")).MissedAt("y") ==
        "no_outside_use");
}

TEST_CASE("Gelu needs opset 20, unless tenon runs it") {
  const std::string text = Spelt(ErfGate() + "p = Mul(x, gate) y = Mul(p, half)");
  CHECK(RunPass(kPass, text, {}, {.opset = 17}).MissedAt("y") == "target_has_operator");
  CHECK(RunPass(kPass, text, {}, {.opset = 17, .target = "cpu"}).Operators() == "Gelu");
}

}  // namespace
}  // namespace tenon::testing
