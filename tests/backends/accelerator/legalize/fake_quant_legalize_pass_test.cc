#include "tests/backends/accelerator/legalize/lowering.h"

namespace tenon::testing {
namespace {

PassRun Run(const char* type, int zero, const std::string& target = "tensorrt",
            const char* scale = "s") {
  return Legalize(
      "fake_quant_legalize_pass",
      Format("g (float[9] x) => (y) <float s = {{0.5}}, float t = {{2}}, {} z = {{{}}}> "
             "{{ q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, {}, z) }}",
             type, zero, scale),
      {.target = target});
}

TEST_CASE("a zero point that the chip refuses is kept in floats") {
  const NamedTensors ties = {
      {"x", F32({9}, {-900, -1.75, -1.25, -0.25, 0, 0.25, 0.75, 126.2, 900})}};
  const PassRun run = Run("uint8", 3);
  CHECK(run.GoldenDiff("uint8") == "");
  CHECK(run.Mismatch({}, ties) == "");
  const PassRun shifted = Run("int8", -7);
  CHECK_FALSE(shifted.Unchanged());
  CHECK(shifted.Mismatch({}, ties) == "");
}

TEST_CASE("a pair that fits, or that floats would not repeat, is kept") {
  CHECK(Run("int8", 0).Unchanged());
  CHECK(Run("uint8", 3, "tensorrt", "t").MissedAt("y") == "one_grid");
  CHECK(Run("uint8", 3, "tensorturbo").MissedAt("y") == "computes_in_float32");
  CHECK(Run("uint8", 3, ProfileFile(R"(["Clip", "Div", "Mul"])")).MissedAt("y") == "pieces_fit");
}

}  // namespace
}  // namespace tenon::testing
