#include "tests/passes/transformer/fusion.h"

namespace tenon::testing {
namespace {

PassRun Run(const std::string& rest, const char* outputs = "y",
            const PassSetup& setup = {.target = "cpu"}, const char* residual = "[N,4,6]",
            Weights weights = {"g"}) {
  weights.insert(weights.end(), {"w", "b"});
  return RunPass(
      "fc_elementwise_layernorm_fuse_pass",
      Format(R"(g (float[N,4,5] x, float{} r, float[5,6] w, float[6] b, float[6] g) => ({}) {{
                   m = MatMul(x, w) {} }})",
             residual, outputs, rest),
      weights, setup);
}

constexpr const char* kNorm = "s = Add(r, m) y = LayerNormalization(s, g, b)";

TEST_CASE("a layer, a residual and a normalisation are fused") {
  const PassRun run = Run(kNorm);
  CHECK(run.GoldenDiff("from_add") == "");
  CHECK(Faults(run) == "");
}

TEST_CASE("the layer's bias and residual may be apart from it, or part of it") {
  for (const PassSetup& setup :
       {PassSetup{.target = "cpu"},
        {.target = "cpu", .first = {"fc_elementwise_add_act_fuse_pass"}}}) {
    const PassRun run = Run("f = Add(b, m) s = Add(f, r) y = LayerNormalization(s, g)", "y", setup);
    CHECK(run.Operators() == "tenon.FullyConnectedLayerNorm");
    CHECK(Faults(run) == "");
  }
}

TEST_CASE("it also follows skip_layernorm_fuse_pass, whose sum may be read again") {
  const PassRun run = Run(kNorm, "y, s", {.target = "cpu", .first = {"skip_layernorm_fuse_pass"}});
  CHECK(run.GoldenDiff("from_skip_layernorm") == "");
  CHECK(Faults(run) == "");
}

TEST_CASE("other layers stay") {
  const PassSetup cpu = {.target = "cpu"};
  CHECK(Run(kNorm, "y", {}).MissedAt("y") == "target_runs");
  CHECK(Run(kNorm, "y", cpu, "[N,4,6]", {}).MissedAt("y") == "constant_parameters");
  CHECK(Run("s = Add(r, m) y = LayerNormalization<axis = 1>(s, g)").MissedAt("y") == "last_axis");
  CHECK(Run("s = Add(r, m) y, u = LayerNormalization(s, g)", "y, u").MissedAt("y") ==
        "statistics_unused");
  CHECK(Run(kNorm, "y", cpu, "[4,6]").MissedAt("y") == "residual_shape");
  CHECK(Run(kNorm, "y, m").MissedAt("y") == "product_stays_inside");
  CHECK(Run(kNorm, "y, m", {.target = "cpu", .first = {"skip_layernorm_fuse_pass"}}).Unchanged());
  const PassRun activated =
      Run("f = Add(m, b) a = Relu(f) s = Add(r, a) y = LayerNormalization(s, g)", "y",
          {.target = "cpu", .first = {"fc_fuse_pass", "fc_elementwise_add_act_fuse_pass"}});
  CHECK(activated.MissedAt("y") == "no_activation");
}

}  // namespace
}  // namespace tenon::testing
