#include "tests/harness/pass_run.h"

namespace tenon::testing {
namespace {

constexpr const char* kPass = "common_subexpression_elimination_pass";

TEST_CASE("equal nodes merge, whatever their defaults, operand order or copy of a constant") {
  const PassRun run = RunPass(kPass, R"(
    g (float[N,3] x, float[N,3] z) => (float[N,3] y) <float two = {2}, float also_two = {2}> {
      a = Add(x, z)
      b = Add(z, x)
      c = Softmax(a)
      d = Softmax<axis = -1>(b)
      e = Pow(c, two)
      f = Pow(d, also_two)
      y = Mul(e, f)
    })");
  CHECK(run.GoldenDiff("equal") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("nodes that differ in an attribute, in order or in a left-out operand stay") {
  CHECK(RunPass(kPass, R"(
    g (float[4] x, float[4] z) => (float[?] y) <float c = {0.5}, int64[1] n = {1}> {
      a = LeakyRelu<alpha = 0.1>(x)
      b = LeakyRelu(x)
      d = Sub(x, z)
      e = Sub(z, x)
      f = Clip(x, c)
      h = Clip(x, "", c)
      i = ConstantOfShape<value = float[1] {1}>(n)
      j = ConstantOfShape<value = float[1] {2}>(n)
      k, l = Split<num_outputs = 2>(x)
      m, o, p, q = Split<num_outputs = 4>(x)
      y = Concat<axis = 0>(a, b, d, e, f, h, i, j, k, m)
    })")
            .Unchanged());
}

TEST_CASE("a branch uses earlier outer nodes, but not its sibling's") {
  const PassRun run = RunPass(kPass, R"(
    g (float[3] x, bool c) => (float[3] y) {
      outer = Exp(x)
      r = If(c) <then_branch = t () => (float[3] u) { a = Exp(x) b = Sin(x) u = Add(a, b) },
                 else_branch = e () => (float[3] v) { d = Sin(x) v = Neg(d) }>
      later = Sin(x)
      y = Sum(outer, r, later)
    })");
  CHECK(run.Operators() == "Exp Sin Add Sin Neg If Sin Sum");
  CHECK(run.Mismatch({}, {{"c", Tensor::Scalar(DType::kBool, 1)}}) == "");
}

TEST_CASE("two Ifs merge if their branches are alike") {
  const PassRun run = RunPass(kPass, R"(
    g (float[3] x, bool c) => (float[3] y) {
      p = If(c) <then_branch = t () => (float[3] u) { a = Exp(x) u = Sub(a, x) },
                 else_branch = e () => (float[3] v) { v = Neg(x) }>
      q = If(c) <then_branch = t () => (float[3] u2) { a2 = Exp(x) u2 = Sub(a2, x) },
                 else_branch = e () => (float[3] v2) { v2 = Neg(x) }>
      r = If(c) <then_branch = t () => (float[3] u3) { a3 = Exp(x) u3 = Sub(x, a3) },
                 else_branch = e () => (float[3] v3) { v3 = Neg(x) }>
      y = Sum(p, q, r)
    })");
  CHECK(run.Operators() == "Exp Sub Neg If Exp Sub Neg If Sum");
  CHECK(run.Mismatch({}, {{"c", Tensor::Scalar(DType::kBool, 1)}}) == "");
}

TEST_CASE("random, quantising and unknown operators are not merged") {
  const PassRun run = RunPass(kPass, R"(
    g (int8[2] q, float step) => (float[2] y) {
      r1 = RandomUniform<shape = [2]>()
      r2 = RandomUniform<shape = [2]>()
      d1 = DequantizeLinear(q, step)
      d2 = DequantizeLinear(q, step)
      u1 = custom.Next(step)
      u2 = custom.Next(step)
      y = Sum(r1, r2, d1, d2, u1, u2)
    })");
  CHECK(run.Unchanged());
  CHECK(run.MissedAt("r2") == "plain_operator");
}

}  // namespace
}  // namespace tenon::testing
