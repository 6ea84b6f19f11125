// What the decompositions of operators with packed weights share.
#pragma once

#include <cstdint>
#include <vector>

#include "ops/expr.h"

namespace tenon::contrib {

// The numbers that the codes of `bits` bits stand for: 0, 1, and so on.
std::vector<double> UnsignedCodes(int64_t bits);

// Makes each of `bytes` into the codes that it packs, along the last axis, whose size is fixed.
// Code c becomes `values[c]` as a `dtype`; how many values there are gives the width of a code.
Expr Unpack(const Expr& bytes, const std::vector<double>& values, DType dtype,
            bool high_bits_first = false);

// The first `count` entries of the last axis.
Expr Leading(const Expr& x, int64_t count);

// For each of `count` positions, the number of its block.
Expr BlockNumbers(Emitter& e, int64_t count, int64_t block_size);

// (levels - zeros) * scales. The parameters are per block of `axis`, and `blocks` gives each
// position's. The zeros may be a number.
Expr DequantizeBlocks(const Expr& levels, const Expr& scales, const Expr& zeros, int64_t axis,
                      const Expr& blocks);

// The attribute `bits`. Throws Unimplemented unless it is 2, 4 or 8.
int64_t WholeCodeBits(const Node& node);

}  // namespace tenon::contrib
