// What convolutions and pools share.
#pragma once

#include <cstdint>
#include <functional>

#include "backends/gpu/problems/convolution.h"
#include "backends/gpu/tiled/ranges.h"

namespace tenon::gpu {

// A Window over the request's first operand, whose sizes may vary.
struct SizedWindow {
  // `window_for` is given that operand's shape.
  SizedWindow(const KernelRequest& request, const std::function<Window(const Dims&)>& window_for);

  Sizes input;
  Sizes output;
  Ints kernel;
  Ints strides;
  Ints dilations;
  Sizes pads_begin;
  Sizes pads_end;
};

// Each operand is read in the layout that it has, and the result is written in the hinted one.
Convention InAnyLayout(const Node& node, Layout hint);

// Whether the channels of one pixel lie side by side.
bool HasAdjacentChannels(const TensorSpec& image);

// The coordinates of an element of an image.
Indices ImageAt(const Index& batch, const Index& channel, const Indices& pixel);

// The pixel under a tap of the window at `position`. It is in the image where `bounds` hold.
Indices PixelUnder(Bounds& bounds, const SizedWindow& window, const Indices& position,
                   const Indices& tap);

// The results that one thread of a direct kernel makes: some channels of one pixel.
struct PixelRun {
  Index batch;
  Index first_channel;
  int64_t lanes;
  Indices position;
};

// Writes the whole body, with a thread for each run of `y`, and finishes the writer.
KernelSource ForEachRun(KernelWriter& writer, const TensorSpec& y,
                        const std::function<void(const PixelRun&)>& body);

// A small window is unrolled wholly.
void ForEachTap(KernelWriter& writer, const Ints& kernel,
                const std::function<void(const Indices& tap)>& body);

}  // namespace tenon::gpu
