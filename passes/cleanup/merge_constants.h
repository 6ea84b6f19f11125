// The constants of two consecutive steps of arithmetic, made one.
#pragma once

#include "ir/tensor.h"
#include "support/verdict.h"

namespace tenon::cleanup {

struct MergedConstant {
  // No, with the reason, if one step with `tensor` could give noticeably other results than two.
  Verdict faithful;
  Tensor tensor = {};
};

// Whether the two have one shape, or either has a single element. The functions below require that.
bool CanMerge(const Tensor& a, const Tensor& b);

// a * a_sign + b * b_sign, for signs of 1 or -1.
MergedConstant MergeTerms(const Tensor& a, int a_sign, const Tensor& b, int b_sign);

// The factor that stands for first `a` and then `b`, each of which multiplies or divides. It
// divides if both do. Integers only multiply.
MergedConstant MergeFactors(const Tensor& a, bool a_divides, const Tensor& b, bool b_divides);

}  // namespace tenon::cleanup
