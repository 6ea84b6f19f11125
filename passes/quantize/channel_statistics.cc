#include "passes/quantize/channel_statistics.h"

#include <algorithm>

#include "eval/indexing.h"

namespace tenon::quantize {

void ChannelStatistics::Add(const Tensor& tensor, int64_t axis) {
  if (axis < 0) axis += tensor.rank();
  const int64_t channels = tensor.dim(axis);
  const int64_t run = SizeBetween(tensor.shape(), axis + 1, tensor.rank());
  squares_.resize(channels);
  lows_.resize(channels);
  highs_.resize(channels);
  count_ += tensor.size() / channels;

  const float* x = tensor.data<float>();
  for (const float* end = x + tensor.size(); x != end;) {
    for (int64_t channel = 0; channel < channels; ++channel, x += run) {
      double squares = 0;
      float low = lows_[channel], high = highs_[channel];
      for (int64_t i = 0; i < run; ++i) {
        squares += static_cast<double>(x[i]) * x[i];
        low = std::min(low, x[i]);
        high = std::max(high, x[i]);
      }
      squares_[channel] += squares;
      lows_[channel] = low;
      highs_[channel] = high;
    }
  }
}

bool IsFinite(const Tensor& floats) {
  const float* x = floats.data<float>();
  const int64_t size = floats.size();
  // Zero times an infinity is NaN.
  float zero = 0;
#pragma omp simd reduction(+ : zero)
  for (int64_t i = 0; i < size; ++i) zero += x[i] * 0;
  return zero == 0;
}

}  // namespace tenon::quantize
