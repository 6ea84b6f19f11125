#include "tests/harness/pass_run.h"

namespace tenon::testing {
namespace {

PassRun Run(std::string_view text, const Weights& weights = {}, int64_t opset = 21) {
  return RunPass("transpose_sink_pass", text, weights, {.opset = opset});
}

TEST_CASE("transposes in a row merge") {
  const PassRun run = Run(R"(
    g (float[N,3,4] x) => (float[] y) {
      t = Transpose<perm = [1, 0, 2]>(x)
      y = Transpose(t)
    })");
  CHECK(run.GoldenDiff("merge") == "");
  CHECK(run.Mismatch({{"N", 2}}) == "");
}

TEST_CASE("a stretch in another layout is rewritten as a whole") {
  const PassRun run = Run(R"(
    g (float[N,3,4,5] x, float[N,3,4,5] skip, float[3] bias) => (float[] y)
        <int64[1] channels = {-1}, int64[8] pads = {0, 1, 0, 0, 0, 0, 2, 0},
         int64[1] one = {1}, int64[1] five = {5}> {
      t = Transpose<perm = [0, 2, 3, 1]>(x)
      u = Transpose<perm = [0, 2, 3, 1]>(skip)
      biased = Add(t, bias)
      active = Relu(u)
      most = ReduceMax(biased, channels)
      centred = Sub(biased, most)
      both = Concat<axis = 3>(centred, active)
      padded = Pad(both, pads)
      cut = Slice(padded, one, five, channels)
      y = Transpose<perm = [0, 3, 1, 2]>(cut)
    })",
                          {"bias"});
  CHECK(run.GoldenDiff("stretch") == "");
  CHECK(run.Mismatch({{"N", 2}}) == "");
}

TEST_CASE("a reduction that drops axes can take a Transpose with it") {
  const PassRun run = Run(R"(
    g (float[N,3,4,5] x) => (float[] y) <int64[2] space = {1, 2}> {
      t = Transpose<perm = [0, 2, 3, 1]>(x)
      y = ReduceMax<keepdims = 0>(t, space)
    })");
  CHECK(run.Operators() == "ReduceMax");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("a normalisation stays on the last axis, where runtimes fuse it") {
  const PassRun run = Run(R"(
    g (float[2,3,4] x) => (float[] y) <int64[1] last = {-1}> {
      t = Transpose<perm = [0, 2, 1]>(x)
      mean = ReduceMean(t, last)
      centred = Sub(t, mean)
      y = Transpose<perm = [0, 2, 1]>(centred)
    })");
  CHECK(run.Unchanged());
}

TEST_CASE("Softmax changes its axis only where the opset can say so") {
  constexpr std::string_view kText = R"(
    g (float[2,3,4] x) => (float[] y) {
      t = Transpose<perm = [0, 2, 1]>(x)
      s = Softmax<axis = 2>(t)
      y = Transpose<perm = [0, 2, 1]>(s)
    })";
  const PassRun run = Run(kText);
  CHECK(run.GoldenDiff("softmax") == "");
  CHECK(run.Mismatch() == "");
  CHECK(Run(kText, {}, 11).Unchanged());
}

TEST_CASE("transposes of the parts of a Split rise into the one above it") {
  const PassRun run = Run(R"(
    g (float[2,3,4] x) => (float[] a, float[] b) {
      t = Transpose<perm = [2, 0, 1]>(x)
      p, q = Split<num_outputs = 2>(t)
      a = Transpose<perm = [0, 2, 1]>(p)
      b = Transpose<perm = [0, 2, 1]>(q)
    })");
  CHECK(run.Operators() == "Transpose Split");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("a Transpose stays if moving it would need as many again") {
  const PassRun run = Run(R"(
    g (float[3,4] x, float[4,3] a, float[4,3] b) => (float[] y) {
      t = Transpose(x)
      s = Sum(t, a, b)
      y = Transpose(s)
    })");
  CHECK(run.Unchanged());
  CHECK(run.MissedAt("t") == "fewer_moves");
}

TEST_CASE("small transposes are not traded for a large one") {
  const PassRun run = Run(R"(
    g (float[2,3,1] a, float[2,3,1] b, float[9,1,1] c) => (float[] y) {
      t = Transpose(a)
      u = Transpose(b)
      y = Sum(t, u, c)
    })");
  CHECK(run.Unchanged());
}

}  // namespace
}  // namespace tenon::testing
