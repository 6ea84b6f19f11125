#include "tests/backends/accelerator/legalize/lowering.h"

namespace tenon::testing {
namespace {

const char* const kPass = "rank_legalize_pass";

Lowering Chip(std::initializer_list<std::string_view> lacked = {}) {
  return {.target = ChipWithout(lacked, R"("max_rank": 4,)")};
}

// `body` makes `r` from `a`, of [2, 3, 2, 3, 2, 2], and `b`, of [2, 1, 2, 1, 2, 1].
std::string AtRank6(std::string_view body) {
  return Format(R"(g (float[144] x, float[8] z) => (y)
      <int64[6] sa = {{2,3,2,3,2,2}}, int64[6] sb = {{2,1,2,1,2,1}}, int64[1] flat = {{-1}},
       int64[2] one = {{1,1}}, int64[2] three = {{3,3}}, int64[2] odd = {{1,3}}> {{
    a = Reshape(x, sa)
    b = Reshape(z, sb)
    {}
    y = Reshape(r, flat) }})",
                body);
}

const char* const kWindows =
    "g (float[1,2,3,2,3,4] x) => (y) { y = Transpose<perm=[0,1,3,2,4,5]>(x) }";

TEST_CASE("axes that stay neighbours are transposed as one") {
  const PassRun run = Legalize(kPass, kWindows, Chip());
  CHECK(run.GoldenDiff("windows") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("each kind of operator comes to fit") {
  for (const char* body : {
           "r = Transpose<perm=[5,3,1,4,2,0]>(a)",
           "r = Transpose<perm=[0,3,5,1,2,4]>(a)",
           "r = Relu(a)",
           "r = Sub(a, b)",
           "r = Expand(b, sa)",
           "r = MatMul(a, b)",
           "r = Slice(a, one, three, odd)",
           "r = ReduceMax<keepdims=0>(a, odd)",
           "r = ReduceMean(a, odd)",
           "r = ReduceL1<noop_with_empty_axes=1>(a)",
           "t = Tanh(a) r = Concat<axis=3>(a, t)",
           "r = Gather<axis=1>(a, one)",
           "r = Softmax<axis=1>(a)",
           "p, q = Split<axis=2, num_outputs=2>(a) r = Mul(p, q)",
       }) {
    CHECK(LoweringFault(AtRank6(body), Chip()) == "");
  }
}

TEST_CASE("no tensor of high rank is left between two legalised nodes") {
  const PassRun run = Legalize(kPass, AtRank6("t = Relu(a) r = Sub(t, b)"), Chip());
  for (const Node& node : run.model().graph().nodes()) CHECK(node.output()->rank() <= 4);
  CHECK(run.Mismatch() == "");
}

TEST_CASE("a node with no view of lower rank is kept") {
  CHECK(Legalize(kPass, kWindows).Unchanged());
  CHECK(Legalize(kPass, "g (float[1,1,2,2,2] x) => (y) { y = MaxPool<kernel_shape=[2,2,2]>(x) }",
                 Chip())
            .MissedAt("y") == "known_operator");
  CHECK(Legalize(kPass, "g (float[2,2,2,2,2] x, int64[1] a) => (y) { y = ReduceMax(x, a) }", Chip())
            .MissedAt("y") == "constant_operands");
  CHECK(Legalize(kPass, "g (float[N,2,2,2,2] x) => (y) { y = Relu(x) }", Chip()).MissedAt("y") ==
        "fixed_sizes");
  CHECK(Legalize(kPass, kWindows, Chip({"Reshape"})).MissedAt("y") == "pieces_fit");
}

}  // namespace
}  // namespace tenon::testing
