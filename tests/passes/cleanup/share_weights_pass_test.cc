#include "support/make_error.h"
#include "tests/harness/pass_run.h"

namespace tenon::testing {
namespace {

constexpr const char* kPass = "share_weights_pass";

TEST_CASE("constants are shared only if type, shape and every bit agree") {
  const PassRun run = RunPass(kPass, R"(
    g (float[2] x) => (float[1,2] y)
        <float[2] a = {1, 0}, float[2] twin = {1, 0}, float[2] negative_zero = {1, -0.0},
         float[1,2] row = {1, 0}> {
      y = Sum(x, a, twin, negative_zero, row)
    })");
  CHECK(run.GoldenDiff("twins") == "");
  CHECK(run.Mismatch() == "");
}

// 64 numbers, all 0 but the last.
std::string Numbers(int last) {
  std::string text;
  for (int i = 0; i < 63; ++i) text += "0, ";
  return Format("{{{}{}}}", text, last);
}

TEST_CASE("weights that differ only at the very end stay apart") {
  const PassRun run = RunPass(kPass, Format(R"(
    g (float[64] x) => (float[64] y) <float[64] a = {0}, float[64] b = {1}, float[64] c = {1}> {{
      y = Sum(x, a, b, c)
    }})",
                                            Numbers(1), Numbers(2)));
  CHECK(run.model().Constants().size() == 2);
  CHECK(run.Mismatch() == "");
}

TEST_CASE("a weight that folding could free is not shared") {
  const PassRun run = RunPass(kPass, Format(R"(
    g (float[8,8] x) => (float[8,8] y) <float[8,8] a = {0}, float[8,8] b = {0}> {{
      t = Transpose(a)
      y = Sum(x, t, b)
    }})",
                                            Numbers(1)));
  CHECK(run.Unchanged());
  CHECK(run.MissedAt("t") == "no_foldable_reader");
}

TEST_CASE("the running statistics of a BatchNormalization are shared only at inference") {
  const auto constants_left = [](const char* norm) {
    const PassRun run = RunPass(kPass, Format(R"(
      g (float[3,2] x) => (float[3,2] y)
          <float[2] scale = {{1, 1}}, float[2] bias = {{0, 0}}, float[2] mean = {{0, 0}},
           float[2] variance = {{1, 1}}> {{
        {}(x, scale, bias, mean, variance)
      }})",
                                              norm));
    return run.model().Constants().size();
  };
  CHECK(constants_left("y = BatchNormalization") == 2);
  CHECK(constants_left("y, m, v = BatchNormalization<training_mode = 1>") == 4);
}

}  // namespace
}  // namespace tenon::testing
