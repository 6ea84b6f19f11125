#include "passes/quantize/error_feedback.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tenon::quantize {

ErrorFeedback::ErrorFeedback(const InputMoments::Block& block, int64_t samples)
    : shares_(block.products.size()), targets_(block.places.size()) {
  const int64_t size = std::ssize(block.places);
  const auto power = [&](int64_t i) { return block.products[i * size + i]; };
  double mean_power = 0;
  for (int64_t i = 0; i < size; ++i) mean_power += power(i) / static_cast<double>(size);
  if (!std::isnormal(mean_power)) {
    order_ = block.places;
    return;
  }
  Ints rank(size);
  std::iota(rank.begin(), rank.end(), 0);
  std::ranges::stable_sort(rank, std::greater<>(), power);
  for (const int64_t i : rank) order_.push_back(block.places[i]);

  // Few samples show correlations that are not there, and a quiet input may not stay so.
  constexpr double kLeastPower = 0.02;
  const double doubt = static_cast<double>(size) / static_cast<double>(samples);
  std::vector<double> h(size * size);
  for (int64_t i = 0; i < size; ++i) {
    for (int64_t j = 0; j <= i; ++j) h[i * size + j] = block.products[rank[i] * size + rank[j]];
    h[i * size + i] += doubt * power(rank[i]) + kLeastPower * mean_power;
  }
  for (int64_t k = size - 1; k > 0; --k) {
    const double* last = &h[k * size];
    for (int64_t i = 0; i < k; ++i) {
      const double share = last[i] / last[k];
      shares_[i * size + k] = static_cast<float>(share);
      for (int64_t j = 0; j <= i; ++j) h[i * size + j] -= share * last[j];
    }
  }
}

}  // namespace tenon::quantize
