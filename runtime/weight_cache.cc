#include "runtime/weight_cache.h"

#include <map>
#include <mutex>
#include <utility>

namespace tenon {

struct WeightCache::State {
  std::mutex mutex;
  std::map<std::pair<const Value*, std::string>, Tensor> packed;
  size_t byte_size = 0;
};

WeightCache::WeightCache() : state_(std::make_unique<State>()) {}
WeightCache::~WeightCache() = default;

Tensor WeightCache::Get(const Value& constant, const std::string& format,
                        const std::function<Tensor()>& pack) {
  const std::lock_guard lock(state_->mutex);
  Tensor& packed = state_->packed[{&constant, format}];
  if (!packed.defined()) {
    packed = pack();
    state_->byte_size += packed.byte_size();
  }
  return packed;
}

size_t WeightCache::byte_size() const {
  const std::lock_guard lock(state_->mutex);
  return state_->byte_size;
}

}  // namespace tenon
