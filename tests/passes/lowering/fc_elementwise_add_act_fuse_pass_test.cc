#include "support/make_error.h"
#include "tests/harness/pass_run.h"

namespace tenon::testing {
namespace {

PassRun Fuse(std::string_view nodes, std::string_view outputs = "y", const char* target = "cpu") {
  const std::string text = Format(R"(
    g (float[B,S,4] x, float[4,4] m, float[4,6] w, float[6,4] wt, float[2,4,6] stack, float[6] b,
       float[1,6] row, float[1,1,1,6] deep, float[4,1] column, float[B,S,6] r, float limit,
       int32[2,2] i) => ({}) <int32[2,2] k = {{1,2,3,4}}> {{ {} }})",
                                  outputs, nodes);
  return RunPass("fc_elementwise_add_act_fuse_pass", text,
                 {"w", "wt", "stack", "b", "row", "deep", "column"}, {.target = target});
}

TEST_CASE("fc fusion: a MatMul with a bias, a residual and an activation") {
  const PassRun run = Fuse("p = MatMul(x, w)  q = Add(b, p)  s = Add(q, r)  y = Gelu(s)");
  CHECK(run.GoldenDiff("matmul") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("fc fusion: a Gemm with transposed weights that another node reads too") {
  const PassRun run =
      Fuse("p = Gemm<transB=1>(m, wt, row)  y = Relu(p)  z = MatMul(wt, m)", "y, z");
  CHECK(run.GoldenDiff("gemm") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("fc fusion: a bias that would raise the rank is no bias") {
  const PassRun run = Fuse("p = MatMul(x, w)  y = Add(p, deep)");
  CHECK(run.MissedAt("y") == "residual_has_result_shape");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("fc fusion: refusals") {
  CHECK(Fuse("y = MatMul(x, w)", "y", "onnx").MissedAt("y") == "target_runs_fused_operators");
  CHECK(Fuse("y = MatMul(i, k)").MissedAt("y") == "float_operands");
  CHECK(Fuse("y = MatMul(m, stack)").MissedAt("y") == "weights_are_a_matrix");
  CHECK(Fuse("y = Gemm<transA=1>(m, w)").MissedAt("y") == "plain_product");
  CHECK(Fuse("y = Gemm<beta=2.0>(m, w, b)").MissedAt("y") == "plain_product");
  CHECK(Fuse("y = Gemm(m, w, column)").MissedAt("y") == "bias_is_a_constant_row");
  CHECK(Fuse("p = MatMul(x, w)  a = Relu(p)  y = Add(a, b)").MissedAt("y") == "ends_in_sum");
  CHECK(Fuse("p = MatMul(x, w)  a = Relu(p)  y = Tanh(a)").MissedAt("y") == "no_activation_yet");
  CHECK(Fuse("p = MatMul(x, w)  y = Clip(p, limit)").MissedAt("y") == "constant_bounds");
  CHECK(Fuse("p = MatMul(x, w)  y = Relu(p)", "y, p").MissedAt("y") == "no_outside_use");
  CHECK(Fuse("y = MatMul(x, m)").Unchanged());
}

}  // namespace
}  // namespace tenon::testing
