#pragma once

#include <cstdint>

#include "backends/cpu/kernels/operands.h"
#include "backends/cpu/simd/blocked_gemm.h"
#include "backends/cpu/simd/gemm.h"

namespace tenon::cpu {

// Shares one product among threads.
void MultiplyInParallel(int threads, const MatrixProduct& product);
// `scratch` has the product's scratch bytes for each thread.
void MultiplyInParallel(int threads, const BlockedProduct& product, std::byte* scratch);

// Packs `count` matrices of `depth` by `columns`, which lie one after the other, each row-major or,
// if `transposed`, column-major. Matrix i starts at i * PackedSize(...).
void PackMatrices(int threads, const float* from, int64_t count, int64_t depth, int64_t columns,
                  bool transposed, float* to);
// The same, of operand `input`.
PackedOperand PackedMatrices(const KernelRequest& request, size_t input, int64_t count,
                             int64_t depth, int64_t columns, bool transposed, ScratchPlan& scratch);

}  // namespace tenon::cpu
