#pragma once

#include <string>
#include <vector>

#include "ir/model.h"

namespace tenon {

// One side of a change.
struct Neighbourhood {
  // The nodes that went, came or were edited.
  std::vector<const Node*> changed;
  // A few of the nodes that feed them or read them.
  std::vector<const Node*> around;
};

// What one rewrite did, or a run of rewrites that led into one another.
struct Change {
  Neighbourhood before;
  Neighbourhood after;

  // "Conv, Relu → tenon.FusedConv". Equal layers give equal summaries.
  std::string Summary() const;
  // The longest "a/b/" that starts the names of all the changed nodes; else empty.
  std::string Scope() const;
};

// `before` is a clone of what `after` was. Replacements come first, then removals, then edits.
std::vector<Change> FindChanges(const Model& before, const Model& after);

}  // namespace tenon
