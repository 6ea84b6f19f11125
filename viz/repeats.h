// Finds the layers that a graph repeats.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "ir/graph.h"

namespace tenon {

// `count` layers of `length` nodes each, one straight after another.
struct Repeat {
  size_t start = 0;
  size_t length = 0;
  size_t count = 0;

  size_t end() const { return start + length * count; }
  bool operator==(const Repeat&) const = default;
};

// In order, and apart from one another. Layers are alike if they have the same operators,
// attributes, fixed sizes, placements and wiring, whatever their names and constants' values are. A
// node whose id is `first_new_id` or more is unlike one whose id is less.
std::vector<Repeat> FindRepeats(std::span<const Node* const> nodes, uint64_t first_new_id);

}  // namespace tenon
