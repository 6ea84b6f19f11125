#include "tests/harness/pass_run.h"

namespace tenon::testing {
namespace {

PassRun Run(std::string_view text, const Weights& weights = {}, int64_t opset = 21) {
  return RunPass("reshape_sink_pass", text, weights, {.opset = opset});
}

TEST_CASE("reshapes cancel across elementwise operators, whose constants follow") {
  const PassRun run = Run(R"(
    g (float[N,3,4,1] x, float[3,1] bias) => (float[] y) <int64[1] last = {3}> {
      s = Squeeze(x, last)
      b = Add(s, bias)
      r = Relu(b)
      y = Unsqueeze(r, last)
    })",
                          {"bias"});
  CHECK(run.GoldenDiff("elementwise") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("a Gemm on flattened rows is a MatMul on the rows as they were") {
  const PassRun run = Run(R"(
    g (float[N,T,4] x, float[5,4] w, float[5] b) => (float[] y)
        <int64[2] rows = {-1, 4}, int64[1] five = {5}> {
      flat = Reshape(x, rows)
      product = Gemm<transB = 1>(flat, w, b)
      outer = Shape<end = 2>(x)
      target = Concat<axis = 0>(outer, five)
      y = Reshape<allowzero = 1>(product, target)
    })",
                          {"w", "b"});
  CHECK(run.GoldenDiff("gemm") == "");
  CHECK(run.Mismatch({{"N", 2}}) == "");
}

TEST_CASE("the parts of a Split are reshaped at once") {
  const PassRun run = Run(R"(
    g (float[N,18] x) => (float[] a, float[] b)
        <int64[2] sizes = {12, 6}, int64[3] s = {0, 4, 3}, int64[3] t = {0, 2, 3}> {
      p, q = Split<axis = 1>(x, sizes)
      a = Reshape(p, s)
      b = Reshape(q, t)
    })");
  CHECK(run.GoldenDiff("split") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("reductions keep the axes that a later reshape would put back") {
  const PassRun run = Run(R"(
    g (float[N,3,4] x) => (float[] y) <int64[1] one = {1}> {
      most = ReduceMax<keepdims = 0>(x, one)
      least = ReduceMin<keepdims = 0>(x, one)
      range = Sub(most, least)
      y = Unsqueeze(range, one)
    })");
  CHECK(run.Operators() == "ReduceMax ReduceMin Sub");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("a stack is a Concat and one reshape") {
  const PassRun run = Run(R"(
    g (float[2,3] a, float[2,3] b, float[2,3] c) => (float[] y) <int64[1] axis = {1}> {
      p = Unsqueeze(a, axis)
      q = Unsqueeze(b, axis)
      r = Unsqueeze(c, axis)
      y = Concat<axis = 1>(p, q, r)
    })");
  CHECK(run.Operators() == "Concat Reshape");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("a reshape whose readers are dead settles") {
  const PassRun run = Run(R"(
    g (float[4,3] x) => (float[] y) <int64[3] s = {2, 2, 3}, int64[1] one = {1}> {
      r = Reshape(x, s)
      t = Tanh(r)
      unused = Gather<axis = 2>(t, one)
      y = Neg(x)
    })");
  CHECK(run.Unchanged());
}

TEST_CASE("an operand that is broadcast along part of the merged axes keeps the reshapes") {
  const PassRun run = Run(R"(
    g (float[12] x, float[4] bias) => (float[] y) <int64[2] s = {3, 4}, int64[1] flat = {12}> {
      r = Reshape(x, s)
      b = Add(r, bias)
      y = Reshape(b, flat)
    })",
                          {"bias"});
  CHECK(run.Unchanged());
  CHECK(run.MissedAt("r") == "fewer_moves");
}

}  // namespace
}  // namespace tenon::testing
