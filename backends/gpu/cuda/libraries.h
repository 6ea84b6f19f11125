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
#include "backends/gpu/device/gpu_device.h"

namespace tenon::cuda {

struct Offers {
  Candidates candidates;
  // Why a library that was asked had none.
  std::vector<std::string> refusals;
  // The operand that is added to an attention's scores.
  std::optional<size_t> mask = {};
};

// Each library is loaded when it is first wanted. One that is missing is warned of once, and has
// nothing to offer. For one thread at a time.
class Libraries {
 public:
  // `device` compiles what finishes a library's work.
  Libraries(std::shared_ptr<const Context> context, GpuDevice& device);

  Offers OffersFor(const KernelRequest& request);

 private:
  template <typename Library>
  struct Lazy {
    bool tried = false;
    std::optional<Library> library = {};
  };

  template <typename Library, typename Question>
  void Ask(Lazy<Library>& lazy, Offers& offers, const Question& question);
  template <typename Problem, typename Offer>
  void WithAndWithoutActivation(Problem problem, Offers& offers, const Offer& offer);
  void OfferProduct(const ProductProblem& product, Offers& offers);
  void OfferConvolution(const KernelRequest& request, Offers& offers);

  std::shared_ptr<const Context> context_;
  GpuDevice& device_;
  gpu::GeneratorTable cores_;
  Lazy<Cublas> cublas_;
  Lazy<Cudnn> cudnn_;
};

}  // namespace tenon::cuda
