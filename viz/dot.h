#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "ir/model.h"
#include "viz/changes.h"

namespace tenon {

struct DotOptions {
  std::string title = {};
  // Nodes with this id or a larger one are coloured as new, and say which nodes they replaced.
  uint64_t first_new_node_id = UINT64_MAX;
  // Whether a large graph shows only the first of a run of like layers, and one box for the others.
  bool folds = false;
};

// A box per node, with its operator, name, attributes and the constants that it reads. Edges carry
// types, and nested graphs are clusters. Placed nodes are coloured by part, and those on the host
// say why.
std::string ToDot(const Model& model, const DotOptions& options = {});

enum class Side : std::uint8_t { kBefore, kAfter };

// The changed nodes in colour and the others in outline. Past a few dozen, nodes are left out, and
// the picture says so. In names, "…/" stands for the change's Scope.
std::string ToDot(const Change& change, Side side);

// Any bytes as legible text in HTML or XML: valid UTF-8, with no markup or control character.
std::string EscapeMarkup(std::string_view text);

}  // namespace tenon
