#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include <cstdint>

namespace tenon::cpu {

// Calls `body(first, end)` on parts of [0, count), one part per thread. `cost` is an item's, in
// elements touched: a job too small to repay sharing runs on the caller's thread, as does one that
// starts inside another. An exception from any part is thrown again here.
void ParallelFor(int threads, int64_t count, int64_t cost,
                 llvm::function_ref<void(int64_t first, int64_t end)> body);

// The same, but a thread takes its part in shrinking pieces, and then helps with the others': cores
// differ in speed from moment to moment. A piece is a multiple of `unit` items, or ends a part.
// Those that a thread takes of its own part follow one another.
void ParallelInPieces(int threads, int64_t count, int64_t cost, int64_t unit,
                      llvm::function_ref<void(int64_t first, int64_t end)> body);

// Inside either's body, a number below `threads` that no other running part has.
int PartNumber();

}  // namespace tenon::cpu
