#include "tests/passes/quantize/calibrated_run.h"

namespace tenon::testing {
namespace {

// Channel 0 is a hundred times the others.
Tensor WithOutlier(const Ints& shape, int64_t run) {
  std::vector<double> values = Random(DType::kFloat32, shape, 1).ToDoubles();
  for (size_t i = 0; i < values.size(); ++i) values[i] *= i / run % shape[1] == 0 ? 100 : 1;
  return F32(shape, values);
}

TEST_CASE("an outlying channel moves into the weights") {
  const Calibrated data(WithOutlier({64, 32}, 1));
  const PassSetup dynamic = {.options = {{"scheme", std::string("dynamic")}}};
  const auto once = [&](const std::string& body) {
    return data.Run(kRescale, Products(body), kWeights, dynamic);
  };
  const PassRun folded =
      once("s = Mul(x, b) r = Relu(s) a = MatMul(r, w) c = Gemm(r, v) y = Add(a, c)");
  CHECK(folded.GoldenDiff("folded") == "");
  CHECK(!folded.Unchanged());
  CHECK(folded.Mismatch({}, data.feeds, 1e-4) == "");
  const PassRun multiplied = once("a = MatMul(x, w) y = Add(a, x)");
  CHECK(multiplied.Operators() == "Mul MatMul Add");
  CHECK(multiplied.Mismatch({}, data.feeds, 1e-4) == "");
}

TEST_CASE("the rescaling's refusals") {
  CHECK(Calibrated({64, 32}).Run(kRescale, Products("y = MatMul(x, w)"), kWeights).MissedAt("y") ==
        "lowers_error");
  const char* conv = R"(g (float[1,32,4,4] x, float[32,1,1,1] w) => (float[1,32,4,4] y) {
      y = Conv<group = 32>(x, w) })";
  CHECK(Calibrated(WithOutlier({1, 32, 4, 4}, 16)).Run(kRescale, conv, {"w"}).MissedAt("y") ==
        "folds_into_source");
}

}  // namespace
}  // namespace tenon::testing
