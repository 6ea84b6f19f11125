#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace tenon {

// Offsets in an arena are multiples of this: a cache line, and the widest vector.
inline constexpr size_t kArenaAlignment = 64;

// A buffer that is in use from step `first` to step `last`, both included.
struct Lifetime {
  size_t bytes = 0;
  size_t first = 0;
  size_t last = 0;
};

struct MemoryPlan {
  std::vector<size_t> offsets;
  size_t bytes = 0;
};

// Places the buffers in one arena so that no two that are in use at once overlap. O(n log n).
MemoryPlan PlanMemory(std::span<const Lifetime> buffers);

}  // namespace tenon
