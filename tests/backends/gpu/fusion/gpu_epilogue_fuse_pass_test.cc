#include "tests/backends/gpu/fusion/fusing.h"

namespace tenon::testing {
namespace {

const std::string kPass = "gpu_epilogue_fuse_pass";

TEST_CASE("a product takes in a gate and the split into heads") {
  const std::string text = R"(g (float[N,S,8] x, float[8,12] w, float[12] bias) => (y) {
    p = MatMul(x, w)
    shifted = Add(p, bias)
    gate = Sigmoid(shifted)
    gated = Mul(shifted, gate)
    shape = Constant<value_ints = [0, 0, 3, 4]>()
    heads = Reshape(gated, shape)
    y = Transpose<perm = [0, 2, 1, 3]>(heads)
  })";
  const PassRun run = Fused(kPass, text, {"w", "bias"});
  CHECK(run.GoldenDiff("heads") == "");
  CHECK(run.Mismatch() == "");
  const GpuRun device =
      RunOnGpu(text, {.weights = {"w", "bias"}, .sizes = {{"S", 5}}, .passes = {{kPass}}});
  CHECK(device.mismatch == "");
  CHECK(device.launch_count == 1);
}

TEST_CASE("a convolution takes in a pixel shuffle and a resized skip, and a pool a cast") {
  const GpuRun run =
      RunOnGpu(R"(g (float[1,3,5,6] x, float[8,3,3,3] w, float[1,2,5,6] skip) => (y, z) {
    c = Conv<pads = [1, 1, 1, 1]>(x, w)
    pixels = DepthToSpace<blocksize = 2, mode = "CRD">(c)
    sizes = Constant<value_ints = [1, 2, 10, 12]>()
    large = Resize(skip, "", "", sizes)
    y = Add(pixels, large)
    m = MaxPool<kernel_shape = [2, 2]>(x)
    z = Cast<to = 10>(m)
  })",
               {.weights = {"w"}, .passes = {{kPass}}});
  CHECK(run.mismatch == "");
  CHECK(run.launches == "tenon.Region tenon.Region");
}

TEST_CASE("regions read and write tensors whose channels are last, with no reorder") {
  const GpuRun run =
      RunOnGpu(R"(g (float[2,4,5,3] x, float[4,4,1,1] w, float[4] s) => (y) {
    a = Conv(x, w)
    b = Softplus(a)
    c = Conv(b, w)
    d = Mul(c, x)
    e = GroupNormalization<num_groups = 2>(d, s, s)
    f = Neg(e)
    y = Conv(f, w)
  })",
               {.weights = {"w"}, .passes = {{"gpu_layout_pass"}, {kPass}, {"gpu_row_fuse_pass"}}});
  CHECK(run.mismatch == "");
  CHECK(run.launches == "tenon.Region tenon.Region tenon.Region Conv");
}

TEST_CASE("a lookup in an epilogue still checks its indices") {
  Executor executor(GpuProgram(Parse(R"(g (float[2,2] x, float[3,2] table, int64[2] i) => (y) {
    p = MatMul(x, x)
    rows = Gather(table, i)
    y = Add(p, rows)
  })"),
                               {{kPass}}));
  CHECK_ERROR(
      executor.Run(std::vector<Datum>{Random(DType::kFloat32, {2, 2}, 1),
                                      Random(DType::kFloat32, {3, 2}, 2), I64({2}, {0, 3})}),
      "outside an axis of size 3");
}

std::string MissAtA(const std::string& statements) {
  return Fused(kPass,
               "g (float[4,4] x, float[2,4,4] wide) => (y) { a = MatMul(x, x) " + statements + "}")
      .MissedAt("a");
}

TEST_CASE("what is not fused with a product") {
  CHECK(MissAtA("y = Add(a, wide)") == "one_to_one");
  CHECK(MissAtA("b = MatMul(x, x)  y = Add(a, b)") == "one_core");
  CHECK(MissAtA("b = Softmax(a)  y = Add(a, b)") == "no_outside_use");
  CHECK(Fused(kPass, AcrossABranch("MatMul(x, x)", "Exp(a)")).MissedAt("a") == "same_partition");
  std::string inputs, terms;
  for (int term = 0; term < 23; ++term) {
    inputs += Format(", float[4,4] t{}", term);
    terms += Format(", t{}", term);
  }
  CHECK(Fused(kPass,
              Format("g (float[4,4] x, float[4,4] w{}) => (y) {{ a = MatMul(x, w)  y = Sum(a{}) }}",
                     inputs, terms))
            .MissedAt("a") == "within_limits");
}

}  // namespace
}  // namespace tenon::testing
