#include "tests/passes/transformer/fusion.h"

namespace tenon::testing {
namespace {

PassRun Run(const std::string& body, const char* outputs = "y", const Weights& weights = {"g", "b"},
            const char* target = "cpu", const char* skip = "[N,6,6]") {
  return RunPass(
      "skip_layernorm_fuse_pass",
      Format("g (float[N,6,6] x, float{} r, float[6] g, float[6] b) => ({}) {{ s = Add(x, r) {} }}",
             skip, outputs, body),
      weights, {.opset = 23, .target = target});
}

constexpr const char* kNorm = "y = LayerNormalization<epsilon = 0.01>(s, g, b)";

TEST_CASE("a residual and its normalisation are fused, even if the residual is broadcast") {
  CHECK(Run(kNorm).GoldenDiff("post_norm") == "");
  for (const char* skip : {"[N,6,6]", "[6,6]", "[N,1,6]", "[6,1]", "[2,1,1,6]"}) {
    const PassRun run = Run(kNorm, "y", {"g", "b"}, "cpu", skip);
    CHECK(run.Operators() == "tenon.SkipLayerNorm");
    CHECK(Faults(run) == "");
  }
}

TEST_CASE("a sum that is read again, even earlier, is a second result") {
  const PassRun run = Run("z = Relu(s) y = RMSNormalization(s, g)", "y, z, s");
  CHECK(run.GoldenDiff("pre_norm") == "");
  CHECK(Faults(run) == "");
}

TEST_CASE("other normalisations of a sum stay") {
  CHECK(Run(kNorm, "y", {"g", "b", "r"}, "cpu", "[6]").Unchanged());
  CHECK(Run(kNorm, "y", {"g", "b"}, "onnx").MissedAt("y") == "target_runs");
  CHECK(Run(kNorm, "y", {"g"}).MissedAt("y") == "constant_parameters");
  CHECK(Run("y = LayerNormalization<axis = 1>(s, g)").MissedAt("y") == "last_axis");
  CHECK(Run("y, m = LayerNormalization(s, g)", "y, m").MissedAt("y") == "statistics_unused");
}

}  // namespace
}  // namespace tenon::testing
