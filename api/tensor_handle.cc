#include <algorithm>
#include <cstring>
#include <utility>

#include "api/tensor_slot.h"
#include "support/make_error.h"

namespace tenon {

void TensorHandle::Reshape(const Ints& shape) {
  if (slot_.shape != shape) slot_.value = {};
  slot_.shape = shape;
}

void TensorHandle::Set(Tensor tensor) {
  slot_.shape = tensor.shape();
  slot_.value = {std::move(tensor)};
  slot_.owns_host = false;
}

void TensorHandle::ExpectValue() const {
  if (slot_.has_value()) return;
  throw PreconditionNotMet("'{}' has no value yet", name_)
      .WithHint("An input has one once it is set, and an output after Run.");
}

const Tensor& TensorHandle::tensor() const {
  ExpectValue();
  if (slot_.value.host.IsNone()) predictor_.Wait();
  predictor_.executor_->ToHost(slot_.value);
  return slot_.value.host.tensor();
}

Ints TensorHandle::shape() const {
  if (on_device()) return slot_.value.device.shape;
  return !slot_.has_value() && slot_.shape ? *slot_.shape : tensor().shape();
}

DType TensorHandle::type() const {
  if (on_device()) return slot_.value.device.dtype;
  return slot_.has_value() ? slot_.value.host.dtype() : slot_.dtype;
}

bool TensorHandle::on_device() const { return slot_.value.device.defined(); }

const Ints& TensorHandle::ShapeToFill() const {
  if (slot_.shape) return *slot_.shape;
  throw PreconditionNotMet("the shape of input '{}' is not known", name_)
      .WithHint("Call Reshape first.");
}

void* TensorHandle::mutable_data() {
  if (!slot_.has_value()) {
    slot_.value = {Tensor::Zeros(slot_.dtype, ShapeToFill())};
  } else if (!slot_.owns_host || slot_.value.host.IsNone()) {
    slot_.value = {tensor().Copy()};
  }
  slot_.owns_host = true;
  slot_.value.device = {};
  return Tensor(tensor()).mutable_bytes();
}

void* TensorHandle::mutable_device_data() {
  if (!slot_.has_value()) mutable_data();
  predictor_.executor_->ToDevice(slot_.value);
  slot_.value.host = {};
  return slot_.value.device.data.get();
}

const void* TensorHandle::device_data() const {
  ExpectValue();
  predictor_.executor_->ToDevice(slot_.value);
  return slot_.value.device.data.get();
}

void TensorHandle::ShareDeviceData(const Ints& shape, void* address) {
  if (!predictor_.program().device()) {
    throw PreconditionNotMet("input '{}' is given a GPU's memory, but the predictor has no GPU",
                             name_);
  }
  slot_.shape = shape;
  slot_.value = {
      .device = {slot_.dtype, shape, {std::shared_ptr<void>(), static_cast<std::byte*>(address)}}};
}

void TensorHandle::CopyFrom(DType dtype, const void* values) {
  if (dtype != slot_.dtype) {
    throw InvalidArgument("input '{}' is {}, but is given {}", name_, ToString(slot_.dtype),
                          ToString(dtype));
  }
  const Ints& shape = ShapeToFill();
  // The caller may hold the address that mutable_data gave, and may be copying from it.
  if (slot_.owns_host && !slot_.value.host.IsNone()) {
    void* memory = mutable_data();
    if (tensor().byte_size() > 0) std::memmove(memory, values, tensor().byte_size());
    return;
  }
  try {
    Tensor copy = Tensor::Allocate(dtype, shape);
    std::copy_n(static_cast<const std::byte*>(values), copy.byte_size(), copy.mutable_bytes());
    Set(std::move(copy));
  } catch (const Error& error) {
    throw error.At(Format("input '{}'", name_));
  }
}

void TensorHandle::CopyTo(DType dtype, void* values) const {
  if (dtype != tensor().dtype()) {
    throw InvalidArgument("'{}' is {}, and cannot be copied to {}", name_,
                          ToString(tensor().dtype()), ToString(dtype));
  }
  std::copy_n(tensor().bytes(), tensor().byte_size(), static_cast<std::byte*>(values));
}

}  // namespace tenon
