#include "tests/backends/accelerator/legalize/lowering.h"

namespace tenon::testing {
namespace {

const char* const kPass = "elementwise_legalize_pass";

std::string Call(std::string_view call) {
  return Format("g (float[40] x, float[1] w) => (y) {{ y = {} }}", call);
}

std::string Mod(const char* type, int fmod) {
  return Format("g ({0}[6] x, {0}[6] d) => (y) {{ y = Mod<fmod={1}>(x, d) }}", type, fmod);
}

std::string Divide(const char* by) {
  return Format("g (float[40] x) => (y) <float d = {{{}}}> {{ y = Div(x, d) }}", by);
}

TEST_CASE("HardSigmoid is a Clip") {
  const PassRun run = Legalize(kPass, Call("HardSigmoid<alpha=0.7>(x)"));
  CHECK(run.GoldenDiff("hard_sigmoid") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("each formula is right, and overflows nowhere") {
  const std::string chip =
      ChipWithout({"Abs", "Clip", "Elu", "HardSigmoid", "LeakyRelu", "Neg", "PRelu", "Reciprocal",
                   "Relu", "Selu", "Sigmoid", "Softplus", "Softsign"});
  for (const char* call :
       {"Abs(x)", "Celu<alpha=2.0>(x)", "Elu<alpha=0.5>(x)", "Gelu(x)",
        R"(Gelu<approximate="tanh">(x))", "HardSigmoid(x)", "LeakyRelu<alpha=1.5>(x)", "Neg(x)",
        "PRelu(x, w)", "Reciprocal(x)", "Relu(x)", "Selu(x)", "Sigmoid(x)", "Softplus(x)",
        "Softsign(x)", "ThresholdedRelu(x)"}) {
    for (const double size : {4.0, 9e3})
      CHECK(LoweringFault(Call(call), {{"w"}, chip, {{"x", Spread({40}, -size, size)}}}) == "");
  }
  CHECK(LoweringFault("g (bool[9] a, bool[9] b) => (y) { y = Xor(a, b) }",
                      {.target = ChipWithout({"Xor"})}) == "");
  CHECK(LoweringFault("g (float[9] x, float top) => (y) { y = Clip(x, , top) }",
                      {.target = AtOpset9()}) == "");
  CHECK(LoweringFault(Divide("1e6"), {.feeds = {{"x", Spread({40}, -6e4, 6e4)}}}) == "");
  const Lowering signs = {.feeds = {{"x", I64({6}, {700, -700, 700, -700, 9, 0})},
                                    {"d", I64({6}, {9, 9, -9, -9, -3, 4})}}};
  for (const int fmod : {0, 1}) CHECK(LoweringFault(Mod("int64", fmod), signs) == "");
}

TEST_CASE("an operator with no formula that fits is kept") {
  CHECK(Legalize(kPass, Mod("float", 1), {.target = ChipWithout({"Mod"})}).MissedAt("y") ==
        "integer_remainder");
  CHECK(Legalize(kPass, Divide("1e20")).MissedAt("y") == "large_divisor");
  CHECK(Legalize(kPass, Call("Gelu(x)"), {.target = ChipWithout({"Erf"})}).MissedAt("y") ==
        "pieces_fit");
  // Clip would become Max, which the chip lacks too.
  CHECK(Legalize(kPass, Call("HardSigmoid(x)"),
                 {.target = ChipWithout({"HardSigmoid", "Clip", "Max"})})
            .MissedAt("y") == "pieces_fit");
}

}  // namespace
}  // namespace tenon::testing
