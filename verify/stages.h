// Looks inside a model where its outputs would hide a fault.
//
// A quantised model magnifies the last bit of a sum into a whole step, and every later layer does
// so again. Fed the original's integers, each layer can be judged by itself, as finely as one of a
// float model. A detector finds nothing in made-up inputs, so what it scores is judged too.
#pragma once

#include <span>

#include "verify/oracle.h"

namespace tenon {

// Compares those inner tensors that both models have under one name. It runs nothing, and finds
// nothing, if there are none.
Difference JudgeInStages(const Model& original, const Model& candidate,
                         std::span<const Sample> samples, const ModelRunner& runner);

}  // namespace tenon
