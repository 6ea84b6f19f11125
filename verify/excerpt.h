// A few nodes of a model, as a model of their own.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "eval/runner.h"

namespace tenon {

struct Excerpt {
  std::unique_ptr<Model> model;
  // What flows into those nodes when the whole model runs.
  NamedTensors inputs;
};

// The nodes with these ids, and those within `radius` edges of them. A node of a nested graph
// brings the node around it. What they read becomes an input, and what others read of them an
// output. With no `inputs` for the whole model, nothing is run and the excerpt has none either.
Excerpt CutOut(const Model& model, const std::vector<uint64_t>& node_ids, int radius,
               const ModelRunner& runner, const NamedTensors* inputs);

}  // namespace tenon
