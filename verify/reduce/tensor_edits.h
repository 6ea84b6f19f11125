// Edits of a case's sizes and weights. Each throws an Error if it does not apply.
#pragma once

#include <cstdint>
#include <set>
#include <vector>

#include "verify/reduce/test_case.h"

namespace tenon::reduce {

// Makes the inputs' open sizes those of the data; without data, the least that the model allows.
TestCase FixSizes(const TestCase& original);

// The sizes of the inputs and the weights.
std::set<int64_t> SizesOf(const Model& model);

struct Resizing {
  int64_t from;
  int64_t to;
  // Whether multiples shrink in proportion, as an LSTM's weights must with its hidden size.
  bool multiples;
};

// Changes a size wherever it stands: in inputs, weights, lists of sizes and attributes. Tensors
// keep their first elements.
TestCase Resize(const TestCase& original, Resizing resizing);

// The constants and the inputs' defaults that may have been learnt: not scalars, sizes or axes.
Values WeightsOf(const Model& model);
const Tensor& TensorOf(const Value& weight);

// These two take places in WeightsOf.
TestCase MakeInputs(const TestCase& original, const std::vector<size_t>& weights);
// The new values are small, positive and seeded.
TestCase Randomize(const TestCase& original, const std::vector<size_t>& weights);

}  // namespace tenon::reduce
