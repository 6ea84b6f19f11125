// A change of layout that applies to a family of tensors, not just to one shape.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "passes/movement/rearrangement.h"

namespace tenon::movement {

// Pairs *groups* of old axes with groups of new axes. A transpose pairs single axes. A reshape
// pairs runs of axes with equal products, and of each run only the first size may differ from one
// tensor to the next.
class AxisMap {
 public:
  // New axis i is old axis `permutation[i]`.
  static AxisMap OfTranspose(const Ints& permutation);
  // With `absorb_units`, an axis of size 1 that only one side has leads the group that follows it.
  static std::optional<AxisMap> OfReshape(const Dims& from, const Dims& to, bool absorb_units);

  int64_t old_rank() const { return old_rank_; }
  int64_t new_rank() const { return new_rank_; }
  bool operator==(const AxisMap& other) const;

  // The new axis that is the very same as an old one.
  std::optional<int64_t> SameAxis(int64_t old_axis) const;
  // The new axis along which to cut or join, for cuts along an old one.
  std::optional<int64_t> LeadingAxis(int64_t old_axis) const;
  // For tensors that lack these old axes, each of which has a SameAxis.
  AxisMap Without(const Ints& old_axes) const;

  std::optional<Dims> NewShape(const Dims& old_shape) const;
  // Takes a tensor to the new layout, or back to `old_shape`. False if that cannot be followed.
  bool Apply(Rearrangement& tensor) const;
  bool Undo(Rearrangement& tensor, const Dims& old_shape) const;
  // As Apply, for an operand that is broadcast to `result`. One of lower rank may stay so.
  bool ApplyToBroadcast(Rearrangement& operand, const Dims& result) const;

 private:
  struct Side {
    int64_t first = 0;
    Dims sizes = {};
  };
  struct Group {
    Side before;
    Side after;
    bool IsOneAxis() const { return before.sizes.size() == 1 && after.sizes.size() == 1; }
  };

  const Group* GroupLedBy(int64_t old_axis) const;
  static std::optional<Dims> NewSizes(const Group& group, const Dims& old_shape);
  // Empty for a reshape.
  Ints Permutation() const;

  // In the order of their new axes.
  std::vector<Group> groups_;
  int64_t old_rank_ = 0;
  int64_t new_rank_ = 0;
  bool transposes_ = false;
};

}  // namespace tenon::movement
