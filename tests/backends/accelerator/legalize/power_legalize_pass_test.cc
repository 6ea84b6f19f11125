#include "tests/backends/accelerator/legalize/lowering.h"

namespace tenon::testing {
namespace {

const char* const kPass = "power_legalize_pass";

std::string Power(const char* x, const char* type, const char* exponent) {
  return Format("g ({}[9] x) => (y) <{} e = {{{}}}> {{ y = Pow(x, e) }}", x, type, exponent);
}

TEST_CASE("a half-integer power is a product of squares and a root") {
  const PassRun run = Legalize(kPass, Power("float", "float", "5.5"));
  CHECK(run.GoldenDiff("half_integer") == "");
  CHECK(run.Mismatch({}, {{"x", Spread({9}, 0, 3)}}) == "");
}

TEST_CASE("powers of every kind come to fit") {
  const Lowering any_sign = {.feeds = {{"x", F32({9}, {-3, -2, -1, -0.5, 0.4, 0.7, 1, 2, 4})}}};
  for (const char* exponent : {"4", "7", "-1", "-3", "0"})
    CHECK(LoweringFault(Power("float", "float", exponent), any_sign) == "");
  CHECK(LoweringFault(Power("float", "int64", "2"),
                      {.target = AtOpset9(), .feeds = any_sign.feeds}) == "");
  CHECK(LoweringFault(Power("int64", "int64", "5")) == "");
  const Lowering positive = {.feeds = {{"x", Spread({9}, 0.1, 30)}}, .tolerance = 1e-2};
  for (const char* exponent : {"-0.5", "0.75", "1.5", "0.3", "-2.2"})
    CHECK(LoweringFault(Power("float", "float", exponent), positive) == "");
  CHECK(LoweringFault(Power("float", "float", "0.3"),
                      {.feeds = {{"x", F32({9}, {0, 0, 1, 2, 3, 4, 5, 6, 7})}}}) == "");
  CHECK(LoweringFault("g (float[9] x) => (y) <float b = {10}> { y = Pow(b, x) }") == "");
}

TEST_CASE("a power that fits, or has no logarithm, is kept") {
  CHECK(Legalize(kPass, Power("float", "float", "3")).Unchanged());
  CHECK(Legalize(kPass, "g (float[9] x, float[9] e) => (y) { y = Pow(x, e) }").MissedAt("y") ==
        "positive_base");
  CHECK(Legalize(kPass, Power("int32", "int32", "-2")).MissedAt("y") == "float_type");
  CHECK(Legalize(kPass, Power("float", "float", "0.3"), {.target = ChipWithout({"Pow", "Exp"})})
            .MissedAt("y") == "pieces_fit");
}

}  // namespace
}  // namespace tenon::testing
