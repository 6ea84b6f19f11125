// What a decomposition does with sizes and attributes that no real model has.
#include "ops/index_table.h"

#include "ops/graph_builder.h"
#include "tests/harness/harness.h"
#include "tests/harness/run_op.h"

namespace tenon::testing {
namespace {

// In a nested graph, where a node that its type rule refuses is kept.
void Decompose(const char* op, const std::vector<const char*>& types,
               const Attributes& attributes) {
  Model model(Ops());
  const std::unique_ptr<Graph> body = GraphBuilder(model.graph()).NewBody("body");
  GraphBuilder builder(*body);
  Values inputs;
  inputs.reserve(types.size());
  for (const char* type : types) inputs.push_back(builder.AddInput("x", ParseType(type)));
  builder.Decompose(builder.EmitNode(op, inputs, attributes, 1));
}

TEST_CASE("a vast declared size makes no vast table") {
  CHECK(IndexTable(3, [](int64_t i) { return 2 * i; }) == Ints{0, 2, 4});
  const char* wide = "float32[1, 1099511627776]";
  const char* refusal = "a table of 1099511627776 entries";
  CHECK_ERROR(Decompose("tenon.ChannelShuffle", {wide}, {{"groups", 2}}), refusal);
  CHECK_ERROR(Decompose("tenon.Rotary", {wide, wide, wide}, {}), refusal);
  const char* one_head = "float32[1, 1, 1, 2]";
  CHECK_ERROR(Decompose("Attention", {"float32[1, 1099511627776, 1, 2]", one_head, one_head}, {}),
              refusal);
  CHECK_ERROR(Decompose("GroupNormalization", {wide, "float32[?]", "float32[?]"},
                        {{"num_groups", 1 << 30}}),
              "a table of 1073741824 entries");
}

TEST_CASE("a decomposition refuses the ill-typed node that it cannot compute with") {
  const char* row = "float32[1, 1]";
  CHECK_ERROR(Decompose("tenon.ChannelShuffle", {row}, {{"groups", 0}}), "must be positive");
  CHECK_ERROR(Decompose("tenon.Rotary", {row, row, row}, {}), "do not make pairs");
  CHECK_ERROR(Decompose("tenon.FullyConnectedLayerNorm", {row}, {}), "nothing to add up");
  CHECK_ERROR(Decompose("GroupNormalization", {"float32[]", row, row}, {{"num_groups", 1}}),
              "has no channels");
  const char* packed = "float32[1, 1, 2]";
  const char* heads = "float32[1, 2, 1, 2]";
  CHECK_ERROR(Decompose("Attention", {packed, packed, packed}, {{"q_num_heads", 0}}),
              "'q_num_heads' must be from 1");
  CHECK_ERROR(Decompose("Attention", {"float32[1, 1, 1, 2]", heads, heads}, {}),
              "is not a multiple of 2");
  CHECK_ERROR(Decompose("Attention", {heads, heads, heads}, {{"qk_matmul_output_mode", 4}}),
              "must be from 0 to 3");
  CHECK_ERROR(Decompose("RotaryEmbedding", {packed, packed, packed}, {{"num_heads", 0}}),
              "'num_heads' must be from 1");
}

}  // namespace
}  // namespace tenon::testing
