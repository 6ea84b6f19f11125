// How large float32 numbers are, against what a 16-bit type can hold.
#pragma once

#include "facts/magnitudes.h"

namespace tenon::precision {

// The magnitudes that are safe in a 16-bit type.
struct SafeRange {
  explicit SafeRange(DType half);

  bool Overflows(float magnitude) const { return magnitude > high; }
  bool Underflows(float magnitude) const { return magnitude > 0 && magnitude < low; }

  DType dtype;
  // The smallest normal number. Below it digits are lost, and some devices see zero.
  float low;
  // Half of the largest number, so that a sum of two safe values is finite.
  float high;
};

// A float32 tensor in the range's type, with each finite element brought within ±high.
Tensor Saturated(const Tensor& tensor, const SafeRange& range);

}  // namespace tenon::precision
