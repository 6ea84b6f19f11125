#include "tests/passes/quantize/calibrated_run.h"

namespace tenon::testing {
namespace {

TEST_CASE("the last block of a column may be short") {
  const char* text = "g (float[N,40] x, float[40,3] w) => (float[N,3] y) { y = MatMul(x, w) }";
  const PassRun run = RunPass(kInt4, text, {{"w", -0.2, 0.2}});
  CHECK(run.Operators() == "Cast DequantizeLinear MatMul");
  CHECK(run.Mismatch({}, {}, 0.1, 0) == "");
  CHECK_ERROR(RunPass(kInt4, text, {"w"}, {.options = {{"block_size", int64_t{24}}}}), "not 24");
}

TEST_CASE("the refusals of int4 quantising") {
  CHECK(MissOfListed(kInt4) == "not_listed");
  CHECK(MissOfTransposed(kInt4) == "plain_layer");
  CHECK(MissOfConvTranspose(kInt4) == "target_has_kernel");
  CHECK(MissOfInfinite(kInt4) == "finite_weights");
  CHECK(MissBeforeFloor(kInt4) == "not_magnified");
  CHECK(MissOverBudget(kInt4) == "within_budget");
}

}  // namespace
}  // namespace tenon::testing
