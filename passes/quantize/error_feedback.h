// Inputs are correlated, so a weight that is rounded later can make up for the errors of those
// before it. An output's squared error is e' H e, where e is the weights' error and H the inputs'
// mean products. With H = (I + A) D (I + A)' and A strictly upper triangular, rounding
//   w[k] + Σ A[j][k] e[j],  over j < k
// in place of w[k] leaves D's diagonal where H's was, which is never larger.
#pragma once

#include <cstdint>
#include <vector>

#include "passes/quantize/input_moments.h"

namespace tenon::quantize {

class ErrorFeedback {
 public:
  // `samples` is how many patches the products were taken from.
  ErrorFeedback(const InputMoments::Block& block, int64_t samples);

  // Calls `round(place, target)` for each place of the block, which returns the weight as rounded.
  template <typename Round>
  void Apply(const float* row, Round round) {
    const int64_t size = std::ssize(order_);
    float* targets = targets_.data();
    for (int64_t k = 0; k < size; ++k) targets[k] = row[order_[k]];
    for (int64_t j = 0; j < size; ++j) {
      const float error = row[order_[j]] - round(order_[j], targets[j]);
      const float* shares = &shares_[j * size];
#pragma omp simd
      for (int64_t k = j + 1; k < size; ++k) targets[k] += shares[k] * error;
    }
  }

 private:
  // The places, with the strongest inputs first, since the most can be made up for those.
  Ints order_;
  // A, in that order.
  std::vector<float> shares_;
  std::vector<float> targets_;
};

}  // namespace tenon::quantize
