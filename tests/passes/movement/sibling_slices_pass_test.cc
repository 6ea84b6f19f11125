#include "tests/harness/pass_run.h"

namespace tenon::testing {
namespace {

PassRun Run(std::string_view text, const Weights& weights = {}, int64_t opset = 21) {
  return RunPass("sibling_slices_pass", text, weights, {.opset = opset});
}

TEST_CASE("slices that share out an axis are a Split, in any order") {
  const PassRun run = Run(R"(
    g (float[N,5] x) => (float[] a, float[] b)
        <int64[1] zero = {0}, int64[1] two = {2}, int64[1] end = {99}, int64[1] axis = {-1}> {
      b = Slice(x, two, end, axis)
      a = Slice(x, zero, two, axis)
    })");
  CHECK(run.GoldenDiff("slices") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("slices that leave a part out stay") {
  const PassRun run = Run(R"(
    g (float[5] x) => (float[] a, float[] b)
        <int64[1] zero = {0}, int64[1] two = {2}, int64[1] four = {4}> {
      a = Slice(x, zero, two)
      b = Slice(x, two, four)
    })");
  CHECK(run.MissedAt("b") == "whole_axis");
}

TEST_CASE("Gathers are a Split only if reshapes follow") {
  const PassRun run = Run(R"(
    g (float[2,6] x, float[2,6] other) => (float[] a, float[] b, float[] c, float[] d)
        <int64 zero = {0}, int64 last = {-1}, int64[2] s = {2, 3}> {
      p = Gather(x, zero)
      q = Gather(x, last)
      a = Reshape(p, s)
      b = Reshape(q, s)
      c = Gather(other, zero)
      d = Gather(other, last)
    })");
  CHECK(run.GoldenDiff("gathers") == "");
  CHECK(run.Mismatch() == "");
}

}  // namespace
}  // namespace tenon::testing
