#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/model.h"
#include "rewrite/target.h"
#include "verify/rules/choices.h"
#include "verify/rules/sketch.h"

namespace tenon::rule_testing {

// One graph on which a pattern lies. Its values have the pattern's names.
struct Instance {
  std::unique_ptr<Model> model;
  // The sizes to feed to each input, which may declare them dynamic.
  std::vector<Ints> shapes = {};
  // What to feed to the inputs that hold axes, sizes or indices, by their position.
  std::map<size_t, Tensor> indices = {};
  // Whether some tensor's size depends on the numbers that are fed to the other inputs.
  bool has_computed_sizes = false;
  // By the names that the pattern binds them to.
  std::map<std::string, Attribute> attributes = {};
};

// Throws an Error if these choices give no well-typed graph that `target` can hold.
Instance BuildInstance(const Sketch& sketch, const std::shared_ptr<const OpRegistry>& ops,
                       const Target& target, Choices& choices);

}  // namespace tenon::rule_testing
