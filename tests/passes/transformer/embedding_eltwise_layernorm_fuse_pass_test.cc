#include "tests/passes/transformer/fusion.h"

namespace tenon::testing {
namespace {

PassRun Run(const std::string& rest, const char* outputs = "y", Weights weights = {"g"},
            const char* target = "cpu") {
  weights.insert(weights.end(), {"words", "places"});
  return RunPass(
      "embedding_eltwise_layernorm_fuse_pass",
      Format(R"(g (int64[N,4] ids, int32[4] positions, float[9,6] words, float[5,6] places,
                              float[1,4,6] extra, float[6] g) => ({}) {{
                   w = Gather(words, ids) p = Gather(places, positions) a = Add(w, extra) s = Add(p, a) {} }})",
             outputs, rest),
      weights, {.target = target});
}

constexpr const char* kNorm = "y = LayerNormalization(s, g)";

NamedTensors Ids(int64_t last) { return {{"ids", I64({2, 4}, {0, 8, -1, -9, 3, 3, 5, last})}}; }

TEST_CASE("lookups and other terms are summed and normalised by one node") {
  const PassRun run = Run(kNorm);
  CHECK(run.GoldenDiff("embeddings") == "");
  CHECK(Faults(run, {}, Ids(1)) == "");
  Executor executor(CpuProgram(run.model().Clone()));
  CHECK_ERROR(executor.Run(SeededInputs(run.model(), {}, Ids(9))), "index 9 is outside");
}

TEST_CASE("what is read elsewhere is still made") {
  const PassRun run = Run(kNorm, "y, s, w");
  CHECK(run.Operators() == "Gather tenon.EmbeddingLayerNorm");
  CHECK(Faults(run, {}, Ids(1)) == "");
}

TEST_CASE("other normalisations of embeddings stay") {
  CHECK(Run(kNorm, "y", {"g"}, "onnx").MissedAt("y") == "target_runs");
  CHECK(Run(kNorm, "y", {}).MissedAt("y") == "constant_parameters");
  CHECK(Run("y = LayerNormalization<axis = 1>(s, g)").MissedAt("y") == "last_axis");
  CHECK(Run("y, m = LayerNormalization(s, g)", "y, m").MissedAt("y") == "statistics_unused");
}

}  // namespace
}  // namespace tenon::testing
