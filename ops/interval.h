// Closed intervals of the extended reals, and arithmetic on them.
#pragma once

#include <limits>
#include <string>

#include "ir/tensor.h"

namespace tenon {

inline constexpr double kUnbounded = std::numeric_limits<double>::infinity();

// Never empty. By default it holds every number.
struct Interval {
  double low = -kUnbounded;
  double high = kUnbounded;

  static Interval Point(double value) { return {value, value}; }
  static Interval Around0(double radius) { return {-radius, radius}; }
  // Every value of an integer or boolean type; everything for any other.
  static Interval Of(DType dtype);
  // The least and the greatest element that is not NaN; [0, 0] if there is none.
  static Interval Of(const Tensor& tensor);

  bool Contains(double value) const { return low <= value && value <= high; }
  bool Contains(const Interval& other) const { return low <= other.low && other.high <= high; }
  // The largest absolute value.
  double Magnitude() const;
  bool operator==(const Interval& other) const = default;
};

// The least interval that holds both.
Interval Hull(const Interval& a, const Interval& b);
// The common part; or the end of `bounds` that is nearest to `a`, if there is none.
Interval Clamp(const Interval& a, const Interval& bounds);

// An infinite end stands for numbers of any size, so 0 times it is 0.
Interval operator+(const Interval& a, const Interval& b);
Interval operator-(const Interval& a, const Interval& b);
Interval operator-(const Interval& a);
Interval operator*(const Interval& a, const Interval& b);
Interval operator/(const Interval& a, const Interval& b);
Interval Abs(const Interval& a);
Interval Square(const Interval& a);
// `f` must not decrease on `domain`, outside which it gives NaN.
Interval Rising(const Interval& x, double (*f)(double), const Interval& domain = {});

// "[-0.5, inf]".
std::string ToString(const Interval& interval);

}  // namespace tenon
