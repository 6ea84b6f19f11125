#include "tests/backends/accelerator/legalize/quantized.h"

namespace tenon::testing {
namespace {

PassRun AfterConv(std::string_view nodes, const std::string& target = Npu(),
                  std::string_view weights = "<axis=0>(w, ws, wz)") {
  return RunQuantized("affine_legalize_pass",
                      Format(R"(
    k = Constant<value=float[3] {{2, -0.5, 0}}>()  one = Constant<value=float[3] {{1, 1, 1}}>()
    planes = Constant<value=float[3,1,1] {{1, 2, 4}}>()
    a = DQ(x, s, z)  f = DQ{}  g = DQ(levels, s)  c = Conv(a, f, g)  {})",
                             weights, nodes),
                      target);
}

TEST_CASE("affine: a BatchNormalization or a bias goes into the scales and the bias") {
  CHECK(Faults(AfterConv("y = BatchNormalization<epsilon=0.0>(c, k, b, ws, one)"), "batch_norm") ==
        "");
  CHECK(Faults(AfterConv("y = Add(c, planes)", Npu(), "(w, s)"), "bias") == "");
}

TEST_CASE("affine: refusals") {
  CHECK(AfterConv("y = BatchNormalization(c, k, b, ws, b)").MissedAt("y") == "positive_variance");
  CHECK(AfterConv("v = Mul(one, fed)  y = BatchNormalization(c, k, b, ws, v)").MissedAt("y") ==
        "constant_statistics");
  CHECK(
      AfterConv("y, u, v = BatchNormalization<training_mode=1>(c, k, b, ws, one)").MissedAt("y") ==
      "inference_mode");
  CHECK(AfterConv("r = Constant<value=float[4] {1, 2, 3, 4}>()  y = Mul(c, r)").MissedAt("y") ==
        "per_channel");
  CHECK(AfterConv("y = Neg(c)", Npu(), "(unsigned, s, zero)").MissedAt("y") == "levels_fit");
  CHECK(AfterConv("y = Mul(c, planes)", Npu("", R"("per_channel": false,)"), "(w, s)")
            .MissedAt("y") == "levels_fit");
  CHECK(AfterConv("n = Neg(c)  y = Add(n, c)").MissedAt("n") == "no_outside_use");
}

}  // namespace
}  // namespace tenon::testing
