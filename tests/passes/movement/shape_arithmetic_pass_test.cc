#include "tests/harness/pass_run.h"

namespace tenon::testing {
namespace {

PassRun Run(std::string_view text, const Weights& weights = {}, int64_t opset = 21) {
  return RunPass("shape_arithmetic_pass", text, weights, {.opset = opset});
}

TEST_CASE("a fixed size is a constant, even of a tensor that has dynamic ones") {
  const PassRun run = Run(R"(
    g (float[N,6] x) => (int64 y) <int64 one = {1}> {
      s = Shape(x)
      c = Gather(s, one)
      y = Mul(c, c)
    })");
  CHECK(run.GoldenDiff("fixed_size") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("sizes that stay in place become zeros, which suit an empty tensor too") {
  const PassRun run = Run(R"(
    g (float[N,T,6] x) => (float[] y) <int64[2] heads = {2, 3}> {
      s = Shape<end = 2>(x)
      t = Concat<axis = 0>(s, heads)
      y = Reshape<allowzero = 1>(x, t)
    })");
  CHECK(run.GoldenDiff("zeros") == "");
  CHECK(run.Mismatch({{"N", 2}, {"T", 5}}) == "");
  CHECK(run.Mismatch({{"T", 0}}) == "");
}

TEST_CASE("one size that moves becomes -1 beside numbers") {
  const PassRun run = Run(R"(
    g (float[N,T,6] x) => (float[] y) <int64[1] six = {6}> {
      s = Shape<end = 2>(x)
      rows = ReduceProd(s)
      t = Concat<axis = 0>(rows, six)
      y = Reshape(x, t)
    })");
  CHECK(run.GoldenDiff("wildcard") == "");
  CHECK(run.Mismatch({{"N", 2}}) == "");
}

TEST_CASE("a size beside a -1 cannot be zero anywhere else either") {
  const PassRun run = Run(R"(
    g (float[N,H,W] x) => (float[] y, float[] z) <int64[2] rows = {0, -1}> {
      n = Shape<end = 1>(x)
      s = Shape<start = 1>(x)
      area = ReduceProd(s)
      t = Concat<axis = 0>(n, area)
      y = Reshape(x, t)
      z = Reshape(x, rows)
    })");
  CHECK(run.GoldenDiff("learnt_not_zero") == "");
  CHECK(run.Mismatch({{"N", 2}, {"H", 0}}) == "");
}

TEST_CASE("no -1 is put beside a size that may be zero, unless one was there") {
  const PassRun run = Run(R"(
    g (float[N,H,W] x, float[M,H,W] w) => (float[] y, float[] z) <int64[1] rest = {-1}> {
      n = Shape<end = 1>(x)
      s = Shape<start = 1>(x)
      area = ReduceProd(s)
      t = Concat<axis = 0>(n, area)
      y = Reshape(x, t)
      m = Shape<end = 1>(w)
      u = Concat<axis = 0>(m, rest)
      z = Reshape(w, u)
    })");
  CHECK(run.MissedAt("y") == "constant_target");
  CHECK(run.GoldenDiff("wildcard_beside_zero") == "");
  CHECK(run.Mismatch({{"N", 2}, {"H", 5}}) == "");
}

TEST_CASE("two dynamic sizes that trade places stay computed") {
  const PassRun run = Run(R"(
    g (float[A,B] x) => (float[] y) {
      a = Shape<end = 1>(x)
      b = Shape<start = 1>(x)
      t = Concat<axis = 0>(b, a)
      y = Reshape(x, t)
    })");
  CHECK(run.MissedAt("y") == "constant_target");
  CHECK(run.Operators() == "Shape Gather Reshape");
  CHECK(run.Mismatch({{"A", 2}, {"B", 5}}) == "");
}

TEST_CASE("a size that depends on data is followed back to the tensor that has it") {
  const PassRun run = Run(R"(
    g (float[4,6] x, bool[4] keep) => (float[] y) <int64[2] heads = {2, 3}> {
      kept = Compress<axis = 0>(x, keep)
      n = Shape<end = 1>(kept)
      t = Concat<axis = 0>(n, heads)
      y = Reshape(kept, t)
    })");
  CHECK(run.GoldenDiff("traced") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("Expand and Slice say 'as it is' with constants") {
  const PassRun run = Run(R"(
    g (float[N,1] x) => (float[] e, float[] all, float[] but_one, float[] but_two)
        <int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}> {
      n = Shape<end = 1>(x)
      t = Concat<axis = 0>(n, two)
      e = Expand(x, t)
      all = Slice(x, one, n)
      less_one = Sub(n, one)
      but_one = Slice(x, zero, less_one)
      less_two = Sub(n, two)
      but_two = Slice(x, less_two, n)
    })");
  CHECK(run.GoldenDiff("expand_and_slice") == "");
  for (const int64_t n : {0, 1, 2, 5}) CHECK(run.Mismatch({{"N", n}}) == "");
}

constexpr std::string_view kSizesTwice = R"(
  g (float[N,T] x, bool c) => (float[] y, float[] z)
      <int64 i0 = {0}, int64 i1 = {1}, int64[1] axis = {0}, int64[1] four = {4}> {
    r = Relu(x)
    s = Shape(r)
    n = Gather(s, i0)
    t = Gather(s, i1)
    n1 = Unsqueeze(n, axis)
    t1 = Unsqueeze(t, axis)
    sizes = Concat<axis = 0>(n1, t1, four)
    y = ConstantOfShape(sizes)
    z = If(c) <
      then_branch = a () => (float[] u) {
        inner = Shape(y)
        u = ConstantOfShape(inner)
      },
      else_branch = b () => (float[] v) {
        v = ConstantOfShape(t1)
      }>
  })";

TEST_CASE("sizes are read once, from the input, for nested graphs too") {
  const PassRun run = Run(kSizesTwice);
  CHECK(run.GoldenDiff("once") == "");
  for (const double c : {0, 1}) {
    CHECK(run.Mismatch({{"N", 2}}, {{"c", Tensor::Scalar(DType::kBool, c)}}) == "");
  }
}

TEST_CASE("an opset whose Shape has no range gets a Gather") {
  const PassRun run = Run(kSizesTwice, {}, 13);
  CHECK(run.Operators() ==
        "Shape Gather Concat ConstantOfShape ConstantOfShape ConstantOfShape If");
  CHECK(run.Mismatch({{"N", 2}}) == "");
}

TEST_CASE("one branch does not read what the other computes") {
  const PassRun run = Run(R"(
    g (float[N] x, bool c) => (float[] y) {
      y = If(c) <then_branch = a () => (float[] u) { s = Shape(x) u = ConstantOfShape(s) },
                 else_branch = b () => (float[] v) { t = Shape(x) v = ConstantOfShape(t) }>
    })");
  CHECK(run.Unchanged());
}

}  // namespace
}  // namespace tenon::testing
