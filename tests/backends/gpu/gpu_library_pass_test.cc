#include "tests/backends/gpu/gpu_run.h"

namespace tenon::testing {
namespace {

std::vector<PassEntry> Use(const std::string& use) {
  return {{"fc_elementwise_add_act_fuse_pass"}, {"gpu_library_pass", {{"use", use}}}};
}

TEST_CASE("a product with an epilogue is one generated kernel, unless the user wants CLBlast") {
  constexpr const char* kText = R"(
    g (float[5, 7] x, float[7, 3] w, float[3] b, float[5, 3] r, float[5, 1] c) => (y, z) {
      p = MatMul(x, w)  q = Add(p, b)  s = Add(q, r)  y = Relu(s)
      t = Transpose(x)  z = Gemm<transA = 1, alpha = 2.0, beta = 0.5>(t, w, c) })";
  const GpuRun library = RunOnGpu(kText, {.weights = {"w", "b"}, .passes = Use("always")});
  CHECK(library.mismatch == "");
  CHECK(library.kernels.starts_with("clblast_product product_epilogue"));
  CHECK(library.kernels.ends_with("clblast_product product_epilogue"));
  const GpuRun generated = RunOnGpu(kText, {.weights = {"w", "b"}, .passes = Use("never")});
  CHECK(generated.mismatch == "");
  CHECK(generated.kernels.starts_with("product "));
  CHECK_ERROR(RunOnGpu(kText, {.passes = Use("maybe")}), "must be always or never, not 'maybe'");
}

// CLBlast takes long to compile its batched product, so this runs only with --no-skip.
TEST_CASE("CLBlast takes a batch, and is not misled by what the arena held" * doctest::skip()) {
  const GpuRun run =
      RunOnGpu(R"(g (float[2, 5, 7] a, float[2, 7, 1] b, float[2, 5, 7] n) => (y, k) {
      s = Sqrt(n)  k = IsNaN(s)  p = MatMul(a, b)  y = Neg(p) })",
               {.passes = Use("always")});
  CHECK(run.mismatch == "");
  CHECK(run.kernels.find("clblast_product") != std::string::npos);
}

}  // namespace
}  // namespace tenon::testing
