// Each decomposition must give what the operator's own kernel gives.

#include "ops/outline.h"
#include "tests/harness/harness.h"

namespace tenon::testing {
namespace {

// Runs the last node of a graph both ways, on random inputs, with every symbolic size 2. Returns
// the operators of its decomposition.
std::string CheckDecomposition(const std::string& text, double magnitude = 1,
                               double tolerance = 1e-5) {
  CAPTURE(text);
  const std::unique_ptr<Model> model = Parse(text, 24);
  const Node& node = *model->graph().last();
  std::vector<Operand> operands;
  std::vector<Datum> inputs;
  std::vector<Datum> present;
  for (const Value* value : node.inputs()) {
    operands.push_back({value ? &value->type() : nullptr, nullptr});
    inputs.emplace_back();
    if (!value) continue;
    Ints shape;
    for (const Dim& size : *value->type().shape)
      shape.push_back(size.IsNumber() ? size.number() : 2);
    if (value->constant()) {
      inputs.back() = *value->constant();
    } else {
      inputs.back() = Random(value->dtype(), shape, inputs.size(), -magnitude, magnitude);
    }
    present.push_back(inputs.back());
  }

  const std::unique_ptr<Model> outline = OutlineDecomposition(node, operands);
  const std::vector<Datum> expected = Reference()->Run(node, inputs);
  const std::vector<Datum> actual = Reference()->Run(outline->graph(), present);
  REQUIRE(actual.size() == expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    CHECK(Mismatch(actual[i], expected[i], tolerance, tolerance) == "");
  }
  std::string ops;
  for (const Node& piece : outline->graph().nodes()) ops += piece.op().id + " ";
  return ops;
}

TEST_CASE("LayerNormalization decomposes as PyTorch spells it") {
  CHECK(CheckDecomposition(R"(g (float[N,3,4] x, float[4] s, float[4] b) => (y) {
          y = LayerNormalization(x, s, b) })") ==
        "ReduceMean Sub Pow ReduceMean Add Sqrt Div Mul Add ");
  CheckDecomposition(R"(g (double[N,3,4] x, double[3,4] s) => (y, mean, inverse) {
    y, mean, inverse = LayerNormalization<axis = 1, epsilon = 0.5>(x, s) })");
}

TEST_CASE("RMSNormalization decomposes as PyTorch spells it") {
  CHECK(CheckDecomposition(R"(g (float[N,3,4] x, float[4] s) => (y) {
          y = RMSNormalization<axis = -2, epsilon = 0.5>(x, s) })") ==
        "Pow ReduceMean Add Sqrt Div Mul Mul ");
}

TEST_CASE("GroupNormalization decomposes at any rank") {
  for (const std::string shape : {"N,6", "N,6,3,W", "0,6,3"}) {
    CheckDecomposition("g (float[" + shape + R"(] x, float[6] s, float[6] b) => (y) {
      y = GroupNormalization<num_groups = 2, epsilon = 0.5>(x, s, b) })");
  }
}

TEST_CASE("a decomposition squares float16 values in stash_type, where they do not overflow") {
  for (const std::string op : {"LayerNormalization", "RMSNormalization"}) {
    CheckDecomposition("g (float16[3,8] x, float16[8] s) => (y) { y = " + op + "(x, s) }", 2000,
                       4e-3);
  }
}

TEST_CASE("Attention decomposes with grouped heads, a past, a short mask and a soft cap") {
  for (const std::string stage : {"0", "1", "2", "3"}) {
    CheckDecomposition(R"(
      g (float[B,S,16] q, float[B,3,8] k, float[B,3,6] v, float[S,4] mask, float[B,2,P,4] pk,
         float[B,2,P,3] pv) => (y, keys, values, scores) {
        y, keys, values, scores = Attention<q_num_heads = 4, kv_num_heads = 2, is_causal = 1,
            softcap = 0.5, qk_matmul_output_mode = )" +
                       stage + ">(q, k, v, mask, pk, pv) }");
  }
}

TEST_CASE("Attention decomposes when padding or the mask hides every key from a query") {
  CheckDecomposition(R"(
    g (float[2,H,2,4] q, float[2,H,3,4] k, float[2,H,3,5] v) => (y)
      <bool[2,3] mask = {1, 0, 1, 0, 0, 0}, int64[2] counts = {3, 0}> {
      y = Attention<scale = 2.0, softmax_precision = 11>(q, k, v, mask, , , counts) })");
}

TEST_CASE("RotaryEmbedding decomposes, whole or in part, with either pairing") {
  for (const std::string pairing : {"interleaved = 0", "interleaved = 1"}) {
    CheckDecomposition(R"(g (float[B,3,S,4] x, float[B,S,2] cos, float[B,S,2] sin) => (y) {
      y = RotaryEmbedding<)" +
                       pairing + ">(x, cos, sin) }");
    CheckDecomposition(R"(
      g (float[B,3,12] x, float[5,2] cos, float[5,2] sin) => (y) <int64[1,3] at = {4, 0, 2}> {
        y = RotaryEmbedding<num_heads = 2, rotary_embedding_dim = 4, )" +
                       pairing + ">(x, cos, sin, at) }");
  }
}

}  // namespace
}  // namespace tenon::testing
