// Rounding to a whole number turns the last bit of a quotient into a whole step. So unlike the
// other kernels, these round what they compute to the precision that a runtime would use.
#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "eval/indexing.h"
#include "eval/math/families.h"
#include "eval/math/matrix_product.h"
#include "ir/narrow.h"
#include "ops/type_context.h"

namespace tenon::math {
namespace {

using Doubles = std::vector<double>;

Doubles RoundedTo(DType precision, Doubles values) {
  if (!IsFloat(precision)) return values;
  return Tensor::FromDoubles(precision, {std::ssize(values)}, values).ToDoubles();
}

// Ties go to even, and NaN to the low end of the range.
double ToLevel(double scaled, double zero_point, DType dtype) {
  return std::fmin(std::fmax(std::nearbyint(scaled) + zero_point, Lowest(dtype)), Highest(dtype));
}

// Replaces each of `values`, which are operand 0's, by `map(value, scale, zero_point)`.
template <typename Map>
void MapWithParameters(const KernelContext& context, const Doubles& scales, Doubles& values,
                       Map map) {
  const Doubles zero_points = context.Has(2) ? context.In(2).ToDoubles() : Doubles(scales.size());
  if (scales.size() == 1) {
    for (double& value : values) value = map(value, scales[0], zero_points[0]);
    return;
  }
  const Tensor& x = context.In(0);
  const int64_t axis = NormalizeAxis(context.node().Int("axis"), x.rank());
  const int64_t block_size = context.node().Int("block_size");
  const int64_t length = x.dim(axis);
  const int64_t inner = SizeBetween(x.shape(), axis + 1, x.rank());
  const int64_t blocks = block_size == 0 ? 0 : context.In(1).dim(axis);
  for (int64_t row = 0; row < x.size() / inner; ++row) {
    const int64_t along = row % length;
    const int64_t first =
        block_size == 0 ? along : (row / length * blocks + along / block_size) * inner;
    for (int64_t i = 0; i < inner; ++i) {
      const int64_t at = block_size == 0 ? first : first + i;
      values[row * inner + i] = map(values[row * inner + i], scales[at], zero_points[at]);
    }
  }
}

void QuantizeLinear(KernelContext& context) {
  const int64_t requested = context.node().Int("precision");
  const DType precision = requested == 0 ? context.In(1).dtype() : DTypeFromNumber(requested);
  const DType dtype = context.OutDType();
  const Doubles scales = RoundedTo(precision, context.In(1).ToDoubles());
  Doubles values = RoundedTo(precision, context.In(0).ToDoubles());
  MapWithParameters(context, scales, values,
                    [](double x, double scale, double /*zero_point*/) { return x / scale; });
  values = RoundedTo(precision, std::move(values));
  const bool to_floats = IsNarrowFloat(dtype);
  MapWithParameters(context, scales, values, [=](double x, double /*scale*/, double zero_point) {
    if (!to_floats) return ToLevel(x, zero_point, dtype);
    // Adding 0 would lose the sign of -0.
    return zero_point == 0 ? x : x + zero_point;
  });
  if (!to_floats) return context.SetDoubles(0, values);
  NarrowCodes::Of(dtype).Pack(values, {.saturate = context.node().Int("saturate") != 0},
                              context.Allocate().mutable_bytes());
}

void DequantizeLinear(KernelContext& context) {
  Doubles values = context.In(0).ToDoubles();
  MapWithParameters(context, context.In(1).ToDoubles(), values,
                    [](double x, double scale, double zero) { return (x - zero) * scale; });
  context.SetDoubles(0, values);
}

void DynamicQuantizeLinear(KernelContext& context) {
  Doubles values = context.In(0).ToDoubles();
  float low = 0;
  float high = 0;
  for (const double value : values) {
    low = std::min(low, static_cast<float>(value));
    high = std::max(high, static_cast<float>(value));
  }
  // The standard's formula divides 0 by 0 when all values are zero. onnxruntime takes a scale of 1.
  const float scale = low == high ? 1 : (high - low) / 255;
  const double zero_point = ToLevel(-low / scale, 0, DType::kUInt8);
  for (double& value : values) {
    value = ToLevel(static_cast<float>(value) / scale, zero_point, DType::kUInt8);
  }
  context.SetDoubles(0, values);
  context.SetDoubles(1, {scale});
  context.SetDoubles(2, {zero_point});
}

enum class Side : std::uint8_t { kLeft, kRight };

// A matrix product's scale or zero point, over `shape`. On the left, a list runs down the rows.
Doubles Spread(const Tensor& parameter, Side side, const Ints& shape) {
  Ints own_shape = parameter.size() == 1 ? Ints() : parameter.shape();
  if (own_shape.size() == 1 && side == Side::kLeft) own_shape.push_back(1);
  return BroadcastTo(parameter.Reshaped(std::move(own_shape)), shape).ToDoubles();
}

// Doubles hold these sums of 8-bit products exactly.
Array<double> Centered(const KernelContext& context, size_t input, size_t zero_point, Side side) {
  Array<double> factor = {context.In(input).shape(), context.In(input).ToDoubles()};
  if (!context.Has(zero_point)) return factor;
  const Doubles zero_points = Spread(context.In(zero_point), side, factor.shape);
  for (size_t i = 0; i < zero_points.size(); ++i) factor.values[i] -= zero_points[i];
  return factor;
}

void MatMulInteger(KernelContext& context) {
  const Array<double> sums =
      MatrixProduct(Centered(context, 0, 2, Side::kLeft), Centered(context, 1, 3, Side::kRight));
  context.SetInts(0, Ints(sums.values.begin(), sums.values.end()));
}

void QLinearMatMul(KernelContext& context) {
  Array<double> y =
      MatrixProduct(Centered(context, 0, 2, Side::kLeft), Centered(context, 3, 5, Side::kRight));
  const Doubles a_scales = Spread(context.In(1), Side::kLeft, y.shape);
  const Doubles b_scales = Spread(context.In(4), Side::kRight, y.shape);
  const auto y_scale = static_cast<float>(context.In(6).DoubleAt(0));
  const double zero_point = context.In(7).DoubleAt(0);
  const DType dtype = context.OutDType();
  for (size_t i = 0; i < y.values.size(); ++i) {
    const float multiplier = static_cast<float>(a_scales[i] * b_scales[i]) / y_scale;
    const float scaled = static_cast<float>(y.values[i]) * multiplier;
    y.values[i] = IsNarrowFloat(dtype) ? scaled + zero_point : ToLevel(scaled, zero_point, dtype);
  }
  context.SetDoubles(0, y.values);
}

}  // namespace

void AddQuantizeKernels(KernelRegistry& kernels) {
  AddConvertingKernel(kernels, "QuantizeLinear", QuantizeLinear);
  AddConvertingKernel(kernels, "DequantizeLinear", DequantizeLinear);
  AddKernel(kernels, "DynamicQuantizeLinear", DynamicQuantizeLinear);
  AddKernel(kernels, "MatMulInteger", MatMulInteger);
  AddConvertingKernel(kernels, "QLinearMatMul", QLinearMatMul);
}

}  // namespace tenon::math
