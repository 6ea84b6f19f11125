#include "facts/cost.h"

#include "support/make_error.h"
#include "tests/harness/harness.h"

namespace tenon::testing {
namespace {

// Of the one node of a graph with these inputs.
std::string Cost(Dim (*measure)(const Node&), const char* inputs, const char* node) {
  const auto model = Parse(Format(
      R"(<ir_version: 10, opset_import: ["": 21, "tenon": 1, "acme": 1]> g ({}) => (y) {{ y = {} }})",
      inputs, node));
  return ToString(measure(*model->graph().last()));
}

TEST_CASE("a product costs two operations per multiply-add, and sizes stay symbolic") {
  CHECK(Cost(Flops, "float[n,5] a, float[5,7] b", "MatMul(a, b)") == "70*n");
  CHECK(Cost(Flops, "float[5,2] a, float[5,7] b, float[7] c", "Gemm<transA = 1>(a, b, c)") ==
        "154");
  CHECK(Cost(Flops, "float[4,2,5] a, float[4,5,7] b",
             R"(Einsum<equation = "...ij, ...jk -> ...ik">(a, b))") == "560");
  // 6 maps of 4 x 4, each from 2 channels of 3 x 3.
  CHECK(Cost(Flops, "float[1,4,6,6] x, float[6,2,3,3] w", "Conv<group = 2>(x, w)") == "3456");
  // Each of 8 elements is spread over 3 maps of 2 x 2.
  CHECK(Cost(Flops, "float[1,2,2,2] x, float[2,3,2,2] w", "ConvTranspose(x, w)") == "192");
  // 10 steps through 8 x 3 and 8 x 2 weights.
  CHECK(Cost(Flops, "float[5,2,3] x, float[1,8,3] w, float[1,8,2] r",
             "LSTM<hidden_size = 2>(x, w, r)") == "800");
}

TEST_CASE("other steps cost one per element, moves nothing, and unknown operators are unknown") {
  CHECK(Cost(Flops, "float[n,1] a, float[3] b", "Add(a, b)") == "3*n");
  CHECK(Cost(Flops, "float[1,1,4,4] x", "MaxPool<kernel_shape = [2, 2]>(x)") == "36");
  CHECK(Cost(Flops, "float[2,3] x", "ReduceSum(x)") == "6");
  CHECK(Cost(Flops, "float[2,3] x", "Transpose(x)") == "0");
  CHECK(Cost(Flops, "float[2,3] x", "acme.Secret(x)") == "?");
}

TEST_CASE("a fused operator costs what its pieces do") {
  CHECK(Cost(Flops, "float[n,5] x, float[5,7] w, float[7] b", "tenon.FullyConnected(x, w, b)") ==
        "77*n");
}

TEST_CASE("bytes are those read and written") {
  CHECK(Cost(BytesMoved, "float[n,5] a, float[5,7] b", "MatMul(a, b)") == "48*n + 140");
  CHECK(Cost(BytesMoved, "float[1000,4] table, int64[2] i", "Gather(table, i)") == "80");
  CHECK(Cost(BytesMoved, "float[2,3] x", "Flatten(x)") == "0");
  CHECK(Cost(BytesMoved, "float[2,3] x", "Shape(x)") == "16");
  CHECK(ByteSize(Type::OfTensor(DType::kInt4, Dims{3})) == 2);
}

}  // namespace
}  // namespace tenon::testing
