#include "backends/gpu/tiled/windows.h"

namespace tenon::gpu {

Convention InAnyLayout(const Node& node, Layout hint) {
  Convention convention = {.output_layout = hint};
  for (const Value* input : node.inputs()) {
    convention.input_layouts.push_back(input ? input->layout() : Layout::kPlain);
  }
  return convention;
}

bool HasAdjacentChannels(const TensorSpec& image) {
  return StridesOf(image)[1] == 1 && image.shape[1] > 1;
}

Indices ImageAt(const Index& batch, const Index& channel, const Indices& pixel) {
  Indices at = {batch, channel};
  at.insert(at.end(), pixel.begin(), pixel.end());
  return at;
}

Indices PixelUnder(Bounds& bounds, const WindowSizes& window, const Indices& position,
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
  const int64_t lanes = HasAdjacentChannels(y) ? LanesFor(y.shape[1]) : 1;
  const Grid grid = Grid::Covering(writer, y.size() / lanes);
  Bounds bounds(writer);
  const Indices at = CoordinatesOf(y, bounds.Inside(grid.item(), y.size() / lanes) * lanes);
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
