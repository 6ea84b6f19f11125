// Part of tenon's stand-in for Apollo's inference wrapper. Compiles as C++17.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "modules/perception/common/base/syncedmem.h"

namespace apollo::perception::base {
inline namespace on_tenon {

// A row-major array of float, double, int or uint8_t. Misuse throws tenon::Error, where Apollo's
// would abort.
template <typename Dtype>
class Blob {
 public:
  Blob() = default;
  explicit Blob(const std::vector<int>& shape, bool /*use_cuda_host_malloc*/ = false) {
    Reshape(shape);
  }
  Blob(int num, int channels, int height, int width, bool /*use_cuda_host_malloc*/ = false) {
    Reshape(num, channels, height, width);
  }
  // One whose `gpu` calls use a net's device.
  explicit Blob(std::shared_ptr<tenon::DeviceLink> device)
      : data_(std::make_shared<SyncedMemory>(0, std::move(device))) {}
  Blob(const Blob&) = delete;
  Blob& operator=(const Blob&) = delete;

  // The memory and its contents stay, unless it is too small.
  void Reshape(const std::vector<int>& shape);
  void Reshape(int num, int channels, int height, int width) {
    Reshape({num, channels, height, width});
  }
  void ReshapeLike(const Blob& other) { Reshape(other.shape()); }

  const std::vector<int>& shape() const { return shape_; }
  int shape(int index) const { return shape_[CanonicalAxisIndex(index)]; }
  // "2 3 (6)".
  std::string shape_string() const;
  int num_axes() const { return static_cast<int>(shape_.size()); }
  int CanonicalAxisIndex(int axis_index) const;
  int count() const { return count_; }
  int count(int start_axis, int end_axis) const;
  int count(int start_axis) const { return count(start_axis, num_axes()); }

  // An axis that a blob of fewer than four lacks has size 1.
  int LegacyShape(int index) const;
  int num() const { return LegacyShape(0); }
  int channels() const { return LegacyShape(1); }
  int height() const { return LegacyShape(2); }
  int width() const { return LegacyShape(3); }

  int offset(int n, int c = 0, int h = 0, int w = 0) const {
    return ((n * channels() + c) * height() + h) * width() + w;
  }
  int offset(const std::vector<int>& indices) const;
  Dtype data_at(int n, int c, int h, int w) const { return cpu_data()[offset(n, c, h, w)]; }
  Dtype data_at(const std::vector<int>& index) const { return cpu_data()[offset(index)]; }

  const Dtype* cpu_data() const { return static_cast<const Dtype*>(data_->cpu_data()); }
  const Dtype* gpu_data() const { return static_cast<const Dtype*>(data_->gpu_data()); }
  Dtype* mutable_cpu_data() { return static_cast<Dtype*>(data_->mutable_cpu_data()); }
  Dtype* mutable_gpu_data() { return static_cast<Dtype*>(data_->mutable_gpu_data()); }
  // The caller keeps `data`, of count() elements, alive.
  void set_cpu_data(Dtype* data) { Fitted().set_cpu_data(data); }
  void set_gpu_data(Dtype* data) { Fitted().set_gpu_data(data); }

  const std::shared_ptr<SyncedMemory>& data() const { return data_; }
  SyncedMemory::SyncedHead head() const { return data_->head(); }
  void set_head_cpu() { data_->set_head_cpu(); }
  void set_head_gpu() { data_->set_head_gpu(); }

  void CopyFrom(const Blob& source, bool reshape = false);
  void ShareData(const Blob& other);

 private:
  // The memory, replaced if it is not exactly of count() elements.
  SyncedMemory& Fitted();

  std::shared_ptr<SyncedMemory> data_ = std::make_shared<SyncedMemory>(0);
  std::vector<int> shape_;
  int count_ = 0;
};

template <typename Dtype>
using BlobPtr = std::shared_ptr<Blob<Dtype>>;
template <typename Dtype>
using BlobConstPtr = std::shared_ptr<const Blob<Dtype>>;

}  // namespace on_tenon
}  // namespace apollo::perception::base
