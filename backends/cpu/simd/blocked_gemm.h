// Matrix products whose weights are 4- or 8-bit levels, with a scale and a zero point for each
// block of a column; or are 16-bit floats. Each routine runs on the calling thread.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/simd/plane.h"

namespace tenon::cpu {

// Laid out as ops/fused/blocked_matmul.h says, and so the same for every instruction set.
struct BlockedMatrix {
  static constexpr int64_t kPanelColumns = 16;

  // With 0 there are no levels: each block is one row, and its scales are the weights themselves.
  int bits = 4;
  // Otherwise a multiple of 16.
  int64_t block_size = 0;
  int64_t blocks = 0;
  const uint8_t* levels = nullptr;
  const std::byte* scales = nullptr;
  FloatFormat scale_format = FloatFormat::kFloat32;
  // Null if each is the middle level.
  const uint8_t* zero_points = nullptr;

  // How many blocks of a strip stay in the second-level cache as floats, beside the rows of `a`.
  int64_t cached_blocks() const;
};

// c = activation(a b + bias + addend). No size is zero.
struct BlockedProduct {
  // Many rows meet the weights a strip of so many columns at a time.
  static constexpr int64_t kStripColumns = 64;
  // The sum of its levels has 16 bits.
  static constexpr int64_t kLongestRoundedBlock = 256;

  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  // Dense and row-major.
  const float* a = nullptr;
  // If not null, what RoundRows made of `a`. The sum over each block is then one of integers.
  const std::byte* rounded = nullptr;
  BlockedMatrix b = {};
  float* c = nullptr;
  // One per column, or null.
  const float* bias = nullptr;
  // Null, or laid out like `c`, which it may be.
  const float* addend = nullptr;
  Epilogue activation = {};

  // Of one row of `rounded`: each block's levels, then their scale and a multiple of their sum.
  int64_t rounded_row_bytes() const { return b.blocks * (b.block_size + 8); }
  // For each thread.
  int64_t scratch_bytes() const;
};

// Rounds those rows of `a` to int8, a block at a time, as ONNX Runtime does: the block's largest
// magnitude becomes 127, and ties go to the even level.
void RoundRows(const BlockedProduct& product, int64_t first, int64_t end, std::byte* rounded);

// A part of `c`. Its columns start at a panel.
struct ProductPart {
  int64_t first_row = 0;
  int64_t end_row = 0;
  int64_t first_column = 0;
  int64_t end_column = 0;
};

void Multiply(const BlockedProduct& product, const ProductPart& part, std::byte* scratch);

}  // namespace tenon::cpu
