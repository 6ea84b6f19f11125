// Sums and norms that no chip's limits on reductions apply to. Each keeps its axes, with size 1.
#pragma once

#include "backends/accelerator/legalize/piece_emitter.h"

namespace tenon::legalize {

// A matrix product for each axis, unless the chip's own reduction has no limit.
Expr Sum(PieceEmitter& m, Expr x, const Ints& axes);
Expr Mean(PieceEmitter& m, Expr x, const Ints& axes);

// Whether squares need scaling, and the chip has the operators to find the scale at run time.
bool ScalesByPeak(PieceEmitter& m);

// x = scale * unit, where the norm of `unit` is `norm`, which cannot overflow.
struct ScaledNorm {
  Expr unit;
  Expr norm;
  // Left out for 1.
  Expr scale;
};

// The 1-norm or 2-norm. If there is a scale, `norm` is at least 1 unless the line is all zeros.
ScaledNorm Norm(PieceEmitter& m, Expr x, const Ints& axes, int64_t p);

// The same, where `scale * norm` is sqrt(mean(x^2) + epsilon). It requires ScalesByPeak.
//
// In float16 a square overflows from 256 on and loses digits below 0.008, and an epsilon of 1e-12
// is zero. So each line is first divided by its own largest magnitude s:
//   sqrt(mean(x^2) + epsilon) = s sqrt(mean(u^2) + (sqrt(epsilon) / s)^2),   u = x / s
// With s no less than sqrt(epsilon), every term lies in [0, 1], whatever the input.
ScaledNorm RootMeanSquare(PieceEmitter& m, Expr x, const Ints& axes, double epsilon);

// `first`, `first + 1`, ... up to the last axis of `x`.
Ints AxesFrom(Expr x, int64_t first);

}  // namespace tenon::legalize
