#include "runtime/growing_tensor.h"

#include <algorithm>
#include <utility>

#include "eval/indexing.h"
#include "runtime/tensor_pool.h"

namespace tenon {

struct GrowingTensor::Array {
  Tensor memory;
  Room room;
  // No tensor in it is longer.
  std::atomic<int64_t> length;
};

GrowingTensor::GrowingTensor(std::shared_ptr<Array> array, Ints shape, int64_t length_before)
    : array_(std::move(array)), shape_(std::move(shape)), length_before_(length_before) {}

// A continuation that is dropped leaves its past free to grow again.
GrowingTensor::~GrowingTensor() {
  int64_t length = shape_[room().axis];
  array_->length.compare_exchange_strong(length, length_before_);
  delete dense_.load();
}

const GrowingTensor* GrowingTensor::Of(const Tensor& tensor) {
  return dynamic_cast<const GrowingTensor*>(tensor.deferred());
}

Tensor GrowingTensor::After(const Tensor& past, bool extends, const TensorSpec& spec, int64_t axis,
                            TensorPool& pool) {
  const auto make = [&](std::shared_ptr<Array> array, int64_t length_before) {
    return Tensor::Defer(spec.dtype, spec.shape,
                         std::shared_ptr<const GrowingTensor>(
                             new GrowingTensor(std::move(array), spec.shape, length_before)));
  };
  const GrowingTensor* given = Of(past);
  const int64_t length = spec.shape[axis];
  TensorSpec whole = {spec.dtype, spec.shape};
  Room room = {axis};
  if (given && extends && length > past.dim(axis)) {
    int64_t before = past.dim(axis);
    if (given->room().axis == axis && length <= given->room().capacity &&
        given->array_->length.compare_exchange_strong(before, length)) {
      return make(given->array_, before);
    }
    constexpr int64_t kLeastEntries = 16;
    whole.shape[axis] = room.capacity = length + std::max(length, kLeastEntries);
  }
  return make(std::make_shared<Array>(pool.Take(whole), room, length), length);
}

std::byte* GrowingTensor::address() const { return array_->memory.mutable_bytes(); }
const Room& GrowingTensor::room() const { return array_->room; }

const std::byte* GrowingTensor::Get() const {
  const int64_t runs = SizeBetween(shape_, 0, room().axis);
  if (!has_room() || runs == 1) return address();
  const Tensor* dense = dense_.load();
  if (dense) return dense->bytes();
  auto copy = std::make_unique<Tensor>(Tensor::Allocate(array_->memory.dtype(), shape_));
  const size_t bytes = copy->byte_size() / runs, step = array_->memory.byte_size() / runs;
  for (int64_t run = 0; run < runs; ++run)
    std::copy_n(address() + run * step, bytes, copy->mutable_bytes() + run * bytes);
  return (dense_.compare_exchange_strong(dense, copy.get()) ? copy.release() : dense)->bytes();
}

const std::byte* FirstByte(const Tensor& tensor) {
  const GrowingTensor* growing = GrowingTensor::Of(tensor);
  return growing ? growing->address() : tensor.bytes();
}

}  // namespace tenon
