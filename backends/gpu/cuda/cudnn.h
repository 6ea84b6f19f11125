// Convolution, attention and products on cuDNN's graph API.
#pragma once

#include <memory>

#include "backends/gpu/cuda/candidate.h"
#include "backends/gpu/cuda/context.h"

namespace tenon::cuda {

struct CudnnLibrary;
struct CudnnPattern;
class CudnnPlans;

// It and its candidates are for one thread at a time; their kernels are for any number.
class Cudnn {
 public:
  // Throws Unavailable, ResourceExhausted or External.
  explicit Cudnn(std::shared_ptr<const Context> context);

  Candidate Offer(const CudnnPattern& pattern, const Terms& terms) const;

 private:
  std::shared_ptr<const CudnnLibrary> library_;
  std::shared_ptr<CudnnPlans> plans_;
};

}  // namespace tenon::cuda
