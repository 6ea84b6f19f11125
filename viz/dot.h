#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "ir/model.h"

namespace tenon {

struct DotOptions {
  std::string title = {};
  // Nodes with this id or a larger one are coloured as new, and say which nodes they replaced.
  uint64_t first_new_node_id = UINT64_MAX;
};

// A box per node, with its operator, name, attributes and the constants that it reads. Edges carry
// types, and nested graphs are clusters.
std::string ToDot(const Model& model, const DotOptions& options = {});

// Any bytes as legible text in HTML or XML: valid UTF-8, with no markup or control character.
std::string EscapeMarkup(std::string_view text);

}  // namespace tenon
