// Inputs that ordinary ones would not reach: at the edges of what a model is meant for, and beyond.
#pragma once

#include <cstdint>
#include <vector>

#include "verify/samples.h"

namespace tenon {

// What a set of inputs can show. Sets are listed in this order.
enum class SampleKind : std::uint8_t {
  kUsual,
  // The outputs must agree. They are left out of the reported errors.
  kExtreme,
  // All data is zero. Rounding may break the many ties either way, so the outputs need only be
  // finite.
  kZeros,
  // Some outputs are NaN. Runtimes differ in which operators pass a NaN on, so only tenon runs it.
  kOutOfDomain,
};

struct Variation {
  Sample sample;
  SampleKind kind = SampleKind::kExtreme;
};

// Variations of `usual`, not yet run. Its data is made far smaller, where epsilons and biases
// matter, and far larger, where activations saturate. A small model also gets data on and beside
// its thresholds, the NaNs and infinities that it tests for, zeros, and negative data if `usual`
// has none. Indices, masks and what decides a size stay as they are. The model need not run on
// them.
std::vector<Variation> VariationsOf(const Model& model, const Sample& usual);

}  // namespace tenon
