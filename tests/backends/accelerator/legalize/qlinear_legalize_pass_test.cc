#include "tests/backends/accelerator/legalize/quantized.h"

namespace tenon::testing {
namespace {

const char* const kPass = "qlinear_legalize_pass";

TEST_CASE("qlinear: each operator becomes a QDQ group") {
  CHECK(Faults(RunQuantized(kPass, "y = QLinearConv(x, s, z, w, ws, wz, t, z, levels)"), "conv") ==
        "");
  CHECK(Faults(RunQuantized(kPass, "y = QLinearMatMul(rows, s, z, m, ws, wz, t, z)"), "matmul") ==
        "");
}

TEST_CASE("qlinear: computed scales, and chips that have the operator") {
  CHECK(RunQuantized(kPass, "y = QLinearMatMul(rows, fed, z, m, s, sz, t, z)").MissedAt("y") ==
        "plain_scales");
  CHECK(
      RunQuantized(kPass, "y = QLinearMatMul(rows, s, z, m, s, sz, t, z)", "migraphx").Unchanged());
}

}  // namespace
}  // namespace tenon::testing
