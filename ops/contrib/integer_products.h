// What the decompositions of ONNX Runtime's 8-bit products share.
#pragma once

#include "ops/expr.h"

namespace tenon::contrib {

// 8-bit levels, and what they stand for. The zero point may be left out.
struct Levels {
  // As DynamicQuantizeLinear makes them.
  static Levels Of(const Expr& x);

  Expr levels, scale, zero;
};

// A parameter that has one element, as a scalar. Any other, or one that is left out, as it is.
Expr ScalarIfSingle(const Expr& parameter);

// The float32 product of what `a` and `b` stand for, spelt as dynamic quantisation spells it.
Expr ScaledProduct(const Levels& a, const Levels& b);

}  // namespace tenon::contrib
