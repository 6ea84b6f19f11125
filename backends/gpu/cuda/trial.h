// Runs kernels for one request on made-up operands, to check and time them.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backends/gpu/cuda/stream.h"
#include "runtime/backend.h"

namespace tenon::cuda {

class Trial {
 public:
  // How a kernel's results differ from the reference's.
  struct Mismatch {
    std::string detail;
    // They differ only on extreme operands, as when a ReLU turns NaN into 0.
    bool only_at_extremes;
  };

  // Operands whose contents are known have them. `masks` are those that may hide an attention's
  // keys. `request` outlives the trial.
  Trial(const std::shared_ptr<const Context>& context, const KernelRequest& request,
        const Kernel& reference, const std::vector<size_t>& masks, bool allows_tf32);

  // Of one run inside a CUDA graph, in microseconds.
  float Time(const Kernel& kernel);
  // It too is run from a CUDA graph, so a kernel that cannot be captured throws.
  std::optional<Mismatch> Check(const Kernel& kernel);
  // Whether the device still works. After some faults it does not, until the process ends.
  bool DeviceWorks();

 private:
  struct Sample {
    // Empty for the seeded operands.
    std::string extreme;
    std::vector<const std::byte*> inputs;
    std::vector<Tensor> expected = {};
  };

  std::byte* Allocate(size_t bytes);
  const std::byte* Upload(const Tensor& tensor);
  void AddExtreme(size_t input, const std::string& description, const Tensor& operand);
  void HideKeys(size_t mask);
  Buffers BuffersFor(const Kernel& kernel, const Sample& sample);
  std::vector<Tensor> Results(const Launch& run);

  const Context& context_;
  const KernelRequest& request_;
  // What the operands may be rounded to.
  DType precision_;
  std::vector<std::shared_ptr<std::byte>> memory_;
  std::vector<std::byte*> outputs_;
  std::byte* fault_ = nullptr;
  std::shared_ptr<std::byte> scratch_;
  size_t scratch_bytes_ = 0;
  std::vector<Sample> samples_;
  // Last, so that it finishes its work before the memory goes.
  CudaStream stream_;
};

}  // namespace tenon::cuda
