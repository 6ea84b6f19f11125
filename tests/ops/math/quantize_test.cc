#include "tests/ops/math/values.h"

namespace tenon::testing {
namespace {

TEST_CASE("quantising rounds ties to even before it adds the zero point, then saturates") {
  const Tensor x = Floats({0.5, 1.5, 2.5, -0.5, -1.5, 1e9, -kInf});
  CHECK_GIVES(RunOp("QuantizeLinear", {x, F32({}, {1}), I8({1})}), I8({1, 3, 3, 1, -1, 127, -128}));
  CHECK_GIVES(RunOp("QuantizeLinear", {x, F32({}, {1})}), U8({0, 2, 2, 0, 0, 255, 0}));
}

TEST_CASE("the quotient is taken in the scale's precision") {
  // 0.75 / 0.1f is 7.4999999 exactly, and 7.5 in float32.
  const std::vector<Datum> inputs = {Floats({0.75}), Floats({0.1})};
  CHECK_GIVES(RunOp("QuantizeLinear", inputs), U8({8}));
  CHECK_GIVES(RunOp("QuantizeLinear", inputs, {{"precision", DType::kFloat64}}), U8({7}));
}

TEST_CASE("the last block may be short") {
  const Tensor x = I8({1, 1, 1, 1, 1, 1}).Reshaped({3, 2});
  CHECK_GIVES(
      RunOp("DequantizeLinear", {x, F32({2, 2}, {1, 2, 3, 4}), I8({0, 0, 0, -1}).Reshaped({2, 2})},
            {{"axis", -2}, {"block_size", 2}}),
      F32({3, 2}, {1, 2, 1, 2, 3, 8}));
}

TEST_CASE("scales and zero points must suit the tensor") {
  const auto quantize = [](const char* scale, const char* zero, const Attributes& attributes = {}) {
    return TypeOp("QuantizeLinear", {"float32[n, 5]", scale, zero}, attributes);
  };
  CHECK(quantize("float32[5]", "int4[5]") == "int4[n, 5]");
  CHECK(quantize("float32[]", "", {{"axis", 7}, {"output_dtype", DType::kInt16}}) == "int16[n, 5]");
  CHECK_ERROR(quantize("float32[4]", ""), "per-axis scale");
  CHECK_ERROR(quantize("float32[0]", ""), "per-axis scale");
  CHECK_ERROR(quantize("float32[5]", "", {{"axis", 2}}), "out of range");
  CHECK_ERROR(quantize("float32[5]", "uint8[4]"), "zero point");
  CHECK_ERROR(quantize("float32[]", "uint8[5]"), "zero point");
  CHECK_ERROR(quantize("float32[7, 2]", "", {{"block_size", 2}}), "blocked scale");
  CHECK_ERROR(quantize("float32[]", "", {{"block_size", -1}}), "negative");
  CHECK_ERROR(quantize("float32[]", "uint8[]", {{"output_dtype", DType::kInt8}}), "output_dtype");
  CHECK_ERROR(TypeOp("DequantizeLinear", {"int8[2]", "float32[]", "uint8[]"}), "one element type");
  CHECK(TypeOp("DequantizeLinear", {"uint4[n]", "float16[]"}) == "float16[n]");
}

TEST_CASE("a tensor of zeros, or of nothing, gets a scale of 1") {
  for (const Tensor& x : {Floats({0, 0}), Floats({})}) {
    const std::vector<Datum> results = RunOpResults("DynamicQuantizeLinear", {x}, {}, 3);
    CHECK_GIVES(results[0], Tensor::Zeros(DType::kUInt8, x.shape()));
    CHECK_GIVES(results[1], F32({}, {1}));
    CHECK_GIVES(results[2], Tensor::Scalar(DType::kUInt8, 0));
  }
}

TEST_CASE("a list of parameters runs down the rows of A, and along the columns of B") {
  const Tensor a = U8({1, 2, 13, 14}).Reshaped({2, 2});
  const Tensor b = I8({1, 5, 0, 7}).Reshaped({2, 2});
  // [[1, 2], [3, 4]] times [[1, 0], [0, 2]].
  CHECK_GIVES(RunOp("MatMulInteger", {a, b, U8({0, 10}), I8({0, 5})}),
              Integers({1, 4, 3, 8}, DType::kInt32).Reshaped({2, 2}));
  CHECK_GIVES(RunOp("QLinearMatMul", {a, Floats({1, 2}), U8({0, 10}), b, Floats({1, 10}),
                                      I8({0, 5}), Floats({0.5}), U8({1})}),
              U8({3, 81, 13, 255}).Reshaped({2, 2}));
  CHECK_ERROR(RunOp("MatMulInteger", {a, b, U8({0, 1, 2})}), "a zero point");
  CHECK_ERROR(RunOp("MatMulInteger", {a, b, {}, I8({0, 1}).Reshaped({2, 1})}), "a zero point");
  CHECK_ERROR(TypeOp("MatMulInteger", {"int32[2, 2]", "int8[2, 2]"}), "8-bit");
}

}  // namespace
}  // namespace tenon::testing
