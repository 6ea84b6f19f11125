#include "runtime/weight_cache.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <tuple>
#include <utility>

#include "support/fork.h"
#include "support/make_error.h"

namespace tenon {

struct WeightCache::State {
  struct Uploaded {
    // Keeps the address of its bytes from being used again.
    Tensor constant;
    std::shared_ptr<std::byte> memory;
  };

  Device* device;
  ForkSafeMutex mutex = {};
  std::unique_ptr<Stream> stream = {};
  std::map<std::pair<const Value*, std::string>, Tensor> packed = {};
  std::map<std::tuple<const std::byte*, DType, Ints, std::string>, Uploaded> uploaded = {};
  size_t byte_size = 0;
  size_t uploaded_bytes = 0;
};

WeightCache::WeightCache(Device* device) : state_(new State{device}) {}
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

bool WeightCache::HasPacked(const Value& constant) const {
  const std::lock_guard lock(state_->mutex);
  const auto first = state_->packed.lower_bound({&constant, ""});
  return first != state_->packed.end() && first->first.first == &constant;
}

std::shared_ptr<std::byte> WeightCache::GetUploaded(const Tensor& constant,
                                                    const std::string& format,
                                                    const std::function<Tensor()>& pack) {
  const std::lock_guard lock(state_->mutex);
  State::Uploaded& uploaded =
      state_->uploaded[{constant.bytes(), constant.dtype(), constant.shape(), format}];
  if (!uploaded.memory) {
    const Tensor packed = pack();
    uploaded = {constant, Upload(packed)};
    state_->uploaded_bytes += packed.byte_size();
  }
  return uploaded.memory;
}

std::shared_ptr<std::byte> WeightCache::Upload(const Tensor& tensor) {
  TENON_CHECK(state_->device);
  std::shared_ptr<std::byte> memory =
      state_->device->Allocate(std::max<size_t>(tensor.byte_size(), 1));
  if (tensor.byte_size() == 0) return memory;
  const std::lock_guard lock(state_->mutex);
  if (!state_->stream) state_->stream = state_->device->OpenStream(nullptr);
  state_->stream->Upload(memory.get(), tensor.bytes(), tensor.byte_size());
  state_->stream->Wait();
  return memory;
}

size_t WeightCache::byte_size() const {
  const std::lock_guard lock(state_->mutex);
  return state_->byte_size;
}

size_t WeightCache::uploaded_bytes() const {
  const std::lock_guard lock(state_->mutex);
  return state_->uploaded_bytes;
}

}  // namespace tenon
