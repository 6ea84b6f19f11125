#include "runtime/plan/arena.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include "runtime/plan/memory_plan.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon {

Arena::~Arena() { std::free(data_); }

std::byte* Arena::Reserve(size_t bytes) {
  if (data_ && bytes <= capacity_) return data_;
  constexpr size_t kHugePage = size_t{2} << 20;
  // A decoder asks for a little more at every token, so growth is geometric.
  const size_t wanted = std::max(bytes, capacity_ + capacity_ / 4);
  const size_t alignment = wanted >= kHugePage ? kHugePage : kArenaAlignment;
  std::free(data_);
  capacity_ = (wanted / alignment + 1) * alignment;
  data_ = static_cast<std::byte*>(std::aligned_alloc(alignment, capacity_));
  if (!data_) {
    capacity_ = 0;
    throw ResourceExhausted("cannot allocate {} for the model's tensors", FormatBytes(bytes));
  }
  if (alignment == kHugePage) madvise(data_, capacity_, MADV_HUGEPAGE);
  return data_;
}

}  // namespace tenon
