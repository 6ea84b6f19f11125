// Problems as graphs. cuDNN picks its engines by the exact order of operations.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "backends/gpu/cuda/attention_masks.h"
#include "backends/gpu/cuda/cudnn_graph.h"
#include "backends/gpu/problems/attention.h"
#include "backends/gpu/problems/convolution.h"
#include "backends/gpu/problems/product.h"

namespace tenon::cuda {

struct CudnnPattern {
  using Builder = std::function<void(CudnnGraph&)>;

  const char* kernel_name;
  DType dtype;
  // Equal for patterns that differ only in sizes which one compiled kernel can serve.
  std::string family;
  Builder build;
  // For a graph whose kernel cuDNN fits to sizes that are whole tiles: the graph at sizes that are
  // not. That is the one to compile, if the kernel is to serve the family.
  Builder build_ragged = {};
  // What its ports take of the scratch space. The workspace follows.
  size_t scratch_bytes = 0;
};

enum class ReluForm : std::uint8_t {
  // cuDNN's own, which precompiled engines have. Few of them promise to keep NaN.
  kNative,
  // x < 0 ? 0 : x, which keeps NaN by its meaning. Only engines that compile have it.
  kSelect,
};

// Each is empty unless the whole of the problem, with its activation, is worth putting to cuDNN.
// The request outlives the pattern.
std::optional<CudnnPattern> ConvolutionPattern(const KernelRequest& request,
                                               const ConvProblem& conv, ReluForm relu);
// With ReluForm::kSelect; cuBLASLt does the rest better.
std::optional<CudnnPattern> ProductPattern(const ProductProblem& product);
std::optional<CudnnPattern> AttentionPattern(const AttentionProblem& attention,
                                             const MaskPlan& masks);

}  // namespace tenon::cuda
