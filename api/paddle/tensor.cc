#include <algorithm>
#include <array>

#include "api/paddle/data_types.h"
#include "support/make_error.h"

namespace paddle_infer {
namespace {

using tenon::DType;

// In the order of DataType.
constexpr std::array kTypes = {DType::kFloat32, DType::kInt64,   DType::kInt32,
                               DType::kUInt8,   DType::kInt8,    DType::kFloat16,
                               DType::kBool,    DType::kFloat64, DType::kBFloat16};

void ExpectType(const std::string& name, DType actual, DType asked) {
  if (actual != asked)
    throw tenon::InvalidArgument("'{}' is {}, not {}", name, ToString(actual), ToString(asked));
}

}  // namespace

DataType ToDataType(DType dtype) {
  const auto* found = std::ranges::find(kTypes, dtype);
  if (found == kTypes.end())
    throw tenon::Unimplemented("there is no DataType for {}", ToString(dtype));
  return static_cast<DataType>(found - kTypes.begin());
}

int GetNumBytesOfDataType(DataType dtype) {
  return static_cast<int>(BitWidth(kTypes.at(dtype)) / 8);
}

void Tensor::Reshape(const std::vector<int>& shape) {
  handle_->Reshape({shape.begin(), shape.end()});
}

std::vector<int> Tensor::shape() const {
  const tenon::Ints sizes = handle_->shape();
  return {sizes.begin(), sizes.end()};
}

DataType Tensor::type() const { return ToDataType(handle_->type()); }

void Tensor::Expect(DType dtype, PlaceType place) const {
  ExpectType(name(), handle_->type(), dtype);
  if (place != PlaceType::kCPU && place != PlaceType::kGPU) {
    throw tenon::Unimplemented("'{}' can be on the CPU or a GPU only", name());
  }
}

void* Tensor::MutableData(DType dtype, PlaceType place) {
  Expect(dtype, place);
  return place == PlaceType::kGPU ? handle_->mutable_device_data() : handle_->mutable_data();
}

void* Tensor::Data(DType dtype, PlaceType* place, int* size) const {
  *place = this->place();
  Expect(dtype, *place);
  *size = static_cast<int>(tenon::ElementCount(handle_->shape()));
  return const_cast<void*>(handle_->on_device() ? handle_->device_data()
                                                : handle_->tensor().bytes());
}

void Tensor::Share(DType dtype, const void* values, const std::vector<int>& shape,
                   PlaceType place) {
  Expect(dtype, place);
  const tenon::Ints sizes(shape.begin(), shape.end());
  if (place == PlaceType::kGPU) return handle_->ShareDeviceData(sizes, const_cast<void*>(values));
  const std::shared_ptr<const std::byte> lent(std::shared_ptr<void>(),
                                              static_cast<const std::byte*>(values));
  handle_->Set(
      tenon::Tensor::Share(dtype, sizes, lent, tenon::ElementCount(sizes) * BitWidth(dtype) / 8));
}

void Tensor::SetLoD(const std::vector<std::vector<size_t>>& lod) {
  lod_ = lod;
  if (!lod.empty())
    logger_.Warn(tenon::Format("SetLoD has no effect: no operator reads the LoD of '{}'.", name()));
}

}  // namespace paddle_infer

namespace paddle {

DataType Tensor::dtype() const { return paddle_infer::ToDataType(value_.dtype()); }

Tensor Tensor::copy_to(CPUPlace /*place*/, bool /*blocking*/) const {
  return {name_, value_.Copy()};
}

const void* Tensor::Data(tenon::DType dtype) const {
  paddle_infer::ExpectType(name_, value_.dtype(), dtype);
  return value_.bytes();
}

}  // namespace paddle
