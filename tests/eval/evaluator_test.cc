#include "eval/indexing.h"
#include "tests/harness/harness.h"

namespace tenon::testing {
namespace {

TEST_CASE("a transpose larger than a tile puts every element in its place") {
  for (const DType dtype : {DType::kInt16, DType::kInt32}) {
    for (const Ints& shape : {Ints{3, 37, 70}, {1, 64, 32}, {1, 33, 33}}) {
      const Tensor x = Random(dtype, shape, 1, 0, 30000);
      const Tensor y = Transposed(x, {2, 0, 1});
      Ints index(3, 0);
      do {
        REQUIRE(y.IntAt((index[2] * shape[0] + index[0]) * shape[1] + index[1]) ==
                x.IntAt((index[0] * shape[1] + index[1]) * shape[2] + index[2]));
      } while (NextIndex(index, shape));
    }
  }
}

TEST_CASE("evaluation stops at its limits") {
  const auto endless = Parse(R"(g (float[1] x, bool go) => (float[1] y) {
    y = Loop(, go, x) <body = b (int64 i, bool c, float[1] v) => (bool d, float[1] w) { d = Identity(c)  w = Neg(v) }> })");
  const std::vector<Datum> inputs = {F32({1}, {1}), Tensor::Scalar(DType::kBool, 1)};
  CHECK_ERROR(Reference()->Run(endless->graph(), inputs, {.max_steps = 100}),
              "(ExecutionTimeout) Loop 'y'");

  const auto huge = Parse("g (int64[1] s) => (float[?] y) { y = ConstantOfShape(s) }");
  CHECK_ERROR(Reference()->Run(huge->graph(), {I64({1}, {1000})}, {.max_bytes = 3999}),
              "(ResourceExhausted)");
  CHECK(
      Reference()->Run(huge->graph(), {I64({1}, {1000})}, {.max_bytes = 4000})[0].tensor().size() ==
      1000);
}

TEST_CASE("an unknown operator is refused by name") {
  const auto model = Parse("g (float[1] x) => (float[1] y) { y = custom.Relu(x) }");
  CHECK(Reference()->Supports(*model->graph().first()).reason() == "tenon cannot run custom.Relu");
  CHECK_ERROR(Reference()->Run(model->graph(), {F32({1}, {1})}), "(Unimplemented) custom.Relu 'y'");
}

}  // namespace
}  // namespace tenon::testing
