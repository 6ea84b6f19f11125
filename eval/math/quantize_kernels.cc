// Rounding to a whole number turns the last bit of a quotient into a whole step. So unlike the
// other kernels, these round what they compute to the precision that a runtime would use.
#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "eval/indexing.h"
#include "eval/math/families.h"
#include "eval/math/matrix_product.h"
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

// The scale or zero point of each element of operand 0; zeros if that operand is left out.
Doubles PerElement(const KernelContext& context, size_t input) {
  const Tensor& x = context.In(0);
  const Doubles parameters = context.Has(input) ? context.In(input).ToDoubles() : Doubles{0};
  Doubles values(x.size(), parameters[0]);
  if (parameters.size() == 1) return values;

  const int64_t axis = NormalizeAxis(context.node().Int("axis"), x.rank());
  const int64_t block_size = context.node().Int("block_size");
  const int64_t length = x.dim(axis);
  const int64_t inner = SizeBetween(x.shape(), axis + 1, x.rank());
  const int64_t blocks = block_size == 0 ? 0 : context.In(input).dim(axis);
  for (int64_t i = 0; i < x.size(); ++i) {
    const int64_t outer = i / inner / length;
    const int64_t along = i / inner % length;
    values[i] =
        parameters[block_size == 0 ? along
                                   : (outer * blocks + along / block_size) * inner + i % inner];
  }
  return values;
}

void QuantizeLinear(KernelContext& context) {
  const int64_t requested = context.node().Int("precision");
  const DType precision = requested == 0 ? context.In(1).dtype() : DTypeFromNumber(requested);
  Doubles values = RoundedTo(precision, context.In(0).ToDoubles());
  const Doubles scales = RoundedTo(precision, PerElement(context, 1));
  for (size_t i = 0; i < values.size(); ++i) values[i] /= scales[i];
  values = RoundedTo(precision, std::move(values));
  const Doubles zero_points = PerElement(context, 2);
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = ToLevel(values[i], zero_points[i], context.OutDType());
  }
  context.SetDoubles(0, values);
}

void DequantizeLinear(KernelContext& context) {
  Doubles values = context.In(0).ToDoubles();
  const Doubles scales = PerElement(context, 1);
  const Doubles zero_points = PerElement(context, 2);
  for (size_t i = 0; i < values.size(); ++i) values[i] = (values[i] - zero_points[i]) * scales[i];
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
  for (size_t i = 0; i < y.values.size(); ++i) {
    const float multiplier = static_cast<float>(a_scales[i] * b_scales[i]) / y_scale;
    y.values[i] =
        ToLevel(static_cast<float>(y.values[i]) * multiplier, zero_point, context.OutDType());
  }
  context.SetDoubles(0, y.values);
}

}  // namespace

void AddQuantizeKernels(KernelRegistry& kernels) {
  AddKernel(kernels, "QuantizeLinear", QuantizeLinear);
  AddKernel(kernels, "DequantizeLinear", DequantizeLinear);
  AddKernel(kernels, "DynamicQuantizeLinear", DynamicQuantizeLinear);
  AddKernel(kernels, "MatMulInteger", MatMulInteger);
  AddKernel(kernels, "QLinearMatMul", QLinearMatMul);
}

}  // namespace tenon::math
