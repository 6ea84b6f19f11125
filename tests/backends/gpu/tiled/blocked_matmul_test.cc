#include "support/make_error.h"
#include "tests/backends/gpu/gpu_run.h"

namespace tenon::testing {
namespace {

// `a` has one row, `b` a few and `c` many. Each is multiplied by the same weights.
GpuRun Multiply(std::string_view type, int64_t depth, int64_t bits, int64_t block_size,
                std::string_view zero_points, double tolerance) {
  const int64_t blocks = (depth + block_size - 1) / block_size;
  const std::string product = Format(
      "com.microsoft.MatMulNBits<K={}, N=70, bits={}, block_size={}>", depth, bits, block_size);
  const double scale = 0.25 / (1 << bits);
  return RunOnGpu(Format(R"(<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
        g ({0}[{1}] a, {0}[2,F,{1}] b, {0}[M,{1}] c, uint8[70,{2},{3}] w, {0}[70,{2}] s,
           uint8[70,{4}] z, {0}[70] bias) => (one, few, many) {{
          one = {5}(a, w, s{6})
          p = {5}(b, w, s{6})  q = Add(p, bias)  r = Relu(q)  few = Transpose(r)
          t = {5}(c, w, s{6})  many = Add(t, bias) }})",
                         type, depth, blocks, block_size * bits / 8, (blocks * bits + 7) / 8,
                         product, zero_points),
                  {.weights = {{"w", 0, 256}, {"s", -scale, scale}, {"z", 0, 256}, "bias"},
                   .sizes = {{"F", 3}, {"M", 37}},
                   .passes = {{"gpu_blocked_product_pass"},
                              {"fc_elementwise_add_act_fuse_pass"},
                              {"gpu_epilogue_fuse_pass"}},
                   .atol = tolerance,
                   .rtol = tolerance});
}

TEST_CASE("blocked weights are streamed past a few rows, and tiled for many") {
  const GpuRun run = Multiply("float", 1101, 4, 32, ", z", 1e-4);
  CHECK(run.mismatch == "");
  CHECK(run.kernels == "streamed_blocks streamed_blocks blocked_product");
}

TEST_CASE("blocked weights of 8 bits, in float16") {
  CHECK(Multiply("float16", 48, 8, 16, "", 4e-3).mismatch == "");
}

}  // namespace
}  // namespace tenon::testing
