#include "backends/gpu/cuda/cudnn_graph.h"

#include <array>
#include <utility>

#include "support/make_error.h"

namespace tenon::cuda {
namespace {

cudnnDataType_t DataType(DType dtype) {
  if (dtype == DType::kFloat16) return CUDNN_DATA_HALF;
  if (dtype == DType::kBFloat16) return CUDNN_DATA_BFLOAT16;
  if (dtype == DType::kBool) return CUDNN_DATA_BOOLEAN;
  TENON_CHECK(dtype == DType::kFloat32);
  return CUDNN_DATA_FLOAT;
}

}  // namespace

CudnnGraph::CudnnGraph(std::shared_ptr<const CudnnLibrary> library)
    : library_(std::move(library)) {}

Descriptor CudnnGraph::NewTensor(DType dtype, const Ints& sizes, const Ints& strides) {
  return New(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .Set(CUDNN_ATTR_TENSOR_UNIQUE_ID, ++last_uid_)
      .Set(CUDNN_ATTR_TENSOR_DATA_TYPE, DataType(dtype))
      .Set(CUDNN_ATTR_TENSOR_DIMENSIONS, sizes)
      .Set(CUDNN_ATTR_TENSOR_STRIDES, strides)
      .Set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, int64_t{kDeviceOperandAlignment});
}

Descriptor CudnnGraph::Port(CudnnPort port, DType dtype, const Ints& sizes, const Ints& strides) {
  Descriptor tensor = NewTensor(dtype, sizes, strides);
  port.uid = last_uid_;
  ports_.push_back(port);
  if (port.kind == CudnnPort::Kind::kScalar) tensor.Set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, true);
  return tensor.Finalized();
}

Descriptor CudnnGraph::Scalar(float value, size_t rank) {
  const Ints ones(rank, 1);
  return Port({.kind = CudnnPort::Kind::kScalar, .value = value}, DType::kFloat32, ones, ones);
}

Descriptor CudnnGraph::Virtual(DType dtype, const Ints& sizes, const Ints& strides) {
  return NewTensor(dtype, sizes, strides).Set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, true).Finalized();
}

// The number of groups follows from the channels of x and w.
void CudnnGraph::Convolve(const WindowSizes& window, const Descriptor& x, const Descriptor& w,
                          const Descriptor& y) {
  const Descriptor convolution =
      New(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
          .Set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_DATA_FLOAT)
          .Set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_CROSS_CORRELATION)
          .Set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, int64_t{std::ssize(window.kernel)})
          .Set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, window.pads_begin)
          .Set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, window.pads_end)
          .Set(CUDNN_ATTR_CONVOLUTION_DILATIONS, window.dilations)
          .Set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, window.strides)
          .Finalized();
  operations_.push_back(New(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
                            .Set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, x)
                            .Set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, w)
                            .Set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, y)
                            .Set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, convolution)
                            .Set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, 1.0F)
                            .Set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, 0.0F)
                            .Finalized());
}

void CudnnGraph::Multiply(const Descriptor& a, const Descriptor& b, const Descriptor& y) {
  const Descriptor product = New(CUDNN_BACKEND_MATMUL_DESCRIPTOR)
                                 .Set(CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_DATA_FLOAT)
                                 .Finalized();
  operations_.push_back(New(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
                            .Set(CUDNN_ATTR_OPERATION_MATMUL_ADESC, a)
                            .Set(CUDNN_ATTR_OPERATION_MATMUL_BDESC, b)
                            .Set(CUDNN_ATTR_OPERATION_MATMUL_CDESC, y)
                            .Set(CUDNN_ATTR_OPERATION_MATMUL_DESC, product)
                            .Finalized());
}

void CudnnGraph::Reduce(cudnnReduceTensorOp_t op, const Descriptor& x, const Descriptor& y) {
  const Descriptor reduction = New(CUDNN_BACKEND_REDUCTION_DESCRIPTOR)
                                   .Set(CUDNN_ATTR_REDUCTION_OPERATOR, op)
                                   .Set(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_DATA_FLOAT)
                                   .Finalized();
  operations_.push_back(New(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
                            .Set(CUDNN_ATTR_OPERATION_REDUCTION_DESC, reduction)
                            .Set(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, x)
                            .Set(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, y)
                            .Finalized());
}

void CudnnGraph::Pointwise(cudnnPointwiseMode_t op, const std::vector<Descriptor>& operands,
                           const Descriptor& y) {
  constexpr std::array kPlaces = {CUDNN_ATTR_OPERATION_POINTWISE_XDESC,
                                  CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                                  CUDNN_ATTR_OPERATION_POINTWISE_TDESC};
  Descriptor pointwise = New(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
                             .Set(CUDNN_ATTR_POINTWISE_MODE, op)
                             .Set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_DATA_FLOAT);
  if (op == CUDNN_POINTWISE_RELU_FWD) {
    pointwise.Set(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_PROPAGATE_NAN);
  }
  Descriptor operation =
      New(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
          .Set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, pointwise.Finalized())
          .Set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, y);
  for (size_t i = 0; i < operands.size(); ++i) operation.Set(kPlaces.at(i), operands[i]);
  operations_.push_back(operation.Finalized());
}

Descriptor CudnnGraph::OperationGraph() const {
  return New(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
      .Set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations_)
      .Set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, library_->handle.get());
}

}  // namespace tenon::cuda
