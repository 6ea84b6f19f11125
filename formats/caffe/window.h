#pragma once

#include <cstdint>

#include "formats/caffe/fields.h"

namespace tenon::caffe {

// The window of a convolution or a pooling, with one entry per spatial axis.
struct Window {
  Window(const Fields& p, int64_t axes);

  // As ONNX takes them: those at the beginnings, then those at the ends.
  Ints PadsWith(const Ints& ends) const;

  Ints kernel;
  Ints strides;
  Ints pads;
};

// The field `name` holds no value, one for all axes or one for each.
Ints PerAxis(const Fields& p, const char* name, int64_t axes, int64_t fallback);

}  // namespace tenon::caffe
