// The sliding window of a convolution or a pooling.
#pragma once

#include "formats/paddle/call.h"

namespace tenon::paddle {

struct Window {
  // For `x` with its channels first.
  Window(const Call& op, const Expr& x, Ints kernel);

  // All but the dilations.
  Attributes ToAttributes() const;

  Ints kernel;
  Ints strides;
  Ints dilations;
  // In ONNX's order. Empty if the rule is SAME and they depend on the input's size.
  Ints pads;
};

}  // namespace tenon::paddle
