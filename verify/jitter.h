// Monte Carlo arithmetic: a model in which every weight and result is off by about as much as
// rounding could make it. How far its outputs move is the model's sensitivity to rounding.
//
// The error of an element is a function of its value and of a seed. So equal elements stay equal,
// as they do in any runtime, and so do zeros and small whole numbers.
#pragma once

#include <cstdint>
#include <memory>

#include "eval/kernel.h"
#include "eval/runner.h"
#include "support/error.h"
#include "verify/tolerance.h"

namespace tenon {

// A copy of `model` that rounds as its own types do, or as `arithmetic` does if that is coarser.
// It has an operator of its own, which needs the kernel below.
std::unique_ptr<Model> Jittered(const Model& model, Arithmetic arithmetic, int64_t seed);
void AddJitterKernel(KernelRegistry& kernels);

// Whether a run may fail so because it is jittered, as when an index leaves its range.
inline bool MayComeOfJitter(const Error& error) {
  return error.category() == ErrorCategory::kInvalidArgument ||
         error.category() == ErrorCategory::kOutOfRange;
}

// For a runtime that lacks that kernel: only the weights, and the inputs.
std::unique_ptr<Model> WithJitteredWeights(const Model& model, Arithmetic arithmetic, int64_t seed);
NamedTensors Jittered(NamedTensors inputs, Arithmetic arithmetic, int64_t seed);

}  // namespace tenon
