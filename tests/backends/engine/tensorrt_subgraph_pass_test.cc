#include "tests/harness/pass_run.h"

namespace tenon::testing {
namespace {

constexpr const char* kPass = "tensorrt_subgraph_pass";

constexpr const char* kText = R"(g (float[N,2,2] x, float[2,2] w) => (float[N] y, float[M,2] z) {
  a = MatMul(x, w)
  d = Det(a)
  y = Neg(d)
  both = Concat<axis = 0>(x, x)
  flat = Flatten<axis = 2>(both)
  z = MatMul(flat, w)
})";

TEST_CASE("tensorrt_subgraph_pass: the profile judges, and a small part stays with tenon") {
  const PassRun run = RunPass(kPass, kText, {"w"});
  CHECK(run.GoldenDiff("profile") == "");
  CHECK(run.Mismatch() == "");
  CHECK(run.MissedAt("d") == "on_engine");
  CHECK(run.MissedAt("y") == "on_engine");
  const PassSetup any_size = {.options = {{"min_subgraph_size", int64_t{1}}}};
  CHECK(RunPass(kPass, kText, {"w"}, any_size).MissedAt("y") == "no miss");
}

TEST_CASE("tensorrt_subgraph_pass: a part's range of sizes follows from the model's") {
  using Strings = std::vector<std::string>;
  PassSetup setup = {.options = {{"keep_ops", Strings{"Concat"}},
                                 {"min_shapes", Strings{"x:1x2x2"}},
                                 {"opt_shapes", Strings{"x:4x2x2"}},
                                 {"max_shapes", Strings{"x:8x2x2"}}}};
  const std::string text = RunPass(kPass, kText, {"w"}, setup).After();
  CHECK(text.find("both:2x2x2") != std::string::npos);
  CHECK(text.find("both:16x2x2") != std::string::npos);
  setup.options.Set("max_shapes", Strings{"x:8x2"});
  CHECK_ERROR(RunPass(kPass, kText, {"w"}, setup), "the shape 'x:8x2' does not suit");
}

}  // namespace
}  // namespace tenon::testing
