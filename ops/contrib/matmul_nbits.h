// How to read a com.microsoft.MatMulNBits node: x * w + bias, where w is [K, N] and
//   w[k, n] = (level[n, k] - zero[n, k / block_size]) * scale[n, k / block_size].
//
// The levels are unsigned codes of `bits` bits, packed as ir/narrow.h says into uint8
// [N, blocks, block_size * bits / 8]; so the last block is padded. The scales have N * blocks
// elements of x's type. The zeros are like the scales; or uint8 and packed, with each n's padded to
// whole bytes; or left out, and then 2^(bits - 1). If the groups are given, they replace
// k / block_size. `accuracy_level` 4 allows a kernel to round each block of x to int8.
#pragma once

#include <cstddef>
#include <string_view>

namespace tenon::matmul_nbits {

inline constexpr std::string_view kOp = "com.microsoft.MatMulNBits";

// The places of its operands.
inline constexpr size_t kX = 0, kLevels = 1, kScales = 2, kZeros = 3, kGroups = 4, kBias = 5;

}  // namespace tenon::matmul_nbits
