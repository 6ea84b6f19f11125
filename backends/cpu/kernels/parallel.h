#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include <cstdint>

namespace tenon::cpu {

// Calls `body(first, end)` on parts of [0, count), one part per thread. `cost` is an item's, in
// elements touched: a job too small to repay waking a thread runs on the caller's. An exception
// from any part is thrown again here.
void ParallelFor(int threads, int64_t count, int64_t cost,
                 llvm::function_ref<void(int64_t first, int64_t end)> body);

// Inside ParallelFor's body, a number below `threads` that no other running part has.
int PartNumber();

}  // namespace tenon::cpu
