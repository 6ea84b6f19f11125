#include <cmath>
#include <limits>
#include <vector>

#include "eval/indexing.h"
#include "eval/math/families.h"
#include "eval/math/numbers.h"
#include "ops/math/reduce_ops.h"

namespace tenon::math {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <typename T>
using Reduction = T (*)(const std::vector<T>& values, DType dtype);

template <typename T, typename Step>
T Accumulate(const std::vector<T>& values, T result, const Step& step) {
  for (const T value : values) result = step(result, value);
  return result;
}

template <typename T>
T Sum(const std::vector<T>& values, DType /*dtype*/) {
  return Accumulate(values, T{0}, [](T sum, T x) { return sum + x; });
}
template <typename T>
T Product(const std::vector<T>& values, DType /*dtype*/) {
  return Accumulate(values, T{1}, [](T product, T x) { return Times(product, x); });
}
template <typename T>
T SumOfMagnitudes(const std::vector<T>& values, DType /*dtype*/) {
  return Accumulate(values, T{0}, [](T sum, T x) { return x < 0 ? sum - x : sum + x; });
}
template <typename T>
T SumOfSquares(const std::vector<T>& values, DType /*dtype*/) {
  return Accumulate(values, T{0}, [](T sum, T x) { return sum + Times(x, x); });
}
template <typename T>
T Mean(const std::vector<T>& values, DType dtype) {
  // The standard leaves the mean of nothing open. ONNX Runtime's is 0.
  if (values.empty()) return 0;
  return Sum(values, dtype) / static_cast<T>(values.size());
}
template <typename T>
T Maximum(const std::vector<T>& values, DType dtype) {
  return Accumulate(values, static_cast<T>(IsFloat(dtype) ? -kInfinity : Lowest(dtype)), Larger<T>);
}
double RealMinimum(const std::vector<double>& values, DType /*dtype*/) {
  return Accumulate(values, kInfinity, Smaller<double>);
}
Wide IntegerMinimum(const std::vector<Wide>& values, DType dtype) {
  // A double cannot hold the top of a 64-bit range.
  const Wide highest = (Wide{1} << (BitWidth(dtype) - (IsSigned(dtype) ? 1 : 0))) - 1;
  return Accumulate(values, highest, Smaller<Wide>);
}
double Norm(const std::vector<double>& values, DType dtype) {
  return std::sqrt(SumOfSquares(values, dtype));
}
double LogSum(const std::vector<double>& values, DType dtype) {
  return std::log(Sum(values, dtype));
}
double LogSumExp(const std::vector<double>& values, DType /*dtype*/) {
  const double peak = Maximum(values, DType::kFloat64);
  if (!std::isfinite(peak)) return peak;
  return peak + std::log(Accumulate(
                    values, 0.0, [=](double sum, double x) { return sum + std::exp(x - peak); }));
}

// The operand with its reduced axes moved to the end, so that each result reduces one run.
Tensor GatherRuns(const KernelContext& context) {
  const Tensor& x = context.In(0);
  const std::vector<bool> reduced =
      ReducedAxes(context.node(), context.Has(1) ? context.In(1).ToInts() : Ints(), x.rank());
  Ints permutation;
  for (const bool wanted : {false, true}) {
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      if (reduced[axis] == wanted) permutation.push_back(axis);
    }
  }
  return Transposed(x, permutation);
}

template <typename T>
void Reduce(KernelContext& context, Reduction<T> reduction) {
  const Tensor runs = GatherRuns(context);
  Tensor& result = context.Allocate();
  const int64_t length = runs.size() / result.size();
  std::vector<T> run(length);
  std::vector<T> values(result.size());
  for (int64_t i = 0; i < result.size(); ++i) {
    Read(runs, i * length, length, run.data());
    values[i] = reduction(run, runs.dtype());
  }
  WriteAll(result, values);
}

}  // namespace

void AddReduceKernels(KernelRegistry& kernels) {
  const auto add = [&](const char* op, Reduction<double> real, Reduction<Wide> integer) {
    AddKernel(kernels, op, [=](KernelContext& context) {
      integer && !ReadsFloats(context) ? Reduce(context, integer) : Reduce(context, real);
    });
  };
  add("ReduceSum", Sum, Sum);
  add("ReduceProd", Product, Product);
  add("ReduceMean", Mean, Mean);
  add("ReduceMax", Maximum, Maximum);
  add("ReduceMin", RealMinimum, IntegerMinimum);
  add("ReduceL1", SumOfMagnitudes, SumOfMagnitudes);
  add("ReduceSumSquare", SumOfSquares, SumOfSquares);
  add("ReduceL2", Norm, nullptr);
  add("ReduceLogSum", LogSum, nullptr);
  add("ReduceLogSumExp", LogSumExp, nullptr);
}

}  // namespace tenon::math
