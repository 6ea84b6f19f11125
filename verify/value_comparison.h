// Two models' values, tensor by tensor.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "eval/runner.h"
#include "verify/tensor_difference.h"

namespace tenon {

// One model's side of a tensor.
struct TensorSummary {
  std::string name;
  // The source's name for the node that makes it, and its operator.
  std::string node;
  std::string op;
  DType dtype = DType::kUnknown;
  Ints shape;
  ValueRange range;
  // It has a NaN, or an infinity that no constant or input put there on purpose, as a mask does.
  bool overflows = false;
};

// A tensor of B.
struct TensorComparison {
  TensorSummary b;
  // Empty if A has no tensor of that name.
  std::optional<TensorSummary> a;
  // Empty too if the tensor is random.
  std::optional<Difference> difference;
};

struct ValueComparison {
  struct Overflow {
    // 'A' or 'B'.
    char model;
    TensorSummary tensor;
  };

  // How many tensors both models have.
  size_t compared = 0;
  std::optional<TensorComparison> first_difference;
  // B's first, or else A's.
  std::optional<Overflow> first_overflow;
};

// The arithmetic that B has and A lacks, by which they may differ.
Arithmetic CoarserArithmetic(const Model& a, const Model& b);

// Runs A, then B with the same draws, and reports each named tensor of B's main graph as it is
// made. Unless a tolerance is given, each tensor's is measured by jittered runs of A. A's tensors
// wait in a temporary file, so memory holds only what a run does.
ValueComparison CompareTensors(const Model& a, const Model& b, const NamedTensors& inputs,
                               const ModelRunner& runner, const ToleranceRequest& tolerance,
                               const std::function<void(const TensorComparison&)>& on_tensor);

}  // namespace tenon
