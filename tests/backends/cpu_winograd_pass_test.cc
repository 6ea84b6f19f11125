#include <cmath>

#include "support/make_error.h"
#include "tests/backends/cpu_run.h"

namespace tenon::testing {
namespace {

PassRun Mark(std::string_view nodes, const char* target = "cpu") {
  const std::string text = Format(R"(
    g (float[1,16,6,6] x, float[16,16,3,3] w, float[16,16,3,3] fed, float[8,16,3,3] thin) => (y)
      <float scale = {{0.1}}> {{ {} }})",
                                  nodes);
  return RunPass("cpu_winograd_pass", text, {"w", "thin"}, {.target = target});
}

TEST_CASE("cpu_winograd_pass: marks a 3 by 3 convolution") {
  const PassRun run = Mark("y = Conv<pads=[1,0,1,2]>(x, w)");
  CHECK(run.GoldenDiff("marked") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("cpu_winograd_pass: refusals") {
  CHECK(Mark("y = Conv(x, fed)").MissedAt("y") == "constant_weights");
  CHECK(Mark("y = Conv(x, thin)").MissedAt("y") == "enough_channels");
  CHECK(Mark("c = Conv(x, w)  y = QuantizeLinear(c, scale)").MissedAt("c") == "not_magnified");
  CHECK(Mark("c = Conv(x, w)  y = Cast<to=6>(c)").MissedAt("c") == "not_magnified");
  CHECK(Mark("y = Conv<strides=[1,2]>(x, w)").Unchanged());
  CHECK(Mark("y = Conv(x, w)", "onnx").Unchanged());
}

TEST_CASE("cpu_winograd_pass: the kernel has a weight per point, and not per tap") {
  const auto model = ParseWithWeights(
      "g (float[1,64,14,14] x, float[64,64,3,3] w) => (y) { y = Conv(x, w) }", {"w"});
  const auto packed_per_pair = [&](const std::vector<PassEntry>& passes) {
    const auto program = CpuProgram(model->Clone(), passes);
    Executor(program).Run(SeededInputs(*model));
    return program->packed_bytes() / sizeof(float) / (64 * 64);
  };
  CHECK(packed_per_pair({}) == 9);
  CHECK(packed_per_pair({{"cpu_winograd_pass"}}) == 36);
}

TEST_CASE("cpu_winograd_pass: a few tiles transform the weights as they use them") {
  for (const char* image : {"1,70,4,4", "1,70,7,8", "1,70,4,11", "3,70,8,7"}) {
    const std::string text = Format(R"(
      g (float[{0}] x, float[70,70,3,3] w, float[70] b) => (y) {{
        n = Neg(x)  c = Conv<pads=[1,1,1,1]>(x, w, b)  s = Add(c, n)  y = Tanh(s) }})",
                                    image);
    CHECK(CpuMismatch(text, {.weights = {{"w", -0.1, 0.1}, "b"}, .threads = 3}) == "");
  }
}

TEST_CASE("cpu_winograd_pass: among a few tiles, a NaN and an outlier stay in their windows") {
  std::vector<double> pixels = Random(DType::kFloat32, {1, 66, 8, 8}, 1).ToDoubles();
  pixels[0] = NAN;
  pixels.back() = 1e9;
  CHECK(CpuMismatch(R"(
    g (float[1,66,8,8] x, float[66,66,3,3] w, float[1,66,8,8] r) => (y) {
      n = Neg(r)  c = Conv<pads=[1,1,1,1]>(x, w)  y = Add(c, n) })",
                    {.weights = {"w"},
                     .feeds = {{"x", Tensor::FromDoubles(DType::kFloat32, {1, 66, 8, 8}, pixels)}},
                     .threads = 2}) == "");
}

}  // namespace
}  // namespace tenon::testing
