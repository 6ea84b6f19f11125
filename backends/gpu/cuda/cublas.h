// Matrix products on cuBLASLt.
#pragma once

#include <memory>

#include "backends/gpu/cuda/candidate.h"
#include "backends/gpu/cuda/context.h"
#include "backends/gpu/problems/product.h"

namespace tenon::cuda {

// Sums are in float32, and float32 is never rounded to TF32.
class Cublas {
 public:
  // Throws Unavailable.
  explicit Cublas(std::shared_ptr<const Context> context);

  // Whether the whole of `product`, with its activation, can be put to the library.
  static bool CanExpress(const ProductProblem& product);
  // The algorithms that its heuristics favour. Throws External if it has none.
  Candidates Multiply(const ProductProblem& product) const;

 private:
  struct Library;
  class Call;

  std::shared_ptr<const Library> library_;
};

}  // namespace tenon::cuda
