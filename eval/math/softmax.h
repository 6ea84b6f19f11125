#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

namespace tenon::math {

// Shifting by the maximum changes no result, and keeps every exponential within [0, 1].
inline void LogSoftmax(std::vector<double>& values) {
  double peak = -std::numeric_limits<double>::infinity();
  for (const double value : values) peak = std::max(peak, value);
  double sum = 0;
  for (const double value : values) sum += std::exp(value - peak);
  const double log_sum = std::log(sum);
  for (double& value : values) value = value - peak - log_sum;
}

inline void Softmax(std::vector<double>& values) {
  LogSoftmax(values);
  for (double& value : values) value = std::exp(value);
}

}  // namespace tenon::math
