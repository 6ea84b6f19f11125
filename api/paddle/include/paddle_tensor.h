// Paddle Inference's tensors. Compiles as C++17.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "tenon/tenon.h"

// NOLINTBEGIN(readability-identifier-naming, performance-enum-size): the names are Paddle's.
namespace paddle_infer {

enum DataType { FLOAT32, INT64, INT32, UINT8, INT8, FLOAT16, BOOL, FLOAT64, BFLOAT16 };
enum class PlaceType { kUNK = -1, kCPU, kGPU, kXPU, kIPU, kCUSTOM };
enum class DataLayout { kUNK = -1, kAny, kNHWC, kNCHW };

int GetNumBytesOfDataType(DataType dtype);

// An input or an output. Reshape comes before any write.
class Tensor {
 public:
  void Reshape(const std::vector<int>& shape);
  std::vector<int> shape() const;
  DataType type() const;
  PlaceType place() const { return handle_->on_device() ? PlaceType::kGPU : PlaceType::kCPU; }
  const std::string& name() const { return handle_->name(); }

  template <typename T>
  void CopyFromCpu(const T* values) {
    handle_->CopyFromCpu(values);
  }
  template <typename T>
  void CopyToCpu(T* values) const {
    handle_->CopyToCpu(values);
  }
  template <typename T>
  T* mutable_data(PlaceType place) {
    return static_cast<T*>(MutableData(tenon::kDTypeOf<T>, place));
  }
  template <typename T>
  T* data(PlaceType* place, int* size) const {
    return static_cast<T*>(Data(tenon::kDTypeOf<T>, place, size));
  }
  // The memory stays the caller's, and each run reads it.
  template <typename T>
  void ShareExternalData(const T* values, const std::vector<int>& shape, PlaceType place,
                         DataLayout = DataLayout::kNCHW) {
    Share(tenon::kDTypeOf<T>, values, shape, place);
  }

  // As Paddle 1 spells them.
  template <typename T>
  void copy_from_cpu(const T* values) {
    CopyFromCpu(values);
  }
  template <typename T>
  void copy_to_cpu(T* values) const {
    CopyToCpu(values);
  }

  // A model that reads LoD is refused when it is loaded, so this is only kept, with a warning.
  void SetLoD(const std::vector<std::vector<size_t>>& lod);
  std::vector<std::vector<size_t>> lod() const { return lod_; }

 private:
  friend class Predictor;
  Tensor(std::unique_ptr<tenon::TensorHandle> handle, tenon::Logger logger)
      : handle_(std::move(handle)), logger_(std::move(logger)) {}

  // Throws unless the type is the tensor's, and the place is the CPU or the GPU.
  void Expect(tenon::DType dtype, PlaceType place) const;
  void* MutableData(tenon::DType dtype, PlaceType place);
  void* Data(tenon::DType dtype, PlaceType* place, int* size) const;
  void Share(tenon::DType dtype, const void* values, const std::vector<int>& shape,
             PlaceType place);

  std::unique_ptr<tenon::TensorHandle> handle_;
  tenon::Logger logger_;
  std::vector<std::vector<size_t>> lod_;
};

}  // namespace paddle_infer

namespace paddle {

using DataType = paddle_infer::DataType;
using PaddleDType = paddle_infer::DataType;
using PaddlePlace = paddle_infer::PlaceType;
using ZeroCopyTensor = paddle_infer::Tensor;

struct CPUPlace {};

// What a hook is shown of a node's result. It is on the host, and good until the hook returns.
class Tensor {
 public:
  Tensor(std::string name, tenon::Tensor value)
      : name_(std::move(name)), value_(std::move(value)) {}

  const std::string& name() const { return name_; }
  std::vector<int64_t> shape() const { return value_.shape(); }
  int64_t numel() const { return value_.size(); }
  DataType dtype() const;
  bool is_cpu() const { return true; }
  bool initialized() const { return value_.defined(); }
  // Throws InvalidArgument unless T is the element type.
  template <typename T>
  const T* data() const {
    return static_cast<const T*>(Data(tenon::kDTypeOf<T>));
  }
  // A copy that may be kept.
  Tensor copy_to(CPUPlace /*place*/, bool /*blocking*/) const;

 private:
  const void* Data(tenon::DType dtype) const;

  std::string name_;
  tenon::Tensor value_;
};

}  // namespace paddle
// NOLINTEND(readability-identifier-naming, performance-enum-size)
