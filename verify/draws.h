// Gives two models the same random draws, by computing them in the graph from a fixed table.
#pragma once

#include <memory>
#include <string>
#include <unordered_set>
#include <vector>

#include "ir/model.h"

namespace tenon {

// A model whose standard random operators draw the same numbers on each run, in any runtime.
struct PinnedModel {
  std::shared_ptr<const Model> model;
  // What stands for those operators' results, under their names.
  Values draws = {};
  // Whether one of them lay in a nested graph or a function, where it has no such name.
  bool has_hidden_draws = false;

  bool HasDraws() const { return has_hidden_draws || !draws.empty(); }
};

class Draws {
 public:
  // Each random node of `source` gets a stream of its own.
  explicit Draws(const Model& source);

  // A node gets the stream of the source's node of its name, or else the first that is left.
  PinnedModel Pin(const Model& model) const;

 private:
  std::vector<std::string> streams_;
};

// The values of the main graph that depend on a random operator.
std::unordered_set<const Value*> RandomValues(const Model& model);

}  // namespace tenon
