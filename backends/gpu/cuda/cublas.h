// Matrix products on cuBLASLt.
#pragma once

#include <memory>

#include "backends/gpu/cuda/candidate.h"
#include "backends/gpu/cuda/context.h"
#include "backends/gpu/problems/product.h"

namespace tenon::cuda {

// Sums are in float32.
class Cublas {
 public:
  // Throws Unavailable, ResourceExhausted or External.
  explicit Cublas(std::shared_ptr<const Context> context);

  // Whether the whole of `product`, with its activation, can be put to the library.
  static bool CanExpress(const ProductProblem& product);
  Candidate Offer(const ProductProblem& product, const Terms& terms) const;

 private:
  struct Library;
  class Call;

  std::shared_ptr<const Library> library_;
};

}  // namespace tenon::cuda
