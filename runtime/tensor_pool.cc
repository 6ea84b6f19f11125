#include "runtime/tensor_pool.h"

#include <algorithm>
#include <bit>
#include <map>
#include <mutex>
#include <utility>

#include "support/fork.h"

namespace tenon {
namespace {

// Eight sizes to each power of two, so that a cache that grows by a token mostly keeps its block.
size_t BlockSize(size_t bytes) {
  const size_t step = std::max<size_t>(std::bit_floor(bytes) / 8, 64);
  return (bytes / step + (bytes % step == 0 ? 0 : 1)) * step;
}

}  // namespace

struct TensorPool::Shelf {
  ForkSafeMutex mutex;
  // By size. Those that came back since the last Trim, and before it.
  std::multimap<size_t, Tensor> fresh, stale;

  Tensor Take(size_t size) {
    const std::scoped_lock lock(mutex);
    for (auto* blocks : {&fresh, &stale}) {
      if (const auto block = blocks->extract(size)) return std::move(block.mapped());
    }
    return Tensor::Allocate(DType::kUInt8, {static_cast<int64_t>(size)});
  }

  void Put(Tensor block) {
    const std::scoped_lock lock(mutex);
    fresh.emplace(block.byte_size(), std::move(block));
  }
};

TensorPool::TensorPool() : shelf_(std::make_shared<Shelf>()) {}

Tensor TensorPool::Take(const TensorSpec& spec) {
  const size_t bytes = spec.byte_size();
  Tensor block = shelf_->Take(BlockSize(bytes));
  const std::byte* address = block.bytes();
  auto give_back = [block = std::move(block),
                    pool = std::weak_ptr(shelf_)](const std::byte*) mutable {
    if (const std::shared_ptr<Shelf> shelf = pool.lock()) shelf->Put(std::move(block));
  };
  return Tensor::Share(spec.dtype, spec.shape, {address, std::move(give_back)}, bytes);
}

void TensorPool::Trim() {
  const std::scoped_lock lock(shelf_->mutex);
  shelf_->stale = std::exchange(shelf_->fresh, {});
}

}  // namespace tenon
