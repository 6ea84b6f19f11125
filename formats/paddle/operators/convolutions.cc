// Convolutions, and the operators that cut an image into their windows.
#include "formats/paddle/operators/families.h"
#include "formats/paddle/operators/window.h"
#include "formats/paddle/translator.h"
#include "support/make_error.h"

namespace tenon::paddle {
namespace {

Ints KernelOf(const Expr& filter) {
  Ints kernel;
  for (int64_t axis = 2; axis < filter.rank(); ++axis) kernel.push_back(filter.FixedSize(axis));
  return kernel;
}

Attributes ConvAttributes(const Call& op, const Window& window) {
  return window.ToAttributes().With(
      {{"dilations", window.dilations}, {"group", op.Count("groups", 1)}});
}

Expr Conv(Call& op) {
  return WithChannelsFirst(op.In("Input"), op.ChannelsLast(), [&](Expr x) {
    const Expr filter = op.In("Filter");
    const Window window(op, x, KernelOf(filter));
    return x.Apply("Conv", {filter, op.Optional("Bias")}, ConvAttributes(op, window));
  });
}

// Under SAME, Paddle crops by the pads that a forward convolution of this operand would have.
Expr ConvTranspose(Call& op) {
  return WithChannelsFirst(op.In("Input"), op.ChannelsLast(), [&](Expr x) {
    const Expr filter = op.In("Filter");
    const Window window(op, x, KernelOf(filter));
    const int64_t rank = std::ssize(window.kernel);
    if (window.pads.empty()) {
      throw Unimplemented("under SAME, its operand's sizes would have to be known")
          .WithHint("Fix the sizes of the inputs with --shape.");
    }
    const Attributes attributes = ConvAttributes(op, window);
    const Exprs weights = {filter, op.Optional("Bias")};
    const Expr wanted = op.List("output_size");
    if (wanted.dim(0) == 0) {
      const Ints extra = op.Counts("output_padding", rank, 0);
      return x.Apply("ConvTranspose", weights, attributes.With({{"output_padding", extra}}));
    }
    // The size asked for is less than a stride more than the least.
    Ints most = window.strides, axes;
    for (int64_t i = 0; i < rank; ++i) {
      --most[i];
      axes.push_back(2 + i);
    }
    Emitter& e = op.emitter();
    return x.Apply("ConvTranspose", weights, attributes.With({{"output_padding", most}}))
        .Apply("Slice", {e.IntList(Ints(rank, 0)), wanted, e.IntList(axes)});
  });
}

// Samples the image at every tap's displaced position, and weighs the samples by a 1x1 convolution.
// ONNX has an operator for this only from opset 19.
Expr DeformableConv(Call& op) {
  const Expr x = op.In("Input"), filter = op.In("Filter"), offsets = op.In("Offset");
  const Window window(op, x, KernelOf(filter));
  if (x.rank() != 4 || window.pads.empty()) throw InvalidArgument("it needs an image and pads");
  const int64_t taps = ElementCount(window.kernel), groups = op.Count("deformable_groups", 1);
  const Expr height = offsets.Size(2), width = offsets.Size(3);
  const Expr shifts = offsets.Reshape({-1, taps, 2, height, width});
  const Expr tap = op.emitter().IntList({taps}).Iota().PadRank(3);
  // Where the taps fall along one axis, from -1 to 1.
  const auto coordinate = [&](int64_t i, const Expr& in_window, const Expr& cell) {
    const Expr start = cell * window.strides[i] - window.pads[i];
    const Expr place = (in_window * window.dilations[i] + start).Cast(x.dtype());
    const Expr size = x.Size(2 + i).Cast(x.dtype());
    return ((shifts.At(2, i) + place) * 2 + 1) / size - 1;
  };
  const Expr tap_row = tap / window.kernel[1], tap_column = tap.Apply("Mod", {window.kernel[1]});
  const Expr grid = Stack(
      {coordinate(1, tap_column, width.Iota()), coordinate(0, tap_row, height.Iota().PadRank(2))},
      -1);
  Expr samples = x.Reshape({-1, x.Size(1) / groups, x.Sizes(2)})
                     .Apply("GridSample", {grid.Reshape({0, -1, width, 2})});
  if (const Expr mask = op.Optional("Mask")) {
    samples = samples * mask.Reshape({-1, 1, height * taps, width});
  }
  return samples.Reshape({-1, x.Size(1) * taps, height, width})
      .Apply("Conv", {filter.Reshape({filter.Size(0), -1, 1, 1})},
             {{"group", op.Count("groups", 1)}});
}

// The image's windows, as [batch, channels * taps, windows].
Expr Windows(const Call& op, const Ints& kernel, const Ints& dilations) {
  Emitter& e = op.emitter();
  const Ints strides = op.Counts("strides", 2, 1), pads = op.Counts("paddings", 4, 0);
  Expr x = op.In("X").Apply("Pad", {e.IntList({0, 0, pads[0], pads[1], 0, 0, pads[2], pads[3]})});
  const Expr channels = x.Size(1);
  for (const int64_t i : {1, 0}) {
    const Expr count = (x.Size(2 + i) - ((kernel[i] - 1) * dilations[i] + 1)) / strides[i] + 1;
    const Expr taps = e.IntList({kernel[i]}).Iota().PadRank(2) * dilations[i];
    x = x.Gather(2 + i, taps + count.Iota() * strides[i]);
  }
  return x.Transpose({0, 1, 2, 4, 3, 5}).Reshape({0, channels * (kernel[0] * kernel[1]), -1});
}

Expr Unfold(Call& op) {
  const Ints kernel = op.Counts("kernel_sizes", 2, 1);
  return Windows(op, kernel, op.Counts("dilations", 2, 1));
}

// Each image becomes a sequence with a row for each window.
Expr ImageToSequence(Call& op) {
  if (op.Has("Y")) throw Unimplemented("images of different sizes need LoD");
  const Expr windows = Windows(op, op.Counts("kernels", 2, 1), {1, 1});
  const Expr rows = windows.Transpose({0, 2, 1}).Apply("Flatten", {}, {{"axis", 2}});
  op.translator().SetSequenceCount(rows, windows.Size(0));
  return rows;
}

}  // namespace

Translations Convolutions() {
  return {
      {"conv2d depthwise_conv2d conv3d", "conv2d depthwise_conv2d conv3d", "Input Filter", Conv},
      {"conv2d_transpose depthwise_conv2d_transpose conv3d_transpose",
       "conv2d_transpose depthwise_conv2d_transpose conv3d_transpose", "Input Filter output_size",
       ConvTranspose},
      {"deformable_conv deformable_conv_v1", "deformable_conv", "Input Offset Filter Mask",
       DeformableConv},
      {"unfold", "unfold", "X", Unfold},
      {"im2sequence", "", "", ImageToSequence},
  };
}

}  // namespace tenon::paddle
