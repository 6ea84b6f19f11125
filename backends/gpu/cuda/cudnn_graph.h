// Builds a graph of cuDNN's operations over a node's operands.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "backends/gpu/cuda/cudnn_descriptor.h"
#include "backends/gpu/problems/convolution.h"

namespace tenon::cuda {

// Where a tensor of the graph lies when it runs.
struct CudnnPort {
  enum class Kind : std::uint8_t {
    kInput,         // `offset` bytes into operand `index`.
    kChannelsLast,  // Operand `index`, whose contents are known, with its channels last.
    kOutput,        // The first result.
    kScratch,       // `offset` bytes into the scratch space.
    kScalar,        // `value`, on the host.
  };

  Kind kind;
  size_t index = 0;
  size_t offset = 0;
  float value = 0;
  int64_t uid = 0;
};

// All arithmetic is in float32. Each operation takes its result as its last operand.
class CudnnGraph {
 public:
  explicit CudnnGraph(std::shared_ptr<const CudnnLibrary> library);

  Descriptor Port(CudnnPort port, DType dtype, const Ints& sizes, const Ints& strides);
  Descriptor Scalar(float value, size_t rank);
  // A tensor that never reaches memory.
  Descriptor Virtual(DType dtype, const Ints& sizes, const Ints& strides);

  void Convolve(const WindowSizes& window, const Descriptor& x, const Descriptor& w,
                const Descriptor& y);
  void Multiply(const Descriptor& a, const Descriptor& b, const Descriptor& y);
  void Reduce(cudnnReduceTensorOp_t op, const Descriptor& x, const Descriptor& y);
  // Of one to three operands, which are broadcast to y. A select's condition is its third.
  void Pointwise(cudnnPointwiseMode_t op, const std::vector<Descriptor>& operands,
                 const Descriptor& y);

  const std::vector<CudnnPort>& ports() const { return ports_; }
  // Not yet finalised.
  Descriptor OperationGraph() const;

 private:
  Descriptor New(cudnnBackendDescriptorType_t type) const { return {library_, type}; }
  Descriptor NewTensor(DType dtype, const Ints& sizes, const Ints& strides);

  std::shared_ptr<const CudnnLibrary> library_;
  std::vector<CudnnPort> ports_;
  std::vector<Descriptor> operations_;
  int64_t last_uid_ = 0;
};

}  // namespace tenon::cuda
