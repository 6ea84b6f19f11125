// The text form of a graph, for people and for golden files. The same graph gives the same text.
#pragma once

#include <string>

#include "ir/model.h"

namespace tenon {

struct PrintOptions {
  bool node_names = true;
  // Shows a hash for each constant that is too large to show whole.
  bool constant_hashes = false;
  // Shows floats with all the digits that tell them apart, and a hash for each opaque attribute.
  bool exact = false;
};

std::string Print(const Model& model, const PrintOptions& options = {});

}  // namespace tenon
