#include <memory>
#include <string>

#include "ops/graph_builder.h"
#include "tests/ops/math/values.h"

namespace tenon::testing {
namespace {

// Checks that the decomposition gives what the kernel does, whether or not it knows the operands'
// sizes. Returns the operators that it is made of when it does.
std::string Decomposed(const char* op, const std::vector<Datum>& inputs,
                       const Attributes& attributes = {}) {
  std::string spelling;
  for (const bool knows_sizes : {false, true}) {
    Model model(Ops());
    GraphBuilder builder(model.graph());
    Values operands;
    for (const Datum& input : inputs) {
      const Tensor& tensor = input.tensor();
      const Dims shape = knows_sizes ? ToDims(tensor.shape()) : Dims(tensor.rank());
      operands.push_back(builder.AddInput("x" + std::to_string(operands.size()),
                                          Type::OfTensor(tensor.dtype(), shape)));
    }
    const Node& node = builder.EmitNode(op, operands, attributes, 1);
    builder.SetOutputs(builder.Decompose(node));
    CHECK_GIVES(Reference()->Run(model.graph(), inputs)[0], RunOp(op, inputs, attributes));
    spelling.clear();
    for (const Node* part = node.next(); part; part = part->next()) {
      spelling += (spelling.empty() ? "" : " ") + part->op().id;
    }
  }
  return spelling;
}

std::string DecomposedEinsum(const char* equation, const std::vector<Ints>& shapes) {
  INFO(std::string(equation));
  std::vector<Datum> inputs;
  for (const Ints& shape : shapes) {
    inputs.emplace_back(Random(DType::kFloat32, shape, inputs.size()));
  }
  return Decomposed("Einsum", inputs, {{"equation", equation}});
}

TEST_CASE("activations decompose as PyTorch spells them") {
  const Tensor x = Random(DType::kFloat32, {64}, 1, -6, 6);
  CHECK(Decomposed("Swish", {x}) == "Sigmoid Mul");
  CHECK(Decomposed("Swish", {x}, {{"alpha", 1.702}}) == "Mul Sigmoid Mul");
  CHECK(Decomposed("HardSwish", {x}) == "HardSigmoid Mul");
  CHECK(Decomposed("Mish", {x}) == "Softplus Tanh Mul");
  CHECK(Decomposed("Gelu", {x}) == "Div Erf Add Mul Mul");
  CHECK(Decomposed("Gelu", {x}, {{"approximate", "tanh"}}) ==
        "Mul Mul Mul Add Mul Tanh Add Mul Mul");
  CHECK(Decomposed("CastLike", {x, I8({1, 2})}) == "Cast");
}

TEST_CASE("decomposed comparisons are false for NaN") {
  const std::vector<Datum> inputs = {Floats({0, 1, 2, kNan}), Floats({1})};
  CHECK(Decomposed("LessOrEqual", inputs) == "Less Equal Or");
  CHECK(Decomposed("GreaterOrEqual", inputs) == "Greater Equal Or");
}

TEST_CASE("common Einsums need no Reshape") {
  CHECK(DecomposedEinsum("bsd,dh->bsh", {{2, 3, 4}, {4, 5}}) == "MatMul");
  CHECK(DecomposedEinsum("bhid,bhjd->bhij", {{2, 3, 4, 5}, {2, 3, 6, 5}}) == "Transpose MatMul");
  CHECK(DecomposedEinsum("...ij,...jk", {{2, 1, 3, 4}, {1, 5, 4, 2}}) == "MatMul");
  CHECK(DecomposedEinsum("ij,ij->ij", {{2, 3}, {2, 3}}) == "Mul");
  CHECK(DecomposedEinsum("ijk->ki", {{2, 3, 4}}) == "ReduceSum Transpose");
  CHECK(DecomposedEinsum("ij", {{2, 3}}) == "");
}

TEST_CASE("any Einsum without a diagonal decomposes") {
  DecomposedEinsum("bshd,hde->bse", {{2, 3, 4, 5}, {4, 5, 6}});
  DecomposedEinsum("bqc,bchw->bqhw", {{2, 3, 4}, {2, 4, 5, 6}});
  DecomposedEinsum("bhwc,hkc->bhwk", {{2, 3, 4, 5}, {3, 6, 5}});
  DecomposedEinsum("...ij,...jk", {{3, 4}, {2, 5, 4, 2}});
  DecomposedEinsum("i,i", {{4}, {4}});
  DecomposedEinsum("i,j->ji", {{2}, {3}});
  DecomposedEinsum("ij,j", {{2, 3}, {3}});
  DecomposedEinsum("bi,bi->b", {{2, 3}, {2, 3}});
  DecomposedEinsum(",ij->j", {{}, {2, 3}});
  DecomposedEinsum("xij,jky->ki", {{5, 2, 3}, {3, 4, 6}});
  DecomposedEinsum("bi,oij,bj->bo", {{2, 3}, {4, 3, 5}, {2, 5}});
  DecomposedEinsum("ijk,jkl->il", {{2, 0, 3}, {0, 3, 4}});
  DecomposedEinsum("bij,bjkl->bikl", {{2, 3, 4}, {2, 4, 0, 5}});
}

TEST_CASE("an Einsum that takes a diagonal says why it does not decompose") {
  CHECK_ERROR(DecomposedEinsum("ii->i", {{2, 2}}), "diagonal");
}

}  // namespace
}  // namespace tenon::testing
