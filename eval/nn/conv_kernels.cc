// Convolutions, and Col2Im. The quantised ones sum integers, which double does exactly.

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "eval/indexing.h"
#include "eval/nn/kernels.h"
#include "eval/nn/stencil.h"
#include "eval/nn/sweep.h"
#include "ops/nn/grid_axis.h"
#include "ops/nn/window.h"

namespace tenon::nn {
namespace {

// The result before any product is added to it: the bias, or zero, across each channel.
Doubles BiasedResult(const KernelContext& context, size_t bias) {
  const Ints shape = context.OutShape();
  const Doubles biases = DoublesOr(context, bias, shape[1]);
  Doubles y(ElementCount(shape));
  const int64_t planes = shape[0] * shape[1];
  const int64_t plane_size = static_cast<int64_t>(y.size()) / planes;
  for (int64_t plane = 0; plane < planes; ++plane) {
    std::fill_n(y.data() + plane * plane_size, plane_size, biases[plane % shape[1]]);
  }
  return y;
}

// `x` and `w` stand for the contents of operand 0 and operand `weights`.
Doubles Convolve(const KernelContext& context, const Doubles& x, const Doubles& w, size_t weights,
                 size_t bias) {
  const Ints& x_shape = context.In(0).shape();
  const Ints& w_shape = context.In(weights).shape();
  const Window window = ConvWindow(context.node(), ToDims(x_shape), ToDims(w_shape));
  const Sweep sweep(window, x_shape, context.OutShape());
  const int64_t taps = ElementCount(window.kernel);
  const int64_t filters = w_shape[0];
  const int64_t group_filters = filters / context.node().Int("group");
  const int64_t group_channels = w_shape[1];

  Doubles y = BiasedResult(context, bias);
  for (int64_t n = 0; n < x_shape[0]; ++n) {
    for (int64_t m = 0; m < filters; ++m) {
      const int64_t first_plane = n * x_shape[1] + m / group_filters * group_channels;
      for (int64_t c = 0; c < group_channels; ++c) {
        sweep.Gather(x.data() + (first_plane + c) * sweep.pixel_count(),
                     w.data() + (m * group_channels + c) * taps,
                     y.data() + (n * filters + m) * sweep.position_count());
      }
    }
  }
  return y;
}

void Conv(KernelContext& context) {
  context.SetDoubles(0,
                     Convolve(context, context.In(0).ToDoubles(), context.In(1).ToDoubles(), 1, 2));
}

void ConvTranspose(KernelContext& context) {
  const Ints& x_shape = context.In(0).shape();
  const Ints& w_shape = context.In(1).shape();
  const Ints y_shape = context.OutShape();
  const Window window = ConvTransposeWindow(context.node(), ToDims(x_shape), ToDims(w_shape));
  const Sweep sweep(window, y_shape, x_shape);
  const int64_t taps = ElementCount(window.kernel);
  const int64_t channels = x_shape[1];
  const int64_t group_channels = channels / context.node().Int("group");
  const int64_t group_filters = w_shape[1];

  const Doubles x = context.In(0).ToDoubles();
  const Doubles w = context.In(1).ToDoubles();
  Doubles y = BiasedResult(context, 2);
  for (int64_t n = 0; n < x_shape[0]; ++n) {
    for (int64_t c = 0; c < channels; ++c) {
      const int64_t first_plane = n * y_shape[1] + c / group_channels * group_filters;
      for (int64_t m = 0; m < group_filters; ++m) {
        sweep.Scatter(x.data() + (n * channels + c) * sweep.position_count(),
                      w.data() + (c * group_filters + m) * taps,
                      y.data() + (first_plane + m) * sweep.pixel_count());
      }
    }
  }
  context.SetDoubles(0, y);
}

// An operand less its zero point, which is one number or one per index of the first axis.
Doubles Centred(const KernelContext& context, size_t input, size_t zero_point) {
  Doubles values = context.In(input).ToDoubles();
  const Doubles zeros = DoublesOr(context, zero_point, 1);
  const size_t share = values.size() / zeros.size();
  for (size_t i = 0; i < values.size(); ++i) values[i] -= zeros[i / share];
  return values;
}

void ConvInteger(KernelContext& context) {
  const Doubles sums =
      Convolve(context, Centred(context, 0, 2), Centred(context, 1, 3), 1, context.input_count());
  context.SetInts(0, Ints(sums.begin(), sums.end()));
}

void QLinearConv(KernelContext& context) {
  Doubles y = Convolve(context, Centred(context, 0, 2), Centred(context, 3, 5), 3, 8);
  const Ints shape = context.OutShape();
  const size_t plane_size = y.size() / (shape[0] * shape[1]);
  // The scales are float32, and runtimes combine them so; that decides which way a near tie goes.
  const auto x_scale = static_cast<float>(context.In(1).DoubleAt(0));
  const auto y_scale = static_cast<float>(context.In(6).DoubleAt(0));
  const Doubles w_scales = context.In(4).ToDoubles();
  const double zero = context.In(7).DoubleAt(0);
  for (size_t i = 0; i < y.size(); ++i) {
    const auto w_scale = static_cast<float>(w_scales[i / plane_size % w_scales.size()]);
    const float steps = static_cast<float>(y[i]) * (x_scale * w_scale / y_scale);
    y[i] = RoundToInteger(std::nearbyint(steps) + zero, context.OutDType());
  }
  context.SetDoubles(0, y);
}

// Each tap reads the input, by linear interpolation, at a learnt offset from its usual pixel.
void DeformConv(KernelContext& context) {
  const Ints& x_shape = context.In(0).shape();
  const Ints& w_shape = context.In(1).shape();
  const Window window = ConvWindow(context.node(), ToDims(x_shape), ToDims(w_shape));
  const Ints output = *ToNumbers(window.output);
  const auto rank = static_cast<int64_t>(output.size());
  const int64_t positions = ElementCount(output);
  const int64_t taps = ElementCount(window.kernel);
  const int64_t pixels = SizeBetween(x_shape, 2, rank + 2);
  const int64_t channels = x_shape[1];
  const int64_t filters = w_shape[0];
  const int64_t group_channels = w_shape[1];
  const int64_t group_filters = filters / context.node().Int("group");
  const int64_t offset_groups = context.node().Int("offset_group");
  const int64_t offset_channels = channels / offset_groups;

  const Doubles x = context.In(0).ToDoubles();
  const Doubles w = context.In(1).ToDoubles();
  const Doubles offsets = context.In(2).ToDoubles();
  const Doubles mask = DoublesOr(context, 4, context.In(2).size() / rank, 1);
  Doubles y = BiasedResult(context, 3);

  Stencil stencil;
  Ints tap_index(rank);
  Ints position_index(rank);
  // A row of the mask belongs to one tap of one offset group of one image.
  for (int64_t row = 0; row < x_shape[0] * offset_groups * taps; ++row) {
    const int64_t tap = row % taps;
    const int64_t first_channel = row / taps % offset_groups * offset_channels;
    const int64_t n = row / taps / offset_groups;
    for (int64_t position = 0; position < positions; ++position) {
      stencil.Reset();
      for (int64_t axis = 0; axis < rank; ++axis) {
        const int64_t usual = position_index[axis] * window.strides[axis] +
                              tap_index[axis] * window.dilations[axis] -
                              window.pads_begin[axis].number();
        const auto [pixel, fraction] = LocatePixel(
            static_cast<double>(usual) + offsets[(row * rank + axis) * positions + position]);
        const Stencil::Term terms[] = {{pixel, 1 - fraction}, {pixel + 1, fraction}};
        stencil.AddAxis(x_shape[axis + 2], terms);
      }
      for (int64_t c = first_channel; c < first_channel + offset_channels; ++c) {
        const double sample = stencil.Sample(x.data() + (n * channels + c) * pixels) *
                              mask[row * positions + position];
        const int64_t first_filter = c / group_channels * group_filters;
        for (int64_t m = first_filter; m < first_filter + group_filters; ++m) {
          y[(n * filters + m) * positions + position] +=
              sample * w[(m * group_channels + c % group_channels) * taps + tap];
        }
      }
      NextIndex(position_index, output);
    }
    NextIndex(tap_index, window.kernel);
  }
  context.SetDoubles(0, y);
}

// `Number` is double or, so that sums wrap and large values stay exact, uint64_t.
template <typename Number, typename Stored>
std::vector<Stored> SumBlocks(const KernelContext& context, const std::vector<Stored>& columns) {
  const Ints image = context.OutShape();
  Ints shape = context.In(2).ToInts();
  const int64_t taps = ElementCount(shape);
  shape.insert(shape.begin(), {image[0], image[1]});
  const Window window = ConvWindow(context.node(), ToDims(image), ToDims(shape));
  for (size_t axis = 2; axis < shape.size(); ++axis) shape[axis] = window.output[axis - 2].number();
  const Sweep sweep(window, image, shape);

  std::vector<Stored> y(ElementCount(image));
  for (int64_t plane = 0; plane < image[0] * image[1]; ++plane) {
    sweep.ForEach([&](int64_t tap, int64_t position, int64_t pixel) {
      Stored& sum = y[plane * sweep.pixel_count() + pixel];
      const Stored term = columns[(plane * taps + tap) * sweep.position_count() + position];
      sum = static_cast<Stored>(static_cast<Number>(sum) + static_cast<Number>(term));
    });
  }
  return y;
}

void Col2Im(KernelContext& context) {
  if (IsFloat(context.OutDType())) {
    context.SetDoubles(0, SumBlocks<double>(context, context.In(0).ToDoubles()));
  } else {
    context.SetInts(0, SumBlocks<uint64_t>(context, context.In(0).ToInts()));
  }
}

}  // namespace

void AddConvKernels(KernelRegistry& kernels) {
  kernels.Add("Col2Im", UnlessEmpty(Col2Im));
  kernels.Add("Conv", UnlessEmpty(Conv));
  kernels.Add("ConvInteger", UnlessEmpty(ConvInteger));
  kernels.Add("ConvTranspose", UnlessEmpty(ConvTranspose));
  kernels.Add("DeformConv", UnlessEmpty(DeformConv));
  kernels.Add("QLinearConv", UnlessEmpty(QLinearConv));
}

}  // namespace tenon::nn
