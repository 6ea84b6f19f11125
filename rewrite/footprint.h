#pragma once

#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/SmallPtrSet.h>

#include <vector>

#include "rewrite/rule_definition.h"

namespace tenon {

// Where the replacement of a match with results from several nodes goes.
struct Site {
  // The last of those nodes. The new ones go just before it.
  Node* last = nullptr;
  // What reads the earlier results too soon, at any remove and in order. It moves behind `last`.
  std::vector<Node*> early_readers = {};
};

// The nodes that a match covers, and the driver's conditions on them.
class Footprint {
 public:
  Footprint(const Match& match, const Rule::Definition& rule);

  Verdict NoOutsideUse() const;
  Verdict NoCycle(Site& site) const;

 private:
  bool IsReplaced(const Value& value) const;
  Verdict OperandsStay() const;

  const Match& match_;
  const Rule::Definition& rule_;
  // Those that may read the results of the vanishing ones.
  llvm::SmallPtrSet<const Node*, 32> inside_;
  // Those that the rewrite must leave unused.
  llvm::SmallSetVector<const Node*, 16> vanishing_;
};

}  // namespace tenon
