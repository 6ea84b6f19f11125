#include "tests/harness/pass_run.h"

namespace tenon::testing {
namespace {

PassRun Run(std::string_view text, const Weights& weights = {}, int64_t opset = 21) {
  return RunPass("reshape_chain_pass", text, weights, {.opset = opset});
}

TEST_CASE("a run of reshapes is one, or none") {
  const PassRun run = Run(R"(
    g (float[N,4,6] x) => (float[] y, float[] z)
        <int64[1] last = {-1}, int64[4] split = {0, 2, 2, 6}, int64[3] back = {-1, 4, 6}> {
      f = Flatten(x)
      u = Unsqueeze(f, last)
      y = Reshape(u, split)
      same = Reshape(y, back)
      z = Relu(same)
    })");
  CHECK(run.GoldenDiff("chain_to_reshape") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("a 0 copies from the Reshape's own operand") {
  const PassRun run = Run(R"(
    g (float[2,3,4] x) => (float[] y) <int64[2] a = {6, 4}, int64[3] b = {0, 2, 2}> {
      r = Reshape(x, a)
      y = Reshape(r, b)
    })");
  CHECK(run.Operators() == "Reshape");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("an empty tensor keeps its shape") {
  const PassRun run = Run(R"(
    g (float[2,0,4] x) => (float[] y) <int64[2] a = {0, 8}, int64[3] b = {0, 5, 0}> {
      r = Reshape<allowzero = 1>(x, a)
      y = Reshape<allowzero = 1>(r, b)
    })");
  CHECK(run.Operators() == "Reshape");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("negative axes count against each node's own rank, with sizes that are unknown") {
  const PassRun run = Run(R"(
    g (float[2,3] x) => (int64[] y) <int64[1] last = {-1}, int64[1] third = {-3}> {
      found = NonZero(x)
      u = Unsqueeze(found, last)
      y = Unsqueeze(u, third)
    })");
  CHECK(run.Operators() == "NonZero Unsqueeze");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("a Transpose of unit axes is a reshape, and reshapes around one fold into it") {
  const PassRun run = Run(R"(
    g (float[1,5,6] x) => (float[] y, float[] z) <int64[3] heads = {5, 2, 3}, int64[1] first = {0}> {
      y = Transpose<perm = [1, 0, 2]>(x)
      r = Reshape(x, heads)
      t = Transpose<perm = [1, 0, 2]>(r)
      u = Unsqueeze(t, first)
      z = Transpose<perm = [0, 1, 3, 2]>(u)
    })");
  CHECK(run.GoldenDiff("chain_to_transpose") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("a reshape that cuts across transposed axes stays") {
  const PassRun run = Run(R"(
    g (float[2,3] x) => (float[] y) <int64[2] s = {2, 3}> {
      t = Transpose(x)
      r = Reshape(t, s)
      y = Transpose(r)
    })");
  CHECK(run.Unchanged());
}

TEST_CASE("a computed target reads past a reshape only if its zeros would copy alike") {
  const PassRun run = Run(R"(
    g (float[2,3,4] x, int64[1] s, int64[2] t) => (float[] y, float[] z) {
      f = Flatten(x)
      y = Reshape(f, s)
      z = Reshape(f, t)
    })");
  CHECK(run.GoldenDiff("reshape_of_reshape") == "");
  CHECK(run.MissedAt("z") == "zeros_copy_alike");
  CHECK(run.Mismatch({}, {{"s", I64({1}, {24})}, {"t", I64({2}, {-1, 0})}}) == "");
}

TEST_CASE("a Gather of every position in order is a reshape") {
  const PassRun run = Run(R"(
    g (float[N,4] x) => (float[] y, float[] z)
        <int64[2,2] ordered = {0, 1, 2, -1}, int64[2,2] shuffled = {0, 2, 1, 3}> {
      y = Gather<axis = 1>(x, ordered)
      z = Gather<axis = 1>(x, shuffled)
    })");
  CHECK(run.GoldenDiff("gather_in_order") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("a reduction keeps or drops its own axes") {
  const PassRun run = Run(R"(
    g (float[N,3,4] x) => (float[] y, float[] z, float[] w, float[] kept) <int64[1] one = {1}> {
      sum = ReduceSum(x, one)
      y = Squeeze(sum, one)
      most = ReduceMax<keepdims = 0>(x, one)
      z = Unsqueeze(most, one)
      kept = ReduceMin(x, one)
      w = Squeeze(kept, one)
    })");
  CHECK(run.GoldenDiff("reshape_of_reduction") == "");
  CHECK(run.MissedAt("w") == "no_outside_use");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("a flattened global pool is a reduction, except of an image") {
  const PassRun run = Run(R"(
    g (float[N,3,4] x, float[N,3,4,4] image) => (float[] y, float[] z) {
      p = GlobalAveragePool(x)
      y = Flatten(p)
      q = GlobalAveragePool(image)
      z = Flatten(q)
    })");
  CHECK(run.GoldenDiff("flattened_global_pool") == "");
  CHECK(run.Mismatch() == "");
}

}  // namespace
}  // namespace tenon::testing
