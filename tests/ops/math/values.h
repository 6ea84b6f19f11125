// Short ways to write the operands and expected results of the math operators.
#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "tests/harness/harness.h"
#include "tests/harness/run_op.h"

namespace tenon::testing {

inline constexpr double kInf = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
inline constexpr int64_t kMin = std::numeric_limits<int64_t>::min();
inline constexpr int64_t kMax = std::numeric_limits<int64_t>::max();

inline Tensor Floats(const std::vector<double>& values, DType dtype = DType::kFloat32) {
  return Tensor::FromDoubles(dtype, {std::ssize(values)}, values);
}
// For uint64, -1 is the largest value.
inline Tensor Integers(const Ints& values, DType dtype = DType::kInt64) {
  return Tensor::FromInts(dtype, {std::ssize(values)}, values);
}
inline Tensor U64(const Ints& values) { return Integers(values, DType::kUInt64); }
inline Tensor U8(const Ints& values) { return Integers(values, DType::kUInt8); }
inline Tensor I8(const Ints& values) { return Integers(values, DType::kInt8); }
inline Tensor Bools(const Ints& values) { return Integers(values, DType::kBool); }

}  // namespace tenon::testing

#define CHECK_GIVES(actual, ...) CHECK(::tenon::testing::Mismatch(actual, __VA_ARGS__) == "")
