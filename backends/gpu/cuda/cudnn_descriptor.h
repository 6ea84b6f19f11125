// cuDNN's backend API, in which everything is a descriptor with attributes.
#pragma once

#include <cudnn_graph.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "backends/gpu/cuda/context.h"

namespace tenon::cuda {

struct CudnnLibrary {
  // Throws Unavailable, or as Check does.
  explicit CudnnLibrary(std::shared_ptr<const Context> owner);

  // Throws ResourceExhausted or External unless `status` is success.
  void Check(cudnnStatus_t status, std::string_view action) const;
  // Must come before every use of the handle, whose last stream may be gone.
  void UseStream(CUstream stream) const;

  std::shared_ptr<const Context> context;
  SharedLibrary library = LoadCudnn(context->cuda_major());
  TENON_ENTRY_POINT(cudnnGetVersion);
  TENON_ENTRY_POINT(cudnnGetErrorString);
  TENON_ENTRY_POINT(cudnnCreate);
  TENON_ENTRY_POINT(cudnnDestroy);
  TENON_ENTRY_POINT(cudnnSetStream);
  TENON_ENTRY_POINT(cudnnBackendCreateDescriptor);
  TENON_ENTRY_POINT(cudnnBackendDestroyDescriptor);
  TENON_ENTRY_POINT(cudnnBackendSetAttribute);
  TENON_ENTRY_POINT(cudnnBackendGetAttribute);
  TENON_ENTRY_POINT(cudnnBackendFinalize);
  TENON_ENTRY_POINT(cudnnBackendExecute);
  // Neither it nor a plan may be in two calls at once: see Context::ExcludeCaptures.
  std::shared_ptr<cudnnContext> handle;
};

// Copies share the descriptor, which keeps alive those that it was given. Every call needs the
// context to be current, and throws as CudnnLibrary::Check does.
class Descriptor {
 public:
  Descriptor(std::shared_ptr<const CudnnLibrary> library, cudnnBackendDescriptorType_t type);

  // The C++ type of a value gives its cuDNN type.
  template <typename T>
  Descriptor& Set(cudnnBackendAttributeName_t name, const T& value) {
    return SetArray(name, TypeOf(value), 1, &value, sizeof(T));
  }
  template <typename T>
  Descriptor& Set(cudnnBackendAttributeName_t name, const std::vector<T>& values) {
    return SetArray(name, TypeOf(T{}), values.size(), values.data(), sizeof(T));
  }
  Descriptor& Set(cudnnBackendAttributeName_t name, cudnnHandle_t handle);
  Descriptor& SetText(cudnnBackendAttributeName_t name, const std::string& text);
  Descriptor& Set(cudnnBackendAttributeName_t name, const Descriptor& part);
  Descriptor& Set(cudnnBackendAttributeName_t name, const std::vector<Descriptor>& parts);
  Descriptor Finalized() const;

  // The attribute's values, of which there are at most `most`.
  template <typename T>
  std::vector<T> Get(cudnnBackendAttributeName_t name, int64_t most = 1) const {
    std::vector<T> values(most);
    values.resize(GetArray(name, TypeOf(T{}), most, values.data()));
    return values;
  }
  std::string GetText(cudnnBackendAttributeName_t name) const;
  // An attribute that holds descriptors of `type`: the first `most` of them.
  std::vector<Descriptor> GetParts(cudnnBackendAttributeName_t name,
                                   cudnnBackendDescriptorType_t type, int64_t most) const;
  int64_t CountParts(cudnnBackendAttributeName_t name) const;

  cudnnBackendDescriptor_t get() const;
  // Equal for descriptors that were given equal attributes in the same order, in any process.
  const std::string& signature() const;

 private:
  struct State;

  static constexpr auto TypeOf(bool) { return CUDNN_TYPE_BOOLEAN; }
  static constexpr auto TypeOf(int64_t) { return CUDNN_TYPE_INT64; }
  static constexpr auto TypeOf(float) { return CUDNN_TYPE_FLOAT; }
  static constexpr auto TypeOf(void*) { return CUDNN_TYPE_VOID_PTR; }
  static constexpr auto TypeOf(cudnnBackendKnobType_t) { return CUDNN_TYPE_KNOB_TYPE; }
  static constexpr auto TypeOf(cudnnDataType_t) { return CUDNN_TYPE_DATA_TYPE; }
  static constexpr auto TypeOf(cudnnConvolutionMode_t) { return CUDNN_TYPE_CONVOLUTION_MODE; }
  static constexpr auto TypeOf(cudnnPointwiseMode_t) { return CUDNN_TYPE_POINTWISE_MODE; }
  static constexpr auto TypeOf(cudnnReduceTensorOp_t) { return CUDNN_TYPE_REDUCTION_OPERATOR_TYPE; }
  static constexpr auto TypeOf(cudnnBackendHeurMode_t) { return CUDNN_TYPE_HEUR_MODE; }
  static constexpr auto TypeOf(cudnnBackendNumericalNote_t) { return CUDNN_TYPE_NUMERICAL_NOTE; }
  static constexpr auto TypeOf(cudnnBackendBehaviorNote_t) { return CUDNN_TYPE_BEHAVIOR_NOTE; }
  static constexpr auto TypeOf(cudnnNanPropagation_t) { return CUDNN_TYPE_NAN_PROPOGATION; }

  // The signature takes `width` bytes of each value.
  Descriptor& SetArray(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                       size_t count, const void* values, size_t width);
  int64_t GetArray(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t most,
                   void* values) const;

  std::shared_ptr<State> state_;
};

}  // namespace tenon::cuda
