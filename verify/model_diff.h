// How two models differ, leaving aside the names of nodes and inner tensors, the order of nodes,
// which constants are shared, and whether a local function is called or spelt out.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "ir/model.h"

namespace tenon {

struct ModelDiff {
  struct OperatorCount {
    std::string op;
    size_t in_a = 0;
    size_t in_b = 0;
  };

  // Lines led by "- " for A and "+ " for B, with some context: opsets, inputs and outputs.
  std::string interface;
  // Only those whose counts differ.
  std::vector<OperatorCount> operators;
  // As `interface`, with a line per node. A tensor that both have goes by its name in A.
  std::string structure;
  // A sentence for each constant that has the same place and type in both, but other values.
  std::vector<std::string> weights;

  bool IsEmpty() const { return interface.empty() && structure.empty() && weights.empty(); }
};

ModelDiff DiffModels(const Model& a, const Model& b);

}  // namespace tenon
