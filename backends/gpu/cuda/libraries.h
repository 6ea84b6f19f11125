// The ways in which NVIDIA's libraries can run a node.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backends/gpu/codegen/generator_table.h"
#include "backends/gpu/cuda/candidate.h"
#include "backends/gpu/cuda/cublas.h"
#include "backends/gpu/cuda/cudnn.h"
#include "backends/gpu/cuda/cudnn_patterns.h"
#include "backends/gpu/device/gpu_device.h"

namespace tenon::cuda {

struct Offers {
  Terms terms;
  // They refer to the request.
  Candidates candidates = {};
  // The operands that may hide an attention's keys.
  std::vector<size_t> masks = {};
  // What a winner may rely on, beyond the node and its operands' types: how a product's rows are
  // aligned, and how keys are hidden.
  std::string premises = {};
};

// Each library is loaded when it is first wanted. One that is missing is warned of once, and has
// nothing to offer. For one thread at a time.
class Libraries {
 public:
  // `device` compiles what finishes a library's work.
  Libraries(std::shared_ptr<const Context> context, GpuDevice& device, bool allows_tf32);

  // It asks the libraries nothing, so it is cheap.
  Offers OffersFor(const KernelRequest& request);

 private:
  template <typename Library>
  struct Lazy {
    bool tried = false;
    std::optional<Library> library = {};
  };

  // Null if it cannot be had.
  template <typename Library>
  const Library* Loaded(Lazy<Library>& lazy);
  std::optional<Candidate> OnCublas(const ProductProblem& product, const Terms& terms);
  std::optional<Candidate> OnCudnn(const std::optional<CudnnPattern>& pattern, const Terms& terms);

  template <typename Problem, typename Offer>
  void WithAndWithoutActivation(Problem problem, Offers& offers, const Offer& offer);
  void OfferProduct(const ProductProblem& product, Offers& offers);
  void OfferSelectedRelu(const std::optional<CudnnPattern>& pattern, Offers& offers);
  void OfferConvolution(const KernelRequest& request, Offers& offers);
  void OfferAttention(const KernelRequest& request, Offers& offers);

  std::shared_ptr<const Context> context_;
  GpuDevice& device_;
  bool allows_tf32_;
  gpu::GeneratorTable cores_;
  Lazy<Cublas> cublas_;
  Lazy<Cudnn> cudnn_;
};

}  // namespace tenon::cuda
