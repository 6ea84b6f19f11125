#include "support/make_error.h"
#include "tests/harness/pass_run.h"

namespace tenon::testing {
namespace {

PassRun Fuse(std::string_view nodes, std::string_view outputs = "y", const char* target = "cpu") {
  const std::string text = Format(R"(
    g (float[N,4,5,5] x, float[4,4,3,3] w, float[4] b, float[N,4,5,5] r, float[4,1,1] shift,
       float limit) => ({}) <float zero = {{0}}, float six = {{6}}> {{
      c = Conv<pads=[2,0,0,2]>(x, w, b)
      {} }})",
                                  outputs, nodes);
  return RunPass("conv_elementwise_add_act_fuse_pass", text, {"w", "b"}, {.target = target});
}

TEST_CASE("conv fusion: a residual and an activation, through asymmetric pads") {
  const PassRun run = Fuse("s = Add(r, c)  y = Clip(s, zero, six)");
  CHECK(run.GoldenDiff("residual_and_clip") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("conv fusion: either alone") {
  for (const char* nodes : {"y = Add(c, r)", "y = LeakyRelu<alpha=0.2>(c)", "y = HardSigmoid(c)",
                            "s = Sigmoid(c)  y = Mul(s, c)", "y = Gelu<approximate=\"tanh\">(c)"}) {
    const PassRun run = Fuse(nodes);
    CHECK(run.Operators() == "tenon.FusedConv");
    CHECK(run.Mismatch() == "");
  }
}

TEST_CASE("conv fusion: convolutions that share weights each keep their own epilogue") {
  const PassRun run = Fuse("y = Relu(c)  d = Conv(r, w)  z = Tanh(d)", "y, z");
  CHECK(run.GoldenDiff("shared_weights") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("conv fusion: refusals") {
  CHECK(Fuse("y = Relu(c)", "y", "onnx").MissedAt("y") == "target_runs_fused_operators");
  CHECK(Fuse("y = Add(c, r)", "y", "onnx").MissedAt("y") == "target_runs_fused_operators");
  CHECK(Fuse("a = Relu(c)  y = Add(a, r)").MissedAt("y") == "ends_in_sum");
  CHECK(Fuse("a = Add(c, x)  y = Add(a, r)").MissedAt("y") == "ends_in_sum");
  CHECK(Fuse("y = Add(c, shift)").MissedAt("y") == "residual_has_result_shape");
  CHECK(Fuse("a = Relu(c)  y = Tanh(a)").MissedAt("y") == "no_activation_yet");
  CHECK(Fuse("y = Clip(c, zero, limit)").MissedAt("y") == "constant_bounds");
  CHECK(Fuse("y = Relu(c)", "y, c").MissedAt("y") == "no_outside_use");
  CHECK(Fuse("y = Add(c, c)").Unchanged());
}

TEST_CASE("conv fusion: a malformed fused node is rejected") {
  const auto parse = [](const char* node) {
    return Parse(Format("g (float[1,2,3] x, float[4,2,1] w) => (y) {{ y = tenon.{} }}", node));
  };
  CHECK_ERROR(parse("FusedConv<activation=\"Exp\">(x, w)"), "'activation' cannot be 'Exp'");
  CHECK_ERROR(parse("FusedConv(x, w, , x)"), "the residual is float32[1, 2, 3]");
}

}  // namespace
}  // namespace tenon::testing
