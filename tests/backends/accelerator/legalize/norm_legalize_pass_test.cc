#include "tests/backends/accelerator/legalize/lowering.h"

namespace tenon::testing {
namespace {

const char* const kPass = "norm_legalize_pass";

std::string Norm(const char* x, const char* parameters, std::string_view call) {
  return Format("g (float[{0}] x, float[{1}] w, float[{1}] b) => (y) {{ y = {2} }}", x, parameters,
                call);
}

const Weights kWeights = {"w", "b"};

TEST_CASE("a layer norm is scaled by each line's peak") {
  const PassRun run = Legalize(kPass, Norm("N,8", "8", "LayerNormalization(x, w, b)"), {kWeights});
  CHECK(run.GoldenDiff("layer") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("every norm comes to fit, for inputs of any size that float16 holds") {
  for (const char* call : {
           "LayerNormalization(x, w, b)",
           "LayerNormalization<axis=1, epsilon=1e-12>(x, w)",
           "RMSNormalization<epsilon=1e-6>(x, w)",
           "InstanceNormalization(x, w, b)",
           "GroupNormalization<num_groups=2>(x, w, b)",
           "LpNormalization<axis=1>(x)",
           "LpNormalization<p=1>(x)",
           "MeanVarianceNormalization(x)",
       }) {
    for (const double size : {0.0, 2e-3, 1.0, 2e4}) {
      const NamedTensors feeds = {{"x", Spread({2, 6, 3, 6}, -size, size)}};
      CHECK(LoweringFault(Norm("2,6,3,6", "6", call),
                          {.weights = kWeights, .feeds = feeds, .opset = 23}) == "");
    }
  }
}

TEST_CASE("LRN sums its window by a band matrix") {
  const Lowering large = {.weights = kWeights, .feeds = {{"x", Spread({1, 7, 2, 3}, -900, 900)}}};
  CHECK(LoweringFault(Norm("1,7,2,3", "1", "LRN<size=5, bias=2.0>(x)"), large) == "");
  CHECK(LoweringFault(Norm("1,7,2,3", "1", "LRN<size=4, alpha=0.5, beta=0.6>(x)"), {kWeights}) ==
        "");
}

TEST_CASE("a chip that cannot find a peak gets one scale, from the proved range") {
  CHECK(LoweringFault(R"(g (float[2,8] x, float[8] w) => (y) <float k = {3000}> {
    t = Tanh(x)
    large = Mul(t, k)
    y = LayerNormalization(large, w) })",
                      {{"w"}, ChipWithout({"LayerNormalization", "ReduceMax"})}) == "");
}

TEST_CASE("a norm that cannot be spelt out is kept") {
  CHECK(Legalize(kPass,
                 "g (float[2,8] x, float[8] w) => (y, mean) { y, mean = LayerNormalization(x, w) }")
            .MissedAt("y") == "statistics_unused");
  CHECK(Legalize(kPass, Norm("2,8", "8", "LayerNormalization<epsilon=-1.0>(x, w)")).MissedAt("y") ==
        "positive_offset");
  CHECK(Legalize(kPass, Norm("1,2,L", "2", "InstanceNormalization(x, w, b)")).MissedAt("y") ==
        "fixed_sizes");
  CHECK(Legalize(kPass, Norm("1,9000,2", "2", "LRN<size=3>(x)")).MissedAt("y") == "small_matrix");
  CHECK(Legalize(kPass, Norm("1,4,2", "2", "LpNormalization(x)"),
                 {.target = ChipWithout({"LpNormalization", "Sqrt"})})
            .MissedAt("y") == "pieces_fit");
}

}  // namespace
}  // namespace tenon::testing
