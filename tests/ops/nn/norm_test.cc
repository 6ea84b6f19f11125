#include "tests/harness/harness.h"
#include "tests/harness/run_op.h"

namespace tenon::testing {
namespace {

TEST_CASE("LayerNormalization keeps its precision far from zero") {
  const Tensor y = RunOp("LayerNormalization", {F32({2}, {1e7, 1e7 + 2}), F32({2}, {1, 3})});
  CHECK(Mismatch(y, F32({2}, {-1, 3})) == "");
}

TEST_CASE("LpNormalization sums magnitudes, and leaves a zero vector alone") {
  const Tensor y = RunOp("LpNormalization", {F32({2, 2}, {-1, 3, 0, 0})}, {{"p", 1}});
  CHECK(Mismatch(y, F32({2, 2}, {-0.25, 0.75, 0, 0})) == "");
}

TEST_CASE("an LRN of even size reaches further up the channels than down") {
  const Tensor y = RunOp("LRN", {F32({1, 3, 1}, {1, 2, 3})},
                         {{"size", 2}, {"alpha", 2.0}, {"beta", 1.0}, {"bias", 0.0}});
  CHECK(Mismatch(y, F32({1, 3, 1}, {1.0 / 5, 2.0 / 13, 3.0 / 9})) == "");
}

TEST_CASE("normalisations type their statistics") {
  CHECK(TypeOp("LayerNormalization", {"float16[b, s, 8]", "float16[8]"}, {{"axis", 1}}, 3) ==
        "float16[b, s, 8]; float32[b, 1, 1]; float32[b, 1, 1]");
  CHECK(TypeOp("BatchNormalization",
               {"float16[*]", "float16[3]", "float16[3]", "float32[3]", "float32[3]"},
               {{"training_mode", 1}}, 3) == "float16[*]; float32[3]; float32[3]");
  CHECK(TypeOp("RMSNormalization", {"float32[b, 8]", "float16[8]"}) == "float16[b, 8]");
}

TEST_CASE("normalisations refuse operands that do not fit") {
  const char* x = "float32[2, 6, 4]";
  const char* c = "float32[6]";
  CHECK_ERROR(TypeOp("BatchNormalization", {x, c, c, c, "float32[4]"}), "the variance must have");
  CHECK_ERROR(TypeOp("InstanceNormalization", {c, c, c}), "rank 2 or more");
  CHECK_ERROR(TypeOp("GroupNormalization", {x, c, c}, {{"num_groups", 4}}), "not a multiple of 4");
  CHECK_ERROR(TypeOp("LayerNormalization", {x, c}), "the scale, of shape [6], does not broadcast");
  CHECK_ERROR(TypeOp("LayerNormalization", {"float32[2, 1]", c}), "does not broadcast");
  CHECK_ERROR(TypeOp("RMSNormalization", {c, c}, {{"stash_type", DType::kInt32}}), "'stash_type'");
  CHECK_ERROR(TypeOp("LpNormalization", {x}, {{"p", 3}}), "'p' must be from 1 to 2");
  CHECK_ERROR(TypeOp("MeanVarianceNormalization", {x}), "axis");
  CHECK_ERROR(TypeOp("LRN", {x}, {{"size", 0}}), "'size'");
}

}  // namespace
}  // namespace tenon::testing
