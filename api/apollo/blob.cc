#include "modules/perception/common/base/blob.h"

#include <algorithm>
#include <cstdint>
#include <limits>

#include "ir/tensor.h"
#include "support/make_error.h"

namespace apollo::perception::base {
inline namespace on_tenon {

template <typename Dtype>
void Blob<Dtype>::Reshape(const std::vector<int>& shape) {
  const int64_t elements = tenon::ElementCount({shape.begin(), shape.end()});
  if (elements > std::numeric_limits<int>::max()) {
    throw tenon::ResourceExhausted("a blob holds at most 2^31 - 1 elements, not {}", elements);
  }
  shape_ = shape;
  count_ = static_cast<int>(elements);
  if (count_ * sizeof(Dtype) > data_->size()) Fitted();
}

template <typename Dtype>
SyncedMemory& Blob<Dtype>::Fitted() {
  const size_t size = count_ * sizeof(Dtype);
  if (size != data_->size()) data_ = std::make_shared<SyncedMemory>(size, data_->device());
  return *data_;
}

template <typename Dtype>
std::string Blob<Dtype>::shape_string() const {
  std::string text;
  for (const int size : shape_) text += tenon::Format("{} ", size);
  return text + tenon::Format("({})", count_);
}

template <typename Dtype>
int Blob<Dtype>::CanonicalAxisIndex(int axis_index) const {
  if (axis_index < -num_axes() || axis_index >= num_axes()) {
    throw tenon::OutOfRange("a blob of {} has no axis {}", shape_string(), axis_index);
  }
  return axis_index < 0 ? axis_index + num_axes() : axis_index;
}

template <typename Dtype>
int Blob<Dtype>::count(int start_axis, int end_axis) const {
  if (start_axis < 0 || start_axis > end_axis || end_axis > num_axes()) {
    throw tenon::OutOfRange("a blob of {} has no axes from {} up to {}", shape_string(), start_axis,
                            end_axis);
  }
  return static_cast<int>(
      tenon::ElementCount({shape_.begin() + start_axis, shape_.begin() + end_axis}));
}

template <typename Dtype>
int Blob<Dtype>::LegacyShape(int index) const {
  if (num_axes() > 4) {
    throw tenon::PreconditionNotMet("a blob of {} has more than four axes", shape_string());
  }
  return index >= num_axes() || index < -num_axes() ? 1 : shape(index);
}

template <typename Dtype>
int Blob<Dtype>::offset(const std::vector<int>& indices) const {
  int place = 0;
  for (int axis = 0; axis < std::ssize(indices); ++axis) {
    if (indices[axis] < 0 || indices[axis] >= shape(axis)) {
      throw tenon::OutOfRange("a blob of {} has no index {} on axis {}", shape_string(),
                              indices[axis], axis);
    }
    place += indices[axis] * count(axis + 1);
  }
  return place;
}

template <typename Dtype>
void Blob<Dtype>::CopyFrom(const Blob& source, bool reshape) {
  if (!reshape && source.shape() != shape_) {
    throw tenon::InvalidArgument("cannot copy {} into {}", source.shape_string(), shape_string());
  }
  ReshapeLike(source);
  std::copy_n(source.cpu_data(), source.count(), mutable_cpu_data());
}

template <typename Dtype>
void Blob<Dtype>::ShareData(const Blob& other) {
  if (other.count() != count_) {
    throw tenon::InvalidArgument("cannot share {} as {}", other.shape_string(), shape_string());
  }
  data_ = other.data();
}

template class Blob<float>;
template class Blob<double>;
template class Blob<int>;
template class Blob<uint8_t>;

}  // namespace on_tenon
}  // namespace apollo::perception::base
