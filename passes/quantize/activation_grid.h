// The scale and zero point of a value that is rounded to 8 bits.
#pragma once

#include "ir/graph.h"
#include "passes/quantize/form.h"
#include "passes/quantize/histogram.h"

namespace tenon::quantize {

// value = (level - zero_point) * scale.
struct ActivationGrid {
  // With the least error for the value's readers. An output or a constant is never cut off.
  static ActivationGrid For(const Value& value, const Histogram& histogram,
                            const QuantizedForm& form);

  // Whether rounding to it cuts off all that a clamp to these bounds would.
  bool Clamps(float low, float high) const;
  Tensor Levels(const Tensor& reals) const;

  DType dtype = DType::kUInt8;
  float scale = 1;
  int zero_point = 0;
};

}  // namespace tenon::quantize
