#include "runtime/plan/memory_plan.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <tuple>
#include <utility>

namespace tenon {
namespace {

// A best-fit allocator of offsets.
class Gaps {
 public:
  size_t Take(size_t bytes) {
    const auto fit = by_size_.lower_bound({bytes, 0});
    if (fit != by_size_.end()) {
      const auto [size, offset] = *fit;
      Remove(offset, size);
      if (size > bytes) Add(offset + bytes, size - bytes);
      return offset;
    }
    const size_t offset = MergeWithGapBefore(end_);
    end_ = offset + bytes;
    return offset;
  }

  void Release(size_t offset, size_t bytes) {
    size_t end = offset + bytes;
    if (const auto after = by_offset_.find(end); after != by_offset_.end()) {
      end += after->second;
      Remove(after->first, after->second);
    }
    const size_t start = MergeWithGapBefore(offset);
    Add(start, end - start);
  }

  size_t end() const { return end_; }

 private:
  // Removes the gap that ends at `offset` and returns its start; `offset` if there is none.
  size_t MergeWithGapBefore(size_t offset) {
    const auto after = by_offset_.lower_bound(offset);
    if (after == by_offset_.begin()) return offset;
    const auto [start, size] = *std::prev(after);
    if (start + size != offset) return offset;
    Remove(start, size);
    return start;
  }
  void Add(size_t offset, size_t size) {
    by_offset_.emplace(offset, size);
    by_size_.emplace(size, offset);
  }
  void Remove(size_t offset, size_t size) {
    by_offset_.erase(offset);
    by_size_.erase({size, offset});
  }

  std::map<size_t, size_t> by_offset_;
  std::set<std::pair<size_t, size_t>> by_size_;
  size_t end_ = 0;
};

}  // namespace

MemoryPlan PlanMemory(std::span<const Lifetime> buffers) {
  // Within a step, every buffer is taken before any is released.
  std::vector<std::tuple<size_t, bool, size_t>> events;
  for (size_t index = 0; index < buffers.size(); ++index) {
    if (buffers[index].bytes == 0) continue;
    events.emplace_back(buffers[index].first, false, index);
    events.emplace_back(buffers[index].last, true, index);
  }
  std::sort(events.begin(), events.end());

  Gaps gaps;
  std::vector<size_t> offsets(buffers.size());
  for (const auto& [step, releases, index] : events) {
    const size_t bytes =
        (buffers[index].bytes + kArenaAlignment - 1) / kArenaAlignment * kArenaAlignment;
    if (releases) {
      gaps.Release(offsets[index], bytes);
    } else {
      offsets[index] = gaps.Take(bytes);
    }
  }
  return {std::move(offsets), gaps.end()};
}

}  // namespace tenon
