// A connected set of nodes that could all work in another layout, and what that would save.
#pragma once

#include <llvm/ADT/DenseMap.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "passes/movement/relayout.h"

namespace tenon::movement {

struct Saving {
  int64_t nodes = 0;
  int64_t transposes = 0;
  // Reshapes whose target is computed, which hides the sizes from a runtime.
  int64_t computed_targets = 0;
  // Elements that those transposes move, at a nominal value for each dynamic size.
  double moved = 0;

  // Something is gained and nothing lost, so a series of such changes ends.
  bool IsGain() const {
    return nodes >= 0 && transposes >= 0 && moved >= 0 && nodes + transposes + computed_targets > 0;
  }
};

// Values are converted where they enter and leave. A conversion merges with the reshapes and
// transposes that are there already, which is where nodes are saved.
class Region {
 public:
  Region(AxisMap map, PassContext& context) : map_(std::move(map)), context_(context) {}

  bool Contains(const Node& node) const { return places_.contains(&node); }
  // Null if the node cannot be a member.
  const Relayout* Add(Node& node);
  size_t size() const { return members_.size(); }

  // Of converting the first `count` members; empty if that cannot be written.
  std::optional<Saving> Assess(size_t count) const;
  // Converts them, as one rewrite. Requires that they can be assessed.
  void Convert(size_t count, Node& anchor) const;

 private:
  struct Member {
    Node* node;
    Relayout form;
  };
  class Borders;

  AxisMap map_;
  PassContext& context_;
  std::vector<Member> members_;
  llvm::DenseMap<const Node*, size_t> places_;
};

}  // namespace tenon::movement
