#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "eval/indexing.h"
#include "eval/math/families.h"
#include "eval/math/matrix_product.h"
#include "eval/math/numbers.h"

namespace tenon::math {
namespace {

template <typename T>
Array<T> ReadArray(const Tensor& tensor) {
  return {tensor.shape(), ReadAll<T>(tensor)};
}

template <typename T>
void MatMul(KernelContext& context) {
  WriteAll(context.Allocate(),
           MatrixProduct(ReadArray<T>(context.In(0)), ReadArray<T>(context.In(1))).values);
}

template <typename T>
void GemmIn(KernelContext& context) {
  const Node& node = context.node();
  const auto factor = [&](size_t input, const char* transposed) {
    const Tensor& given = context.In(input);
    const Tensor matrix = given.rank() == 1 ? given.Reshaped({1, given.size()}) : given;
    return ReadArray<T>(node.Int(transposed) != 0 ? Transposed(matrix, {1, 0}) : matrix);
  };
  Array<T> y = MatrixProduct(factor(0, "transA"), factor(1, "transB"));
  const auto alpha = static_cast<T>(node.Float("alpha"));
  const auto beta = static_cast<T>(node.Float("beta"));
  for (T& value : y.values) value = Times(alpha, value);
  // As in BLAS, a beta of 0 leaves C unread, so that a NaN there does not spread.
  if (context.Has(2) && beta != 0) {
    const std::vector<T> c = ReadAll<T>(BroadcastTo(context.In(2), y.shape));
    for (size_t i = 0; i < c.size(); ++i) y.values[i] += Times(beta, c[i]);
  }
  WriteAll(context.Allocate(), y.values);
}

void Gemm(KernelContext& context) {
  const auto is_whole = [&](const char* name) {
    const float value = context.node().Float(name);
    return value == std::trunc(value) && std::abs(value) < 0x1p63F;
  };
  const bool exact = !ReadsFloats(context) && is_whole("alpha") && is_whole("beta");
  exact ? GemmIn<Wide>(context) : GemmIn<double>(context);
}

// Gaussian elimination with partial pivoting, in place.
double Determinant(double* matrix, int64_t n) {
  const auto row = [=](int64_t i) { return matrix + i * n; };
  if (std::any_of(row(0), row(n), IsNan<double>)) return std::nan("");
  double determinant = 1;
  for (int64_t k = 0; k < n; ++k) {
    int64_t pivot = k;
    for (int64_t i = k + 1; i < n; ++i) {
      if (std::abs(row(i)[k]) > std::abs(row(pivot)[k])) pivot = i;
    }
    if (row(pivot)[k] == 0) return 0;
    if (pivot != k) {
      std::swap_ranges(row(k), row(k + 1), row(pivot));
      determinant = -determinant;
    }
    determinant *= row(k)[k];
    for (int64_t i = k + 1; i < n; ++i) {
      const double ratio = row(i)[k] / row(k)[k];
      for (int64_t j = k + 1; j < n; ++j) row(i)[j] -= ratio * row(k)[j];
    }
  }
  return determinant;
}

void Det(KernelContext& context) {
  std::vector<double> matrices = context.In(0).ToDoubles();
  const int64_t n = context.In(0).dim(-1);
  std::vector<double> determinants(ElementCount(context.OutShape()));
  for (int64_t i = 0; i < std::ssize(determinants); ++i) {
    determinants[i] = Determinant(matrices.data() + i * n * n, n);
  }
  context.SetDoubles(0, determinants);
}

}  // namespace

void AddMatrixKernels(KernelRegistry& kernels) {
  AddKernel(kernels, "MatMul", FloatsOr(MatMul<double>, MatMul<Wide>));
  AddKernel(kernels, "Gemm", Gemm);
  AddKernel(kernels, "Det", Det);
}

}  // namespace tenon::math
