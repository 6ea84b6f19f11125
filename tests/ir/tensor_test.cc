#include "ir/tensor.h"

#include <cmath>
#include <cstring>

#include "tests/harness/harness.h"

namespace tenon::testing {
namespace {

uint16_t Bits(DType dtype, double value) {
  uint16_t bits = 0;
  std::memcpy(&bits, Tensor::Scalar(dtype, value).bytes(), sizeof bits);
  return bits;
}

TEST_CASE("16-bit floats round to nearest even") {
  CHECK(Bits(DType::kFloat16, 1) == 0x3C00);
  CHECK(Bits(DType::kFloat16, 2049) == 0x6800);
  CHECK(Bits(DType::kFloat16, 2051) == 0x6802);
  CHECK(Bits(DType::kFloat16, 65520) == 0x7C00);
  CHECK(Bits(DType::kBFloat16, 257) == 0x4380);
  CHECK(Bits(DType::kBFloat16, 259) == 0x4382);
  CHECK(Highest(DType::kFloat16) == 65504);
}

TEST_CASE("casts truncate, wrap, and keep all 64 bits") {
  CHECK(F32({3}, {-1.9, 1.9, NAN}).Cast(DType::kInt32).ToInts() == Ints{-1, 1, 0});
  CHECK(I64({1}, {200}).Cast(DType::kInt8).ToInts() == Ints{-56});
  CHECK(F32({2}, {0.1, 0}).Cast(DType::kBool).ToInts() == Ints{1, 0});
  CHECK(I64({1}, {INT64_MAX - 1}).Cast(DType::kUInt64).IntAt(0) == INT64_MAX - 1);
  CHECK(I64({1}, {-1}).Cast(DType::kUInt64).Cast(DType::kFloat64).DoubleAt(0) == 0x1p64);
}

TEST_CASE("a type holds another only if no value is lost") {
  CHECK(HoldsEveryValue(DType::kFloat32, DType::kBFloat16));
  CHECK(HoldsEveryValue(DType::kFloat16, DType::kUInt8));
  CHECK(HoldsEveryValue(DType::kInt16, DType::kUInt8));
  CHECK_FALSE(HoldsEveryValue(DType::kFloat32, DType::kInt32));
  CHECK_FALSE(HoldsEveryValue(DType::kFloat16, DType::kBFloat16));
  CHECK_FALSE(HoldsEveryValue(DType::kUInt64, DType::kInt8));
}

TEST_CASE("a shape that cannot exist is refused") {
  CHECK_ERROR(Tensor::Allocate(DType::kFloat32, {2, -1}), "(InvalidArgument)");
  CHECK_ERROR(Tensor::Allocate(DType::kFloat32, {INT64_MAX, 2}), "(ResourceExhausted)");
  CHECK_ERROR(Tensor::Allocate(DType::kFloat32, {int64_t{1} << 50}), "(ResourceExhausted)");
  CHECK_ERROR(F32({1}, {0}).DoubleAt(1), "(OutOfRange)");
}

TEST_CASE("a narrow tensor is packed from the low bits up, and prints its values") {
  const Tensor levels = Tensor::FromInts(DType::kInt4, {3}, {1, -2, 7});
  REQUIRE(levels.byte_size() == 2);
  CHECK(std::to_integer<int>(levels.bytes()[0]) == 0xE1);
  CHECK(std::to_integer<int>(levels.bytes()[1]) == 0x07);
  CHECK(ToString(levels) == "int4[3] {1, -2, 7}");
  CHECK(ToString(Tensor::FromDoubles(DType::kFloat8E4M3FN, {2}, {0.3, -1e9})) ==
        "float8e4m3fn[2] {0.3125, -448}");
}

}  // namespace
}  // namespace tenon::testing
