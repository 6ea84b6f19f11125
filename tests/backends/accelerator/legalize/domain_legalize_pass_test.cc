#include "tests/backends/accelerator/legalize/lowering.h"

namespace tenon::testing {
namespace {

const char* const kPass = "domain_legalize_pass";

std::string Call(const char* op) { return Format("g (float[8] x) => (y) {{ y = {}(x) }}", op); }

// Each number is exact in float16.
Lowering At(const std::vector<double>& x) {
  return {.feeds = {{"x", F32({8}, x)}}, .tolerance = 1e-2};
}

TEST_CASE("whole turns are taken off a sine's operand") {
  const PassRun run = Legalize(kPass, Call("Sin"));
  CHECK(run.GoldenDiff("sin") == "");
  CHECK(run.Mismatch({}, {{"x", Spread({8}, -3e4, 3e4)}}) == "");
}

TEST_CASE("each function comes to fit, with no calibration data") {
  for (const char* op : {"Sin", "Cos", "Tan"})
    CHECK(LoweringFault(Call(op), At({-50, -7, -3.125, 0, 0.5, 3.25, 6, 44})) == "");
  CHECK(LoweringFault(Call("Log"), At({0, 0x1p-22, 0x1p-14, 0.25, 1, 900, 33792, 60000})) == "");
  CHECK(LoweringFault(Call("Asinh"), At({-60000, -65, -1, 0, 0.5, 64, 300, 60000})) == "");
  CHECK(LoweringFault(Call("Acosh"), At({1, 1.5, 2, 63, 64, 65, 20000, 60000})) == "");
}

TEST_CASE("a logarithm stays right over all of float32") {
  const Tensor x = F32({8}, {0, 1e-44, 1e-30, 1e-10, 1.001, 1e5, 1e20, 3e38});
  CHECK(Legalize(kPass, Call("Log")).Mismatch({}, {{"x", x}}) == "");
}

TEST_CASE("a function that is proved to fit, or cannot be brought to, is kept") {
  CHECK(Legalize(kPass, "g (float[8] x) => (y) { t = Tanh(x) y = Sin(t) }").Unchanged());
  const auto chip = [](int bound) {
    return ProfileFile(Format(
        R"({{"operators": [{{"names": ["Sin"], "limits": [{{"limit": "range", "min": -{0}, "max": {0}}}]}}]}})",
        bound));
  };
  CHECK(Legalize(kPass, Call("Sin"), {.target = chip(1)}).MissedAt("y") == "wide_domain");
  CHECK(Legalize(kPass, Call("Sin"), {.target = chip(4)}).MissedAt("y") == "pieces_fit");
}

}  // namespace
}  // namespace tenon::testing
