// How to read a tenon.BlockedMatMul node: activation(x w + bias + residual), where w is [K, N] and
//   w[k, n] = (level[k, n] - zero[k / block_size, n]) * scale[k / block_size, n].
//
// The attributes `depth` and `columns` are K and N. Columns are grouped into panels, and both they
// and the blocks are filled up. The scales, of any float type, and the uint8 zero points are
// [panels, blocks, kPanelColumns]. Zero points that are left out are 2^(bits - 1).
//
// The levels are uint8 [panels, words, kPanelColumns, 4]: a word is four bytes of one column, which
// is what one lane multiplies at a time. With 8 `bits` it holds four rows. With 4 it holds eight,
// the first four in its low nibbles. `rounds_input` allows a kernel to round each block of x to
// int8, as MatMulNBits's `accuracy_level` 4 does.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tenon::blocked_matmul {

inline constexpr const char* kOp = "tenon.BlockedMatMul";

// The places of its operands.
inline constexpr size_t kX = 0, kLevels = 1, kBias = 2, kResidual = 3, kScales = 4, kZeros = 5;

inline constexpr int64_t kPanelColumns = 16;
// Every `block_size` is a multiple of this.
inline constexpr int64_t kBlockUnit = 16;

}  // namespace tenon::blocked_matmul
