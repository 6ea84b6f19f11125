#include "tests/harness/pass_run.h"

namespace tenon::testing {
namespace {

PassRun Run(std::string_view text, const Weights& weights = {}, int64_t opset = 21) {
  return RunPass("scatter_chain_pass", text, weights, {.opset = opset});
}

TEST_CASE("a read of one side of an assignment does not wait for it") {
  const PassRun run = Run(R"(
    g (float[4,N] x, float[2,N] u) => (float[] old, float[] fresh, float[] both)
        <int64[2,1] rows = {1, 2}, int64 last = {3}, int64 third = {2}, int64[1] zero = {0},
         int64[1] two = {2}> {
      s = ScatterND(x, rows, u)
      old = Gather(s, last)
      fresh = Gather(s, third)
      both = Slice(s, zero, two)
    })");
  CHECK(run.GoldenDiff("read_of_scatter") == "");
  CHECK(run.MissedAt("both") == "one_side");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("assignments to columns are a Concat, with what they leave") {
  const PassRun run = Run(R"(
    g (float[2,4] x, float[2,1] a, float[2,2] b) => (float[] y)
        <int64[2,1,2] last = {0, 3, 1, 3}, int64[2,2,2] first = {0, 0, 0, 1, 1, 0, 1, 1}> {
      s = ScatterND(x, last, a)
      y = ScatterND(s, first, b)
    })");
  CHECK(run.GoldenDiff("scatters_to_concat") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("indices that are expanded column by column are read too") {
  const PassRun run = Run(R"(
    g (float[2,5] x, float[2,2] u) => (float[] y)
        <int64[2,1,1] rows = {0, 1}, int64[2,1] columns = {1, 2}, int64[3] box = {2, 2, 1}> {
      r = Expand(rows, box)
      c = Expand(columns, box)
      indices = Concat<axis = -1>(r, c)
      y = ScatterND(x, indices, u)
    })");
  CHECK(run.Operators() == "Slice Slice Concat");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("assignments that overlap, are out of order or accumulate stay") {
  const PassRun run = Run(R"(
    g (float[3] x, float[2] a, float[3] b) => (float[] y, float[] z, float[] w)
        <int64[2,1] low = {0, 1}, int64[2,1] high = {1, 2}, int64[3,1] mixed = {0, 2, 1},
         int64[3,1] all = {0, 1, 2}> {
      s = ScatterND(x, low, a)
      y = ScatterND(s, high, a)
      z = ScatterND(x, mixed, b)
      w = ScatterND<reduction = "add">(x, all, b)
    })");
  CHECK(run.Unchanged());
}

}  // namespace
}  // namespace tenon::testing
