#include "ops/interval.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "support/make_error.h"

namespace tenon {
namespace {

double Times(double a, double b) { return a == 0 || b == 0 ? 0 : a * b; }

// Independent lanes, so that the loop vectorises. A comparison with NaN is false, which skips it.
template <typename T>
void Extend(Interval& extent, const T* values, int64_t count) {
  constexpr int64_t kLanes = 16;
  std::array<T, kLanes> low;
  std::array<T, kLanes> high;
  low.fill(std::numeric_limits<T>::infinity());
  high.fill(-std::numeric_limits<T>::infinity());
  for (int64_t first = 0; first < count; first += kLanes) {
    for (int64_t lane = 0, lanes = std::min(kLanes, count - first); lane < lanes; ++lane) {
      const T value = values[first + lane];
      low[lane] = value < low[lane] ? value : low[lane];
      high[lane] = value > high[lane] ? value : high[lane];
    }
  }
  extent = Hull(extent, {std::ranges::min(low), std::ranges::max(high)});
}

}  // namespace

Interval Interval::Of(DType dtype) {
  if (!IsComputable(dtype) || IsFloat(dtype)) return {};
  return {Lowest(dtype), Highest(dtype)};
}

Interval Interval::Of(const Tensor& tensor) {
  if (!IsComputable(tensor.dtype())) return {};
  Interval extent = {kUnbounded, -kUnbounded};
  if (tensor.dtype() == DType::kFloat32) {
    Extend(extent, tensor.data<float>(), tensor.size());
  } else {
    constexpr int64_t kChunk = 1024;
    std::array<double, kChunk> chunk;
    for (int64_t first = 0; first < tensor.size(); first += kChunk) {
      const int64_t count = std::min(kChunk, tensor.size() - first);
      tensor.ReadDoubles(first, count, chunk.data());
      Extend(extent, chunk.data(), count);
    }
  }
  return extent.low <= extent.high ? extent : Point(0);
}

double Interval::Magnitude() const { return std::max(-low, high); }

Interval Hull(const Interval& a, const Interval& b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high)};
}

Interval Clamp(const Interval& a, const Interval& bounds) {
  return {std::clamp(a.low, bounds.low, bounds.high), std::clamp(a.high, bounds.low, bounds.high)};
}

Interval operator+(const Interval& a, const Interval& b) {
  const double low = a.low + b.low;
  const double high = a.high + b.high;
  return {std::isnan(low) ? -kUnbounded : low, std::isnan(high) ? kUnbounded : high};
}

Interval operator-(const Interval& a, const Interval& b) { return a + -b; }

Interval operator-(const Interval& a) { return {-a.high, -a.low}; }

Interval operator*(const Interval& a, const Interval& b) {
  const auto [low, high] = std::minmax(
      {Times(a.low, b.low), Times(a.low, b.high), Times(a.high, b.low), Times(a.high, b.high)});
  return {low, high};
}

Interval operator/(const Interval& a, const Interval& b) {
  // A divisor that reaches zero may be a zero of either sign.
  if (b.Contains(0)) return {};
  return a * Interval{1 / b.high, 1 / b.low};
}

Interval Abs(const Interval& a) { return {std::max({0.0, a.low, -a.high}), a.Magnitude()}; }

Interval Square(const Interval& a) { return Abs(a) * Abs(a); }

Interval Rising(const Interval& x, double (*f)(double), const Interval& domain) {
  const Interval defined = Clamp(x, domain);
  return {f(defined.low), f(defined.high)};
}

std::string ToString(const Interval& interval) {
  return Format("[{:.6g}, {:.6g}]", interval.low + 0.0, interval.high + 0.0);
}

}  // namespace tenon
