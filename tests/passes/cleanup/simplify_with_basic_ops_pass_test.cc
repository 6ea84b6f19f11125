#include "tests/harness/pass_run.h"

namespace tenon::testing {
namespace {

constexpr const char* kPass = "simplify_with_basic_ops_pass";

TEST_CASE("Identity and inference Dropout go, and a mask that is read is all true") {
  const PassRun run = RunPass(kPass, R"(
    g (float[N,3] x) => (float[N,3] y, bool[N,3] mask) <float ratio = {0.5}, bool off = {0}> {
      a = Identity(x)
      b = Dropout(a)
      c, mask = Dropout(b, ratio, off)
      d = Relu(c)
      y = Identity(d)
    })");
  CHECK(run.GoldenDiff("basic") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("a Dropout that may be training stays") {
  const PassRun run = RunPass(kPass, R"(
    g (float[3] x, bool training) => (float[3] y) <float ratio = {0.5}> {
      y = Dropout(x, ratio, training)
    })");
  CHECK(run.MissedAt("y") == "inference_mode");
}

TEST_CASE("an Identity stays where an output needs a name of its own") {
  const PassRun run = RunPass(kPass, R"(
    g (float[3] x, bool c) => (float[3] y, float[3] r, float[3] again, float[3] z) {
      y = Identity(x)
      r = Relu(x)
      again = Identity(r)
      n = Neg(x)
      z = If(c) <then_branch = t () => (float[3] captured) { captured = Identity(n) },
                 else_branch = e () => (float[3] own) { a = Abs(x) own = Identity(a) }>
    })");
  CHECK(run.MissedAt("y") == "not_needed_for_output");
  CHECK(run.MissedAt("again") == "not_needed_for_output");
  CHECK(run.MissedAt("captured") == "not_needed_for_output");
  CHECK(run.Operators() == "Identity Relu Identity Neg Identity Abs If");
}

}  // namespace
}  // namespace tenon::testing
