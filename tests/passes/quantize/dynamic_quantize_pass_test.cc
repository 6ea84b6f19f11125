#include "tests/passes/quantize/calibrated_run.h"

namespace tenon::testing {
namespace {

TEST_CASE("a table is looked up in 8 bits") {
  const PassRun run = RunPass(
      kDynamic, "g (int64[N] x, float[512,32] w) => (float[N,32] y) { y = Gather(w, x) }", {"w"});
  CHECK(run.Operators() == "Gather Cast Gather Mul");
  CHECK(run.Mismatch({}, {{"x", I64({3}, {0, -1, 77})}}, 0.04, 0) == "");
}

TEST_CASE("a table that is tied to a product leaves no float copy") {
  const char* text = R"(g (int64[N] x, float[32,512] w) => (float[N,512] y) {
      t = Transpose(w) e = Gather(t, x) y = MatMul(e, w) })";
  const PassRun run = RunPass(kDynamic, text, {"w"});
  for (const Value* constant : run.model().Constants())
    CHECK((constant->dtype() != DType::kFloat32 || constant->constant()->size() <= 512));
  CHECK(run.Mismatch({}, {{"x", I64({3}, {0, -1, 77})}}, 0.15, 0) == "");
}

TEST_CASE("a nested graph may have dynamic scales") {
  const Calibrated data({64, 32});
  const PassRun run = data.Run(kDynamic, Products(kNestedProducts), kWeights);
  CHECK(run.Operators().find("MatMul ") == std::string::npos);
  CHECK(run.Mismatch({}, data.feeds, 0.03, 0) == "");
}

TEST_CASE("the refusals of dynamic quantising") {
  CHECK(MissOfListed(kDynamic) == "not_listed");
  CHECK(MissOfTransposed(kDynamic) == "plain_layer");
  CHECK(MissOfConvTranspose(kDynamic) == "target_has_kernel");
  CHECK(MissOfInfinite(kDynamic) == "finite_weights");
  CHECK(MissBeforeFloor(kDynamic) == "not_magnified");
  CHECK(MissOverBudget(kDynamic) == "within_budget");
  CHECK(Calibrated({512, 256}).Run(kDynamic, kThinProduct, {"w"}).MissedAt("y") == "faster");
}

}  // namespace
}  // namespace tenon::testing
