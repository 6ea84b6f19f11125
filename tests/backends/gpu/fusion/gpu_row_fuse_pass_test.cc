#include "tests/backends/gpu/fusion/fusing.h"

namespace tenon::testing {
namespace {

const std::string kPass = "gpu_row_fuse_pass";

TEST_CASE("a softmax takes in its scale, its mask and the casts around it") {
  const std::string text = R"(g (float16[N,2,S,S] x, float[N,1,1,S] mask) => (y) {
    wide = Cast<to = 1>(x)
    scale = Constant<value_float = 0.125>()
    scaled = Mul(wide, scale)
    masked = Add(scaled, mask)
    p = Softmax(masked)
    t = Transpose<perm = [0, 2, 1, 3]>(p)
    y = Cast<to = 10>(t)
  })";
  const PassRun run = Fused(kPass, text);
  CHECK(run.GoldenDiff("softmax") == "");
  CHECK(run.Mismatch() == "");
  const GpuRun device = RunOnGpu(text, {.sizes = {{"S", 12}}, .passes = {{kPass}}, .rtol = 1e-3});
  CHECK(device.mismatch == "");
  CHECK(device.launch_count == 1);
}

TEST_CASE("rows that all read the same elements") {
  CHECK(GpuMismatch(R"(g (float[39,1] x) => (y) {
    repeats = Constant<value_ints = [1, 2]>()
    twice = Tile(x, repeats)
    y = Softmax<axis = 0>(twice)
  })",
                    {.passes = {{kPass}}}) == "");
}

std::string WithSum(const char* statements) {
  return Format(
      R"(g (float[4,4] x, float[4] w) => (y, z) {{ a, sum = tenon.SkipLayerNorm(w, w, x, x)  {} }})",
      statements);
}

TEST_CASE("a norm's second result leaves the region, if it is read only afterwards") {
  const std::string text = WithSum("y = Transpose(a)  z = Neg(sum)");
  CHECK(Fused(kPass, text).Operators() == "tenon.Region Neg");
  CHECK(GpuMismatch(text, {.passes = {{kPass}}}) == "");
  CHECK(Fused(kPass, WithSum("z = MatMul(sum, x)  y = Add(a, z)")).MissedAt("a") ==
        "no_outside_use");
}

std::string MissAtA(const std::string& statements) {
  return Fused(kPass, "g (float[4,4] x, float[4] s, int64[1] i) => (y) {" + statements + "}")
      .MissedAt("a");
}

TEST_CASE("what is not fused with a row reduction") {
  CHECK(MissAtA("a = ReduceMax(x)  y = Sub(x, a)") == "one_to_one");
  CHECK(MissAtA("a = Softmax(x)  y = Softmax(a)") == "one_core");
  CHECK(MissAtA("a = Exp(s)  y = LayerNormalization(x, a)") == "no_recomputation");
  CHECK(MissAtA("a = ReduceSum(x, i)  y = Neg(a)") == "known_sizes");
  CHECK(MissAtA("n = Shape(x)  a = Cast<to = 1>(n)  y = Concat<axis = 0>(a, s)") == "no miss");
  CHECK(MissAtA("n = Size(x)  a = Cast<to = 1>(n)  b = Div(x, a)  y = Softmax(b)") ==
        "not_shape_arithmetic");
  CHECK(Fused(kPass, AcrossABranch("Softmax(x)", "Exp(a)")).MissedAt("a") == "same_partition");
  CHECK(Fused(kPass, "g (float[4] v0) => (z) {" + LongChain(32) + " z = Softmax(y) }")
            .MissedAt("v1") == "within_limits");
}

}  // namespace
}  // namespace tenon::testing
