#include "tests/harness/pass_run.h"

namespace tenon::testing {
namespace {

PassRun Run(std::string_view text, const Weights& weights = {}, int64_t opset = 21) {
  return RunPass("slice_concat_chain_pass", text, weights, {.opset = opset});
}

TEST_CASE("slices compose at every size") {
  const PassRun run = Run(R"(
    g (float[N,T] x) => (float[] y, float[] z)
        <int64[1] a = {1}, int64[1] b = {9}, int64[1] two = {2}, int64[1] axis = {0},
         int64[1] back = {-1}, int64[2] starts = {1, -2}, int64[2] ends = {3, 100}> {
      strided = Slice(x, a, b, axis, two)
      y = Slice(strided, starts, ends)
      trimmed = Slice(x, a, back)
      z = Slice(trimmed, two, back)
    })");
  CHECK(run.GoldenDiff("slice_of_slice") == "");
  for (const int64_t n : {0, 1, 3, 4, 6, 12}) CHECK(run.Mismatch({{"N", n}}) == "");
}

TEST_CASE("the start of a tail depends on the size") {
  const PassRun run = Run(R"(
    g (float[N] x) => (float[] y) <int64[1] a = {-4}, int64[1] b = {100}, int64[1] one = {1}> {
      tail = Slice(x, a, b)
      y = Slice(tail, one, b)
    })");
  CHECK(run.MissedAt("y") == "bounds_compose");
}

TEST_CASE("Gather drops or keeps an axis by itself") {
  const PassRun run = Run(R"(
    g (float[N,3,4] x) => (float[] y, float[] z, float[] w, float[] shared)
        <int64[1] one = {1}, int64[1] two = {2}, int64 last = {-1}> {
      s = Slice(x, one, two, one)
      y = Squeeze(s, one)
      picked = Gather<axis = 2>(x, last)
      z = Unsqueeze(picked, two)
      shared = Slice(x, one, two, two)
      w = Squeeze(shared, two)
    })");
  CHECK(run.GoldenDiff("gather") == "");
  CHECK(run.MissedAt("w") == "no_outside_use");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("a part of a Concat comes from its operand, unless it straddles two") {
  const PassRun run = Run(R"(
    g (float[2,N] a, float[3,N] b) => (float[] whole, float[] row, float[] across, float[] sum)
        <int64[1] one = {1}, int64[1] two = {2}, int64[1] end = {99}, int64 last = {-1},
         int64[2] sizes = {2, 3}> {
      c = Concat<axis = 0>(a, b)
      part = Slice(c, two, end)
      whole = Relu(part)
      row = Gather(c, last)
      across = Slice(c, one, end)
      p, q = Split(c, sizes)
      sum = Add(q, q)
    })");
  CHECK(run.GoldenDiff("part_of_concat") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("a Concat takes in inner ones, and joins what is adjacent") {
  const PassRun run = Run(R"(
    g (float[6] x, float[N] d, float[0] none, float[2] u, float[1] v) => (float[] y)
        <int64[1] one = {1}, int64[1] three = {3}, int64[1] five = {5}> {
      left = Slice(x, one, three)
      right = Slice(x, three, five)
      inner = Concat<axis = -1>(right, none, u)
      p, q = Split<num_outputs = 2>(x)
      y = Concat<axis = 0>(d, left, inner, v, p, q, q, p)
    })",
                          {"u", "v"});
  CHECK(run.GoldenDiff("shorten_concat") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("an inner Concat that is shared, or on another axis, stays") {
  const PassRun run = Run(R"(
    g (float[2,2] a, float[2,4] b) => (float[] y, float[] shared) {
      wide = Concat<axis = 1>(a, a)
      shared = Concat<axis = 0>(b, b)
      y = Concat<axis = 0>(wide, shared)
    })");
  CHECK(run.Unchanged());
}

TEST_CASE("a roll is a Gather, unless its rows are short") {
  const PassRun run = Run(R"(
    g (float[N,5,16] x) => (float[] y, float[] z)
        <int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] end = {99}> {
      tail = Slice(x, two, end, one)
      head = Slice(x, zero, two, one)
      y = Concat<axis = 1>(tail, head)
      right = Slice(x, two, end, two)
      left = Slice(x, zero, two, two)
      z = Concat<axis = 2>(right, left)
    })");
  CHECK(run.GoldenDiff("reordered_rows") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("borders add up if both are of one constant") {
  const PassRun run = Run(R"(
    g (float[N,3] x) => (float[] y, float[] z, float[] w)
        <int64[4] a = {1, 0, 0, 2}, int64[4] b = {0, 1, 1, 1}, float zero = {0}, float one = {1}> {
      p = Pad(x, a)
      y = Pad(p, b, zero)
      q = Pad(x, a)
      z = Pad(q, b, one)
      r = Pad<mode = "reflect">(x, a)
      w = Pad<mode = "reflect">(r, b)
    })");
  CHECK(run.GoldenDiff("pad_of_pad") == "");
  CHECK(run.MissedAt("z") == "same_border");
  CHECK(run.MissedAt("w") == "same_border");
  CHECK(run.Mismatch() == "");
}

}  // namespace
}  // namespace tenon::testing
