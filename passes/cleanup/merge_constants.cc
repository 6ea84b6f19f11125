#include "passes/cleanup/merge_constants.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "support/make_error.h"

namespace tenon::cleanup {
namespace {

// Rounding errors up to this size are not noticed beside values of ordinary size.
constexpr double kUnnoticedError = 1e-6;
// How much of the smaller term may be lost, such as a guard against the logarithm of zero.
constexpr double kMaxLostShare = 1e-3;
// How much larger than their sum the terms may be.
constexpr double kMaxCancellation = 4;

Ints MergedShape(const Tensor& a, const Tensor& b) {
  Ints shape = a.size() == 1 ? b.shape() : a.shape();
  shape.insert(shape.begin(), std::max(a.rank(), b.rank()) - std::ssize(shape), 1);
  return shape;
}

template <typename T>
T At(const std::vector<T>& values, size_t index) {
  return values[values.size() == 1 ? 0 : index];
}

// Integers wrap, so any order of steps gives the same.
MergedConstant MergeIntegers(const Tensor& a, const Tensor& b,
                             const std::function<uint64_t(uint64_t, uint64_t)>& merge) {
  const Ints first = a.ToInts(), second = b.ToInts(), shape = MergedShape(a, b);
  Ints merged(ElementCount(shape));
  for (size_t i = 0; i < merged.size(); ++i)
    merged[i] = static_cast<int64_t>(merge(At(first, i), At(second, i)));
  return {true, Tensor::FromInts(a.dtype(), shape, merged)};
}

// `faithful` sees each pair of elements, and what was stored for them.
MergedConstant MergeFloats(const Tensor& a, const Tensor& b,
                           const std::function<double(double, double)>& merge,
                           const std::function<bool(double, double, double)>& faithful) {
  const std::vector<double> first = a.ToDoubles(), second = b.ToDoubles();
  const Ints shape = MergedShape(a, b);
  std::vector<double> merged(ElementCount(shape));
  for (size_t i = 0; i < merged.size(); ++i) merged[i] = merge(At(first, i), At(second, i));
  const Tensor tensor = Tensor::FromDoubles(a.dtype(), shape, merged);
  merged = tensor.ToDoubles();
  for (size_t i = 0; i < merged.size(); ++i) {
    if (std::isfinite(merged[i]) && faithful(At(first, i), At(second, i), merged[i])) continue;
    return {Verdict::No(Format("in {}, one step cannot stand for those by {:.6g} and {:.6g}",
                               ToString(a.dtype()), At(first, i), At(second, i)))};
  }
  return {true, tensor};
}

}  // namespace

bool CanMerge(const Tensor& a, const Tensor& b) {
  return a.size() == 1 || b.size() == 1 || a.shape() == b.shape();
}

MergedConstant MergeTerms(const Tensor& a, int a_sign, const Tensor& b, int b_sign) {
  const auto sum = [=](auto x, auto y) { return (a_sign > 0 ? x : -x) + (b_sign > 0 ? y : -y); };
  if (!IsFloat(a.dtype())) return MergeIntegers(a, b, sum);
  const double epsilon = Epsilon(a.dtype());
  return MergeFloats(a, b, sum, [=](double x, double y, double stored) {
    const double large = std::max(std::abs(x), std::abs(y));
    const double small = std::min(std::abs(x), std::abs(y));
    // Adding and then subtracting a large number is a way to round.
    const bool cancels =
        large > kMaxCancellation * std::abs(stored) && large * epsilon > kUnnoticedError;
    // Taken from the larger term first, since their sum in double may have lost the smaller too.
    const double lost = std::abs(x) == large ? stored - sum(x, 0.0) - sum(0.0, y)
                                             : stored - sum(0.0, y) - sum(x, 0.0);
    // What is lost shows in full where the operand cancels the larger term.
    const double unnoticed = std::max(kUnnoticedError, kMaxCancellation * epsilon);
    return !cancels && std::abs(lost) <= std::min(kMaxLostShare * small, unnoticed);
  });
}

MergedConstant MergeFactors(const Tensor& a, bool a_divides, const Tensor& b, bool b_divides) {
  if (!IsFloat(a.dtype())) return MergeIntegers(a, b, std::multiplies<>());
  const auto product = [=](double x, double y) {
    return a_divides == b_divides ? x * y : a_divides ? y / x : x / y;
  };
  const double smallest_normal = 4 / Highest(a.dtype());
  // A first factor beyond this may take the values out of range, where the second finds them.
  const double moderate = std::pow(Highest(a.dtype()), 0.25);
  return MergeFloats(a, b, product, [=](double x, double y, double stored) {
    if (x == 0 || y == 0) return stored == 0;
    const bool turns_back = ((std::abs(x) > 1) != a_divides) != ((std::abs(y) > 1) != b_divides);
    const bool extreme = std::abs(x) > moderate || std::abs(x) < 1 / moderate;
    return std::abs(stored) >= smallest_normal && !(turns_back && extreme);
  });
}

}  // namespace tenon::cleanup
