// Finds the fewest layers that must stay in float32 for a model to keep within an error.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "passes/precision/error_meter.h"

namespace tenon::precision {

// A copy of the model with these layers lowered, which are numbered from 0 in the graph's order.
using Trial = std::function<std::unique_ptr<Model>(const std::vector<size_t>& lowered)>;

struct LayerError {
  double error = 0;
  // How many layers were measured together. Each has an equal share of their error.
  size_t among = 1;
};

struct BudgetFit {
  std::vector<LayerError> layers;
  // Empty if no layer can be lowered.
  std::vector<size_t> lowered;
  // With those lowered, measured on all the data.
  Errors errors;
};

// Takes a trial for each layer or, if that is too much work, for each of some groups of layers;
// and then about log2(count) + 12 more.
BudgetFit FitBudget(size_t count, const Trial& trial, double budget, ErrorMeter& meter);

}  // namespace tenon::precision
