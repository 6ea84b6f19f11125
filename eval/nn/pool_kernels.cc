// Pooling, and its partial inverse. A global pool is a pool whose window is the whole image.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>

#include "eval/indexing.h"
#include "eval/nn/kernels.h"
#include "eval/nn/sweep.h"
#include "ops/nn/window.h"
#include "support/make_error.h"

namespace tenon::nn {
namespace {

struct Pooling {
  Window window;
  Ints x_shape;
  Ints y_shape;
};

Pooling ReadPooling(const KernelContext& context) {
  const Tensor& x = context.In(0);
  if (context.node().FindAttr("kernel_shape")) {
    return {PoolWindow(context.node(), ToDims(x.shape())), x.shape(), context.OutShape()};
  }
  const int64_t pixels = SizeBetween(x.shape(), 2, x.rank());
  return {{{pixels}, {1}, {1}, Dims(1, 0), Dims(1, 0), Dims(1, 1)},
          {x.dim(0), x.dim(1), pixels},
          {x.dim(0), x.dim(1), 1}};
}

// Calls `visit(result, source)` with the offsets of each result and of each element in its window.
template <typename Visit>
void ForEachPooled(const Pooling& pooling, Visit visit) {
  const Sweep sweep(pooling.window, pooling.x_shape, pooling.y_shape);
  for (int64_t plane = 0; plane < pooling.x_shape[0] * pooling.x_shape[1]; ++plane) {
    sweep.ForEach([&](int64_t /*tap*/, int64_t position, int64_t pixel) {
      visit(plane * sweep.position_count() + position, plane * sweep.pixel_count() + pixel);
    });
  }
}

Doubles WindowSums(const Pooling& pooling, const Doubles& x) {
  Doubles sums(ElementCount(pooling.y_shape));
  ForEachPooled(pooling, [&](int64_t result, int64_t source) { sums[result] += x[source]; });
  return sums;
}

// The offset that an element has when the spatial axes are laid out first axis fastest.
int64_t ColumnMajorOffset(int64_t offset, const Ints& shape) {
  int64_t pixel = 0;
  int64_t pixels = 1;
  for (size_t axis = shape.size(); axis-- > 2;) {
    pixel = pixel * shape[axis] + offset % shape[axis];
    offset /= shape[axis];
    pixels *= shape[axis];
  }
  return offset * pixels + pixel;
}

// The first of equal maxima wins, and a NaN loses to any number.
void MaxPool(KernelContext& context) {
  const Pooling pooling = ReadPooling(context);
  const Doubles x = context.In(0).ToDoubles();
  Doubles y(ElementCount(pooling.y_shape), Lowest(context.OutDType()));
  Ints indices(y.size(), -1);
  ForEachPooled(pooling, [&](int64_t result, int64_t source) {
    if (indices[result] < 0 || x[source] > y[result] || std::isnan(y[result])) {
      y[result] = x[source];
      indices[result] = source;
    }
  });
  if (context.node().IntOr("storage_order", 0) == 1) {
    for (int64_t& index : indices) {
      if (index >= 0) index = ColumnMajorOffset(index, pooling.x_shape);
    }
  }
  context.SetDoubles(0, y);
  context.SetInts(1, indices);
}

// How many taps count towards the average at each position, in one channel.
Doubles Divisors(const Pooling& pooling, bool count_pads) {
  const Window& window = pooling.window;
  Doubles divisors = {1};
  for (size_t axis = 0; axis < window.kernel.size(); ++axis) {
    const int64_t low = count_pads ? -window.pads_begin[axis].number() : 0;
    const int64_t high =
        pooling.x_shape[axis + 2] + (count_pads ? window.pads_end[axis].number() : 0);
    for (const double outer : std::exchange(divisors, {})) {
      for (int64_t position = 0; position < pooling.y_shape[axis + 2]; ++position) {
        const TapRange taps = TapsBetween(window, axis, position, low, high);
        divisors.push_back(outer * static_cast<double>(taps.last - taps.first));
      }
    }
  }
  return divisors;
}

void AveragePool(KernelContext& context) {
  const Pooling pooling = ReadPooling(context);
  const Doubles divisors = Divisors(pooling, context.node().IntOr("count_include_pad", 0) != 0);
  Doubles y = WindowSums(pooling, context.In(0).ToDoubles());
  for (size_t i = 0; i < y.size(); ++i) y[i] /= std::max(divisors[i % divisors.size()], 1.0);
  context.SetDoubles(0, y);
}

void LpPool(KernelContext& context) {
  const auto p = static_cast<double>(context.node().Int("p"));
  Doubles powers = context.In(0).ToDoubles();
  for (double& value : powers) value = std::pow(std::abs(value), p);
  Doubles y = WindowSums(ReadPooling(context), powers);
  for (double& value : y) value = std::pow(value, 1 / p);
  context.SetDoubles(0, y);
}

// The indices are offsets into the result, as MaxPool's are into its input.
void MaxUnpool(KernelContext& context) {
  const Doubles x = context.In(0).ToDoubles();
  const Ints indices = context.In(1).ToInts();
  const int64_t size = ElementCount(context.OutShape());
  Doubles y(size);
  for (size_t i = 0; i < x.size(); ++i) {
    if (indices[i] < 0 || indices[i] >= size) {
      throw OutOfRange("index {} is outside a result of {} elements", indices[i], size);
    }
    y[indices[i]] = x[i];
  }
  context.SetDoubles(0, y);
}

}  // namespace

void AddPoolKernels(KernelRegistry& kernels) {
  kernels.Add("AveragePool", UnlessEmpty(AveragePool));
  kernels.Add("GlobalAveragePool", UnlessEmpty(AveragePool));
  kernels.Add("GlobalLpPool", UnlessEmpty(LpPool));
  kernels.Add("GlobalMaxPool", UnlessEmpty(MaxPool));
  kernels.Add("LpPool", UnlessEmpty(LpPool));
  kernels.Add("MaxPool", UnlessEmpty(MaxPool));
  kernels.Add("MaxUnpool", MaxUnpool);
}

}  // namespace tenon::nn
