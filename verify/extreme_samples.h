#pragma once

#include <vector>

#include "verify/samples.h"

namespace tenon {

// Variations of `usual`, not yet run: with its data made far smaller, where epsilons and biases
// matter; far larger, where activations saturate; and set on and beside the graph's thresholds.
// Indices, masks and what decides a size stay as they are. The model need not run on them.
std::vector<Sample> ExtremeSamples(const Model& model, const Sample& usual);

}  // namespace tenon
