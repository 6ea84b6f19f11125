#include "backends/gpu/tiled/windows.h"

namespace tenon::gpu {

namespace {

Sizes SpatialSizes(const TensorSpec& image) {
  const Sizes sizes = SizesOf(image);
  return {sizes.begin() + 2, sizes.end()};
}

}  // namespace

SizedWindow::SizedWindow(const KernelRequest& request,
                         const std::function<Window(const Dims&)>& window_for)
    : input(SpatialSizes(request.inputs[0])), output(SpatialSizes(request.outputs[0])) {
  const TensorSpec& x = request.inputs[0];
  const Window window = window_for(ToDims(x.shape));
  const Window forms = x.dims.empty() ? window : window_for(x.dims);
  kernel = window.kernel;
  strides = window.strides;
  dilations = window.dilations;
  for (size_t axis = 0; axis < kernel.size(); ++axis) {
    pads_begin.emplace_back(window.pads_begin[axis].number(), forms.pads_begin[axis]);
    pads_end.emplace_back(window.pads_end[axis].number(), forms.pads_end[axis]);
  }
}

Convention InAnyLayout(const Node& node, Layout hint) {
  Convention convention = {.output_layout = hint};
  for (const Value* input : node.inputs()) {
    convention.input_layouts.push_back(input ? input->layout() : Layout::kPlain);
  }
  return convention;
}

bool HasAdjacentChannels(const TensorSpec& image) {
  return (image.layout == Layout::kChannelsLast || SpatialSizes(image).product() == 1) &&
         image.shape[1] > 1;
}

Indices ImageAt(const Index& batch, const Index& channel, const Indices& pixel) {
  Indices at = {batch, channel};
  at.insert(at.end(), pixel.begin(), pixel.end());
  return at;
}

Indices PixelUnder(Bounds& bounds, const SizedWindow& window, const Indices& position,
                   const Indices& tap) {
  Indices pixel;
  for (size_t axis = 0; axis < tap.size(); ++axis) {
    const Index padded = position[axis] * window.strides[axis] + tap[axis] * window.dilations[axis];
    pixel.push_back(bounds.Inside(padded - window.pads_begin[axis], window.input[axis]));
  }
  return pixel;
}

KernelSource ForEachRun(KernelWriter& writer, const TensorSpec& y,
                        const std::function<void(const PixelRun&)>& body) {
  const int64_t lanes = HasAdjacentChannels(y) ? LanesFor(SizeOf(y, 1)) : 1;
  const Grid grid = Grid::Covering(writer, CountOf(y) / lanes);
  Bounds bounds(writer);
  const Indices at = CoordinatesOf(y, bounds.Inside(grid.item(), CountOf(y) / lanes) * lanes);
  bounds.If([&] { body({at[0], at[1], lanes, {at.begin() + 2, at.end()}}); });
  return grid.Finish(writer);
}

void ForEachTap(KernelWriter& writer, const Ints& kernel,
                const std::function<void(const Indices&)>& body) {
  constexpr int64_t kMostUnrolled = 9;
  const int64_t taps = ElementCount(kernel), width = kernel.back();
  Loop(writer, taps / width, taps <= kMostUnrolled ? kWholly : 1, [&](const Index& row) {
    Loop(writer, width, width <= kMostUnrolled ? kWholly : kLanes, [&](const Index& column) {
      Indices tap = Unflatten(row, {kernel.begin(), kernel.end() - 1});
      tap.push_back(column);
      body(tap);
    });
  });
}

}  // namespace tenon::gpu
