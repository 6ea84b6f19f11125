#include "passes/lowering/blocked_weights.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "ir/narrow.h"
#include "ops/fused/blocked_matmul.h"

namespace tenon {
namespace {

using blocked_matmul::kPanelColumns;

int64_t BlockCount(const BlockedWeights& w) { return (w.depth + w.block_size - 1) / w.block_size; }

Ints PanelShape(int64_t rows, int64_t columns) {
  return {(columns + kPanelColumns - 1) / kPanelColumns, rows, kPanelColumns};
}

// Fills and returns `packed`, which is an array of `Entry` with the PanelShape.
template <typename Entry>
Tensor InPanels(Tensor packed, int64_t columns, const auto& entry_at) {
  const int64_t rows = packed.dim(1);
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

Tensor HugePages::Take(const Ints& shape) {
  constexpr size_t kLeastBytes = 64 << 10, kMostBytes = 4 << 20;
  constexpr int64_t kBlockBytes = 32 << 20;
  const auto bytes = static_cast<size_t>(ElementCount(shape));
  if (bytes < kLeastBytes || bytes > kMostBytes) return Tensor::Allocate(DType::kUInt8, shape);
  if (!block_ || used_ + bytes > block_->byte_size()) {
    block_ = std::make_shared<const Tensor>(Tensor::Allocate(DType::kUInt8, {kBlockBytes}));
    used_ = 0;
  }
  const std::byte* first = block_->bytes() + std::exchange(used_, used_ + bytes);
  return Tensor::Share(DType::kUInt8, shape, {block_, first}, bytes);
}

Tensor BlockedWeights::PackLevels(HugePages& memory) const {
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
  Ints shape = PanelShape(BlockCount(*this) * block_size / per_word, columns);
  shape.push_back(sizeof(uint32_t));
  return InPanels<uint32_t>(memory.Take(shape), columns, word_at);
}

Tensor BlockedWeights::PackScales() const {
  const Tensor wide = scales.tensor.Cast(DType::kFloat32);
  const auto scale_at = [&, from = wide.data<float>()](int64_t block, int64_t column) {
    return from[block * scales.row_step + column * scales.column_step];
  };
  return InPanels<float>(Tensor::Allocate(DType::kFloat32, PanelShape(BlockCount(*this), columns)),
                         columns, scale_at)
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
  const Tensor packed = InPanels<uint8_t>(
      Tensor::Allocate(DType::kUInt8, PanelShape(BlockCount(*this), columns)), columns, zero_at);
  return all_middle ? Tensor() : packed;
}

}  // namespace tenon
