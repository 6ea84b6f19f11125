#include "tests/harness/pass_run.h"

namespace tenon::testing {
namespace {

constexpr const char* kPass = "dead_code_elimination_pass";

TEST_CASE("unused nodes and unused results of an If go, at any depth") {
  const PassRun run = RunPass(kPass, R"(
    g (float[3] x, bool c) => (float[3] y) {
      a = Exp(x)
      unused = Neg(a)
      only_for_dropped = Sin(x)
      captured = Cos(x)
      dropped, y = If(c) <
        then_branch = t () => (float[3] p, float[3] q) {
          p = Abs(only_for_dropped)
          dead = Tanh(x)
          q = Relu(captured)
        },
        else_branch = e () => (float[3] r, float[3] s) { r = Neg(x) s = Sigmoid(x) }>
    })");
  CHECK(run.GoldenDiff("nested") == "");
  CHECK(run.Mismatch({}, {{"c", Tensor::Scalar(DType::kBool, 1)}}) == "");
  CHECK(run.Mismatch({}, {{"c", Tensor::Scalar(DType::kBool, 0)}}) == "");
}

TEST_CASE("an unknown operator stays only if it has no results") {
  const PassRun run = RunPass(kPass, R"(
    g (float[3] x) => (float[3] y) {
      unused = custom.Mystery(x)
      a = Exp(x)
      [log] = custom.Log(a)
      y = Relu(x)
    })");
  CHECK(run.Operators() == "Exp custom.Log Relu");
}

}  // namespace
}  // namespace tenon::testing
