#include "support/make_error.h"
#include "tests/harness/pass_run.h"

namespace tenon::testing {
namespace {

constexpr const char* kPass = "constant_branch_pass";

const NamedTensors kTrue = {{"c", Tensor::Scalar(DType::kBool, 1)}};
const NamedTensors kFalse = {{"c", Tensor::Scalar(DType::kBool, 0)}};

TEST_CASE("an If on a constant, or on a known size, is its branch") {
  const PassRun run = RunPass(kPass, R"(
    g (float[N,3] x) => (float[N,3] y) <bool yes = {1}, int64[1] one = {1}> {
      y = If(yes) <then_branch = a () => (float[N,3] u) {
        width = Shape<start = 1>(x)
        narrow = Equal(width, one)
        u = If(narrow) <then_branch = c () => (float[N,3] p) { p = Exp(x) },
                        else_branch = d () => (float[N,3] q) { q = Relu(x) }>
      }, else_branch = b () => (float[N,3] v) { v = Neg(x) }>
    })");
  CHECK(run.GoldenDiff("taken") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("a taken branch that cannot run is left for the run to report") {
  const PassRun run = RunPass(kPass, R"(
    g (float[2] x, float[3] z) => (float[2] y) <bool yes = {1}> {
      y = If(yes) <then_branch = a () => (float[2] u) { u = Add(x, z) },
                   else_branch = b () => (float[2] v) { v = Neg(x) }>
    })");
  CHECK(run.MissedAt("y") == "well_typed_branch");
}

TEST_CASE("a Not swaps the branches, and what both return bypasses them") {
  const PassRun run = RunPass(kPass, R"(
    g (float[3] x, bool c) => (float[3] y) {
      n = Not(c)
      same, other = If(n) <
        then_branch = a () => (float[3] s, float[3] u) { s = Identity(x) u = Exp(x) },
        else_branch = b () => (float[3] t, float[3] v) { t = Identity(x) v = Neg(x) }>
      y = Sub(same, other)
    })");
  CHECK(run.GoldenDiff("negated_and_same") == "");
  CHECK(run.Mismatch({}, kTrue) == "");
  CHECK(run.Mismatch({}, kFalse) == "");
}

TEST_CASE("a Loop that never runs returns its operands") {
  const auto over = [](const char* size) {
    return RunPass(kPass, Format(R"(
      g (float[{0}] x) => (float[{0}] y, float[0,{0}] all) <int64 none = {{0}}, bool go = {{1}}> {{
        last, all = Loop(none, go, x) <
          body = b (int64 i, bool c, float[{0}] v) => (bool more, float[{0}] next, float[{0}] each) {{
            more = Identity(c)
            next = Neg(v)
            each = Exp(v)
          }}>
        y = Relu(last)
      }})",
                                 size));
  };
  CHECK(over("3").GoldenDiff("no_trips") == "");
  CHECK(over("3").Mismatch() == "");
  CHECK(over("N").MissedAt("last") == "known_empty_results");
}

}  // namespace
}  // namespace tenon::testing
