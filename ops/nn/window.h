// The geometry of a sliding window, which type rules, kernels, passes and backends all share.
#pragma once

#include "ir/graph.h"
#include "ops/op_def.h"

namespace tenon {

// Each list has an entry per spatial axis. Along an axis, tap `k` of the window at position `p`
// lies on pixel `p * stride + k * dilation - pad_begin`. Given sizes that are numbers, all are
// numbers.
struct Window {
  // Empty if it comes from weights whose spatial sizes are not all numbers.
  Ints kernel;
  Ints strides;
  Ints dilations;
  // With `auto_pad` resolved, so they may depend on symbolic sizes.
  Dims pads_begin;
  Dims pads_end;
  Dims output;
};

// These take the operands' whole shapes, [batch, channels, spatial...], and throw InvalidArgument
// for attributes that are malformed or that provably do not suit the shapes.

Window ConvWindow(const Node& node, const Dims& x, const Dims& w);

// Here the positions are the input's and the pixels are the output's. `output_padding` and
// `output_shape` are folded into the pads, so `pads_end` is negative where they lengthen the
// output:
//   output = (input - 1) * stride + (kernel - 1) * dilation + 1 - pad_begin - pad_end
Window ConvTransposeWindow(const Node& node, const Dims& x, const Dims& w);

// `ceil_mode` shows in `output` alone: the last window may then reach past `pads_end`, into a
// margin that `count_include_pad` does not count.
Window PoolWindow(const Node& node, const Dims& x);

// Whether the node is a pool whose `ceil_mode` may add a window that starts past the image. Such a
// window is dropped.
bool LastWindowMayStartInPadding(const Node& node);

// Conv's attributes and type rule, for operators that extend it. The rule reads operands 0 to 2.
void AddConvAttributes(OpDef& def);
void ConvRule(TypeContext& context);

}  // namespace tenon
