// Resize, GridSample and AffineGrid.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <string>
#include <utility>

#include "eval/indexing.h"
#include "eval/nn/kernels.h"
#include "eval/nn/stencil.h"
#include "ops/nn/grid_axis.h"
#include "ops/nn/resize.h"

namespace tenon::nn {
namespace {

// A tensor as [outer, the axis, inner].
struct AxisView {
  int64_t outer;
  int64_t size;
  int64_t inner;
};

AxisView ViewAlong(const Ints& shape, int64_t axis) {
  return {SizeBetween(shape, 0, axis), shape[axis],
          SizeBetween(shape, axis + 1, static_cast<int64_t>(shape.size()))};
}

// Copies bytes, so that it is exact for every type.
Tensor PickAlong(const Tensor& x, int64_t axis, const ResizeTaps& taps) {
  const AxisView view = ViewAlong(x.shape(), axis);
  const size_t row_bytes = view.inner * ByteWidth(x.dtype());
  Ints shape = x.shape();
  shape[axis] = static_cast<int64_t>(taps.sources.size());
  Tensor y = Tensor::Allocate(x.dtype(), shape);
  std::byte* to = y.mutable_bytes();
  for (int64_t outer = 0; outer < view.outer; ++outer) {
    for (const int64_t source : taps.sources) {
      std::memcpy(to, x.bytes() + (outer * view.size + source) * row_bytes, row_bytes);
      to += row_bytes;
    }
  }
  return y;
}

// From float64 to float64.
Tensor BlendAlong(const Tensor& x, int64_t axis, const ResizeTaps& taps) {
  const AxisView view = ViewAlong(x.shape(), axis);
  Ints shape = x.shape();
  shape[axis] = static_cast<int64_t>(taps.sources.size()) / taps.width;
  Tensor y = Tensor::Zeros(DType::kFloat64, shape);
  const auto* from = x.data<double>();
  auto* to = y.mutable_data<double>();
  for (int64_t row = 0; row < view.outer * shape[axis]; ++row, to += view.inner) {
    const int64_t first = row % shape[axis] * taps.width;
    for (int64_t tap = first; tap < first + taps.width; ++tap) {
      // An infinite neighbour that has no weight must not make the result NaN.
      if (taps.weights[tap] == 0) continue;
      const double* source =
          from + (row / shape[axis] * view.size + taps.sources[tap]) * view.inner;
      for (int64_t i = 0; i < view.inner; ++i) to[i] += taps.weights[tap] * source[i];
    }
  }
  return y;
}

Tensor Narrowed(Doubles values, DType dtype, const Ints& shape) {
  if (IsInteger(dtype)) {
    for (double& value : values) value = RoundToInteger(value, dtype);
  }
  return Tensor::FromDoubles(dtype, shape, values);
}

void FillAlong(Tensor& y, int64_t axis, const Ints& positions, double value) {
  const AxisView view = ViewAlong(y.shape(), axis);
  const Doubles row(view.inner, value);
  for (const int64_t position : positions) {
    for (int64_t outer = 0; outer < view.outer; ++outer) {
      y.WriteDoubles((outer * view.size + position) * view.inner, view.inner, row.data());
    }
  }
}

void Resize(KernelContext& context) {
  const Node& node = context.node();
  const auto operand = [&](size_t input) {
    return context.Has(input) ? &context.In(input) : nullptr;
  };
  const Tensor& x = context.In(0);
  const std::vector<ResizeAxis> axes =
      ResizeAxes(node, x.shape(), operand(1), operand(2), operand(3));

  // Axes that shrink go first, so that nothing in between is larger than both ends.
  Ints order;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (axes[axis].IsIdentity()) continue;
    order.insert(axes[axis].output < axes[axis].input ? order.begin() : order.end(), axis);
  }
  if (order.empty()) return context.Set(0, x);

  const bool blends = node.String("mode") != "nearest";
  Tensor y = blends ? x.Cast(DType::kFloat64) : x;
  std::vector<Ints> outside(axes.size());
  for (const int64_t axis : order) {
    ResizeTaps taps = ResizeTapsAlong(node, axes[axis]);
    y = blends ? BlendAlong(y, axis, taps) : PickAlong(y, axis, taps);
    outside[axis] = std::move(taps.outside);
  }
  if (blends) y = Narrowed(y.ToDoubles(), x.dtype(), y.shape());
  for (const int64_t axis : order)
    FillAlong(y, axis, outside[axis], node.Float("extrapolation_value"));
  context.Set(0, y);
}

// Turns a grid's coordinate, which runs from -1 to 1, into the terms of a stencil along one axis.
class GridAxisSampler {
 public:
  GridAxisSampler(const Node& node, DType grid)
      : axis_(node),
        nearest_(node.String("mode") == "nearest"),
        cubic_(node.String("mode") == "cubic"),
        is_double_(grid == DType::kFloat64) {}

  const std::vector<Stencil::Term>& Terms(double coordinate, int64_t size) {
    const double x = is_double_ ? axis_.ToPixels(coordinate, size)
                                : axis_.ToPixels(static_cast<float>(coordinate), size);
    const auto [before, fraction] = LocatePixel(nearest_ ? std::nearbyint(x) : x);
    terms_.clear();
    const int64_t first = cubic_ ? -1 : 0;
    const int64_t last = nearest_ ? 0 : 1 - first;
    for (int64_t step = first; step <= last; ++step) {
      const double distance = std::abs(static_cast<double>(step) - fraction);
      terms_.push_back({axis_.Padded(before + step, size),
                        cubic_ ? CubicWeight(distance, -0.75) : 1 - distance});
    }
    return terms_;
  }

 private:
  GridAxis axis_;
  bool nearest_;
  bool cubic_;
  bool is_double_;
  std::vector<Stencil::Term> terms_;
};

// A grid lists a point's coordinates last axis first: x, y, z.
void GridSample(KernelContext& context) {
  const Ints& shape = context.In(0).shape();
  const int64_t rank = context.In(0).rank() - 2;
  const int64_t channels = shape[1];
  const int64_t pixels = SizeBetween(shape, 2, rank + 2);
  const int64_t points = SizeBetween(context.OutShape(), 2, rank + 2);
  const Doubles x = context.In(0).ToDoubles();
  const Doubles grid = context.In(1).ToDoubles();

  GridAxisSampler sampler(context.node(), context.In(1).dtype());
  Stencil stencil;
  Doubles y(shape[0] * channels * points);
  for (int64_t n = 0; n < shape[0]; ++n) {
    for (int64_t point = 0; point < points; ++point) {
      stencil.Reset();
      for (int64_t axis = 0; axis < rank; ++axis) {
        const double coordinate = grid[(n * points + point + 1) * rank - 1 - axis];
        stencil.AddAxis(shape[axis + 2], sampler.Terms(coordinate, shape[axis + 2]));
      }
      for (int64_t plane = n * channels; plane < (n + 1) * channels; ++plane) {
        y[plane * points + point] = stencil.Sample(x.data() + plane * pixels);
      }
    }
  }
  context.SetDoubles(0, y);
}

void AffineGrid(KernelContext& context) {
  const bool align_corners = context.node().Int("align_corners") != 0;
  const Ints shape = context.OutShape();
  const int64_t rank = shape.back();
  const Doubles theta = context.In(0).ToDoubles();

  Doubles grid(ElementCount(shape));
  Ints index(shape.size());
  for (double& result : grid) {
    const double* row = theta.data() + (index.front() * rank + index.back()) * (rank + 1);
    result = row[rank];
    for (int64_t column = 0; column < rank; ++column) {
      const auto place = static_cast<double>(index[rank - column]);
      const auto size = static_cast<double>(shape[rank - column]);
      const double fraction =
          align_corners ? place / std::max(size - 1, 1.0) : (place + 0.5) / size;
      result += row[column] * (2 * fraction - 1);
    }
    NextIndex(index, shape);
  }
  context.SetDoubles(0, grid);
}

}  // namespace

void AddSamplingKernels(KernelRegistry& kernels) {
  kernels.Add("AffineGrid", UnlessEmpty(AffineGrid));
  kernels.Add("GridSample", UnlessEmpty(GridSample));
  kernels.Add("Resize", UnlessEmpty(Resize));
}

}  // namespace tenon::nn
