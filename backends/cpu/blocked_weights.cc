#include "backends/cpu/blocked_weights.h"

#include <algorithm>
#include <cstring>

#include "ir/narrow.h"
#include "ops/fused/blocked_matmul.h"

namespace tenon {
namespace {

using blocked_matmul::kPanelColumns;

int64_t BlockCount(const BlockedWeights& w) { return (w.depth + w.block_size - 1) / w.block_size; }

// A [panels, rows, kPanelColumns] array of `Entry`, as a tensor with the axes `entry_shape` added.
template <typename Entry>
Tensor InPanels(DType dtype, const Ints& entry_shape, int64_t rows, int64_t columns,
                const auto& entry_at) {
  Ints shape = {(columns + kPanelColumns - 1) / kPanelColumns, rows, kPanelColumns};
  shape.insert(shape.end(), entry_shape.begin(), entry_shape.end());
  Tensor packed = Tensor::Allocate(dtype, shape);
  auto* to = reinterpret_cast<Entry*>(packed.mutable_bytes());
  for (int64_t first = 0; first < columns; first += kPanelColumns) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = first; column < first + kPanelColumns; ++column)
        *to++ = column < columns ? entry_at(row, column) : Entry{};
    }
  }
  return packed;
}

template <typename Entry>
Entry Load(const std::byte* from) {
  Entry entry;
  std::memcpy(&entry, from, sizeof(entry));
  return entry;
}

// Flipping the sign bit adds the same to a signed level and to its zero point.
int SignBit(const PackedMatrix& levels) {
  const DType dtype = levels.tensor.dtype();
  const bool is_signed = dtype == DType::kInt8 || dtype == DType::kInt4 || dtype == DType::kInt2;
  return is_signed ? 1 << (levels.bits - 1) : 0;
}

// Nibbles 0 1 2 3 4 5 6 7 become 0 4 1 5 2 6 3 7.
uint32_t Interleaved(uint32_t word) {
  word = (word & 0xFF0000FF) | (word << 8 & 0x00FF0000) | (word >> 8 & 0x0000FF00);
  return (word & 0xF00FF00F) | (word << 4 & 0x0F000F00) | (word >> 4 & 0x00F000F0);
}

}  // namespace

Tensor BlockedWeights::PackLevels() const {
  const int bits = packed_bits(), per_word = 32 / bits;
  const std::byte* from = levels.tensor.bytes();
  const uint32_t signs = SignBit(levels) * (bits == 4 ? 0x11111111U : 0x01010101U);
  const bool has_words =
      levels.bits == bits && levels.row_step == 1 && levels.column_step * bits % 8 == 0;
  const auto word_at = [&](int64_t word, int64_t column) {
    const int64_t row = word * per_word, count = std::min<int64_t>(per_word, depth - row);
    const int64_t first = row * levels.row_step + column * levels.column_step;
    uint32_t codes = 0;
    if (has_words && count == per_word) {
      codes = Load<uint32_t>(from + (first * bits >> 3));
    } else {
      for (int i = 0; i < count; ++i)
        codes |= uint32_t{PackedCode(from, levels.bits, first + i * levels.row_step)} << (i * bits);
    }
    return (bits == 4 ? Interleaved(codes) : codes) ^ signs;
  };
  return InPanels<uint32_t>(DType::kUInt8, {4}, BlockCount(*this) * block_size / per_word, columns,
                            word_at);
}

Tensor BlockedWeights::PackScales() const {
  const Tensor wide = scales.tensor.Cast(DType::kFloat32);
  const auto scale_at = [&, from = wide.data<float>()](int64_t block, int64_t column) {
    return from[block * scales.row_step + column * scales.column_step];
  };
  return InPanels<float>(DType::kFloat32, {}, BlockCount(*this), columns, scale_at)
      .Cast(scales.tensor.dtype());
}

Tensor BlockedWeights::PackZeroPoints() const {
  const int middle = 1 << (packed_bits() - 1), sign = SignBit(levels);
  const bool given = zero_points.tensor.defined();
  if (!given && (default_zero_point ^ sign) == middle) return {};
  bool all_middle = true;
  const auto zero_at = [&, from = zero_points.tensor.bytes()](int64_t block, int64_t column) {
    const int64_t index = block * zero_points.row_step + column * zero_points.column_step;
    const int zero =
        (given ? PackedCode(from, zero_points.bits, index) : default_zero_point) ^ sign;
    all_middle &= zero == middle;
    return static_cast<uint8_t>(zero);
  };
  const Tensor packed = InPanels<uint8_t>(DType::kUInt8, {}, BlockCount(*this), columns, zero_at);
  return all_middle ? Tensor() : packed;
}

}  // namespace tenon
