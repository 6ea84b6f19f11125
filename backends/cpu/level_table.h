#pragma once

#include "eval/evaluator.h"
#include "ir/graph.h"

namespace tenon {

// A node's result as `entries[levels]`.
struct LevelTable {
  // Null if it is no such thing.
  Value* levels = nullptr;
  Tensor entries = {};
};

// The uint8 from 0 to 255.
const Tensor& AllLevels();

// Finds the one uint8 tensor from which a few elementwise nodes and constant numbers make `node`'s
// result, and evaluates those nodes on every level.
LevelTable AsLevelTable(const Node& node, const Evaluator& evaluator);

}  // namespace tenon
