#pragma once

#include "eval/evaluator.h"
#include "ir/graph.h"

namespace tenon {

// Works out a value that depends only on constants and on sizes that are known. Throws an Error
// that says why it cannot.
Tensor Compute(const Value& value, const Evaluator& evaluator);

}  // namespace tenon
