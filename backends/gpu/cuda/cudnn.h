// Convolution and attention on cuDNN's graph API.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "backends/gpu/cuda/candidate.h"
#include "backends/gpu/cuda/context.h"
#include "backends/gpu/problems/attention.h"
#include "backends/gpu/problems/convolution.h"

namespace tenon::cuda {

struct CudnnLibrary;
class CudnnGraph;

// Engines that round operands or sums further than their types do, or whose results vary between
// runs, are left out. For one thread at a time; its kernels are for any number.
class Cudnn {
 public:
  // Throws Unavailable or External.
  explicit Cudnn(std::shared_ptr<const Context> context);

  // Whether the whole of a problem, with its activation, is worth putting to the library.
  static bool CanExpress(const ConvProblem& conv);
  static bool CanExpress(const AttentionProblem& attention);

  // The engines that its heuristics favour. They throw External if it has none.
  Candidates Convolve(const KernelRequest& request, const ConvProblem& conv);
  Candidates Attend(const AttentionProblem& attention);

 private:
  class Engine;
  using Engines = std::vector<std::shared_ptr<Engine>>;

  Candidates Offer(const CudnnGraph& graph, DType dtype, const char* kernel_name);

  std::shared_ptr<const CudnnLibrary> library_;
  // By the graph's signature. Equal layers share a plan, which may take a second to compile.
  std::map<std::string, Engines> engines_;
};

}  // namespace tenon::cuda
