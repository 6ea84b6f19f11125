// A quantised model magnifies the last bit of a sum into a whole step, and every later layer does
// so again, so its outputs hide any fault that is smaller than that noise. Fed the original's
// integers, each layer can be judged by itself, as finely as one of a float model.
#pragma once

#include <span>

#include "verify/oracle.h"

namespace tenon {

// Cuts both models at each quantised tensor that they have under one name, and compares what they
// compute from the original's values there. It finds nothing if there are no such tensors.
Difference JudgeInStages(const Model& original, const Model& candidate,
                         std::span<const Sample> samples, const ModelRunner& runner);

}  // namespace tenon
