#include "tests/passes/quantize/calibrated_run.h"

namespace tenon::testing {
namespace {

TEST_CASE("each scheme's products") {
  const Calibrated data({64, 32});
  for (const auto& [pass, atol] : {std::pair(kStatic, 0.03), {kDynamic, 0.03}, {kInt4, 0.25}}) {
    const PassRun run = data.Run(pass, Products(kTwoProducts), kWeights);
    CHECK(run.GoldenDiff("products") == "");
    CHECK(run.Mismatch({}, data.feeds, atol, 0) == "");
  }
}

TEST_CASE("transposed weights, addends and shared inputs") {
  const Calibrated data({64, 32});
  const std::string text = Products(R"(
      t = Transpose(w) a = MatMul(x, t) c = Add(b, a) d = Gemm(x, v, c) y = Add(d, x))");
  for (const auto& [pass, atol] : {std::pair(kStatic, 0.04), {kDynamic, 0.04}, {kInt4, 0.3}}) {
    const PassRun run = data.Run(pass, text, kWeights);
    CHECK(run.Operators().find("Transpose") == std::string::npos);
    CHECK(run.Mismatch({}, data.feeds, atol, 0) == "");
  }
}

TEST_CASE("a budget keeps the layer that loses the most") {
  const Calibrated data({64, 32});
  const std::string text = Products(kUnequalProducts);
  for (const char* pass : {kStatic, kDynamic, kInt4}) {
    CAPTURE(pass);
    const PassRun run = data.Run(pass, text, kWeights, {.options = {{"max_error", 0.001}}});
    CHECK(run.MissedAt("a") == "within_budget");
    CHECK(run.MissedAt("c") == "no miss");
    CHECK(run.Mismatch({}, data.feeds, 0.001, 0) == "");
    CHECK_ERROR(data.Run(pass, text, kWeights, {.options = {{"max_error", 1e-9}}}),
                "cannot be met");
  }
}

}  // namespace
}  // namespace tenon::testing
