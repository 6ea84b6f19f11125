// Decides which folds are worth the bytes that they add to a model.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/model.h"

namespace tenon::cleanup {

// The size of the results that are read; empty unless their types fix it.
std::optional<int64_t> ResultBytes(const Node& node);

// The size of the constants that only this node reads.
int64_t FreedBytes(const Node& node);

class FoldBudget {
 public:
  // No tensor that is made on the way to a smaller one is larger than this.
  static constexpr int64_t kMaxScratchBytes = int64_t{256} << 20;

  // A negative `max_bytes` asks for limits that suit the model, and whether it is run or written.
  FoldBudget(const Model& model, int64_t max_bytes, bool runs);

  // How large a result may be, however little it replaces.
  int64_t max_bytes() const { return max_bytes_; }
  // A result this small takes no more room in a file than its node did.
  int64_t negligible_bytes() const;

  // Those of `candidates` to fold although, taken alone, they may enlarge the model. Candidates
  // are in order, and read only constants and one another's results.
  //
  // They are judged in connected groups, by what the whole group leaves and frees: slices that
  // share out a weight cost nothing, nor does a large fill that is then summed, whereas the
  // transpose of a weight that has another reader costs all of its size.
  std::vector<const Node*> Choose(const std::vector<const Node*>& candidates) const;

 private:
  std::vector<const Node*> ChooseUpTo(const std::vector<const Node*>& candidates,
                                      int64_t ceiling) const;

  int64_t max_bytes_;
  // What all the groups that grow by about as much (within a factor of two) may add together. They
  // are taken or left as one, so that running the pass again does not spend the allowance again.
  int64_t class_bytes_;
};

}  // namespace tenon::cleanup
