// Runs a kernel that the mock NVRTC has compiled for the host, with a fiber for each thread.
#pragma once

#include <array>
#include <cstdint>

namespace mock {

// Waits for the warp, and gives the value of the lane whose number is this one's xor `lane_mask`.
// With a negative mask it waits for the whole block.
using Exchange = uint64_t (*)(uint64_t value, int lane_mask);
// One thread's work. `position` always holds the running thread's threadIdx, then its blockIdx.
using Entry = void (*)(void* const* arguments, const unsigned* position, Exchange exchange);

using Sizes = std::array<unsigned, 3>;

// For one caller at a time.
void RunGrid(Entry entry, void* const* arguments, Sizes grid, Sizes block);

}  // namespace mock
