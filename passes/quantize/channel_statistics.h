#pragma once

#include <cstdint>
#include <vector>

#include "ir/tensor.h"

namespace tenon::quantize {

// The power and the extremes of each channel of a layer's input.
class ChannelStatistics {
 public:
  // Every tensor has the same size along `axis`.
  void Add(const Tensor& tensor, int64_t axis);

  int64_t channels() const { return std::ssize(squares_); }
  // The mean square.
  double Power(int64_t channel) const { return squares_[channel] / static_cast<double>(count_); }
  // These two include 0.
  float Low(int64_t channel) const { return lows_[channel]; }
  float High(int64_t channel) const { return highs_[channel]; }

 private:
  // Of each channel's elements.
  int64_t count_ = 0;
  std::vector<double> squares_;
  std::vector<float> lows_;
  std::vector<float> highs_;
};

bool IsFinite(const Tensor& floats);

}  // namespace tenon::quantize
