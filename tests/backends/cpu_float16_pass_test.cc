#include "tests/backends/cpu_run.h"

namespace tenon::testing {
namespace {

constexpr std::string_view kFire = R"(
  g (float16[1,16,14,14] x, float16[16,16,1,1] u, float16[16,16,3,3] v, float16[16] b,
     float16[4,32,1,1] w) => (y, left) {
    c = Conv(x, u, b)  left = Relu(c)  right = Conv<pads=[1,1,1,1]>(left, v)
    both = Concat<axis=1>(left, right)  p = MaxPool<kernel_shape=[2,2]>(both)  y = Conv(p, w) })";

TEST_CASE("cpu_float16_pass: an image stays wide through a Concat and a MaxPool") {
  const PassRun run = RunPass("cpu_float16_pass", kFire, {"u", "v", "b", "w"}, {.target = "cpu"});
  CHECK(run.GoldenDiff("fire") == "");
  CHECK(run.Mismatch({}, {}, 2e-2, 2e-3) == "");
  CHECK(RunPass("cpu_float16_pass", kFire, {"u"}).Unchanged());
}

TEST_CASE("cpu_float16_pass: every algorithm gives the bits that it gives without the pass") {
  const auto check = [](std::string_view text, const Weights& weights, double scale) {
    const auto model = ParseWithWeights(text, weights);
    const std::vector<Datum> inputs = SeededInputs(
        *model, {}, {{"x", Random(DType::kFloat16, {1, 16, 14, 14}, 1, -scale, scale)}});
    std::vector<PassEntry> passes = {{"conv_elementwise_add_act_fuse_pass"}, {"cpu_winograd_pass"}};
    const std::vector<Datum> expected = Executor(CpuProgram(model->Clone(), passes)).Run(inputs);
    passes.push_back({"cpu_float16_pass"});
    Executor executor(CpuProgram(model->Clone(), passes, {.threads = 2}));
    CHECK(Launches(executor, inputs).find("Float16Conv") != std::string::npos);
    const std::vector<Datum> actual = executor.Run(inputs);
    for (size_t index = 0; index < actual.size(); ++index)
      CHECK(Mismatch(actual[index], expected[index], 0, 0) == "");
  };
  // The larger inputs overflow in the middle.
  for (const double scale : {1., 2e4}) {
    check(kFire, {"u", "v", "b", "w"}, scale);
    check(R"(g (float16[1,16,14,14] x, float16[16,1,3,3] u, float16[16,16,1,1] fed) => (y) {
      c = Conv<group=16, pads=[1,1,1,1]>(x, u)  h = HardSwish(c)
      d = Conv(h, fed)  s = Add(d, h)  e = Conv<group=16>(s, u)  y = GlobalAveragePool(e) })",
          {"u"}, scale);
  }
}

}  // namespace
}  // namespace tenon::testing
