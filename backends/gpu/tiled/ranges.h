// Threads, loops, and indices that may lie past the edge of a tensor.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "backends/gpu/codegen/kernel_writer.h"

namespace tenon::gpu {

inline constexpr int64_t kLanes = KernelWriter::kLanes;

// The least power of two that is `count` or more.
int64_t PowerOfTwoFor(int64_t count);

// kLanes if `extent` is made of whole vectors, else 1.
inline int64_t LanesFor(const Size& extent) { return extent.IsMultipleOf(kLanes) ? kLanes : 1; }

// A launch along one axis, and a thread's place in it.
struct Grid {
  Grid(KernelWriter& writer, const Size& groups, int64_t threads);
  // With a thread for each of `count` items, and perhaps some to spare.
  static Grid Covering(KernelWriter& writer, const Size& count);

  Index item() const { return group * threads + thread; }
  KernelSource Finish(KernelWriter& writer) const;

  Size groups;
  int64_t threads;
  Index group;
  Index thread;
};

// For Loop. An array stays in registers only if the loops that index it are unrolled wholly,
// which takes a fixed count.
inline constexpr int64_t kWholly = 0;

// Writes `body` for each index in [0, count), `unroll` of them to a turn.
void Loop(KernelWriter& writer, const Size& count, int64_t unroll,
          const std::function<void(const Index&)>& body);

// Collects the conditions under which some indices are in range. What it returns is valid only
// where they all hold.
class Bounds {
 public:
  explicit Bounds(KernelWriter& writer) : writer_(writer) {}

  // `index`, which may be negative, as one in [0, extent).
  Index Inside(const Index& index, const Size& extent);
  // The same for `first + lane`, with one condition for all lanes if `first` and `extent` allow.
  Index Inside(const Index& first, const Index& lane, const Size& extent);

  std::string condition() const;
  // What `read` gives, whose reads of memory give 0 where a condition fails.
  std::string Read(const std::function<std::string()>& read) const;
  // Writes `body` under the conditions.
  void If(const std::function<void()>& body) const;

 private:
  KernelWriter& writer_;
  std::vector<std::string> conditions_;
};

}  // namespace tenon::gpu
