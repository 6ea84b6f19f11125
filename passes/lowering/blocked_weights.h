// Packs block-quantised weights into the operands of a tenon.BlockedMatMul.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "ir/tensor.h"

namespace tenon {

// Memory for packed levels. Tensors that are too small for huge pages of their own share some,
// since a product with one row spends much of its time on misses in the TLB.
class HugePages {
 public:
  // uint8, and uninitialised.
  Tensor Take(const Ints& shape);

 private:
  std::shared_ptr<const Tensor> block_;
  size_t used_ = 0;
};

// A matrix within a tensor's bytes. Entry (row, column) is number `row * row_step + column *
// column_step` among those of `bits` bits each.
struct PackedMatrix {
  Tensor tensor = {};
  int bits = 0;
  int64_t row_step = 0;
  int64_t column_step = 0;
};

// A [depth, columns] matrix of levels of 2, 4 or 8 bits, signed if their tensor's type is. The
// scales and the zero points have a row for each block.
struct BlockedWeights {
  int64_t depth = 0;
  int64_t columns = 0;
  int64_t block_size = 0;
  PackedMatrix levels = {};
  PackedMatrix scales = {};
  PackedMatrix zero_points = {};
  // What every zero point is if their tensor is undefined.
  int default_zero_point = 0;

  // Of the packed levels.
  int packed_bits() const { return levels.bits == 8 ? 8 : 4; }

  // These need a block size that is a multiple of blocked_matmul::kBlockUnit.
  Tensor PackLevels(HugePages& memory) const;
  Tensor PackScales() const;
  // Undefined if the node can do without them.
  Tensor PackZeroPoints() const;
};

}  // namespace tenon
