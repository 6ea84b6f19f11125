#include "passes/movement/axis_map.h"

#include <algorithm>

namespace tenon::movement {
namespace {

Dims Run(const Dims& shape, int64_t first, size_t count) {
  return {shape.begin() + first, shape.begin() + first + static_cast<int64_t>(count)};
}

Dims Tail(const Dims& sizes) { return sizes.empty() ? sizes : Run(sizes, 1, sizes.size() - 1); }

}  // namespace

AxisMap AxisMap::OfTranspose(const Ints& permutation) {
  AxisMap map;
  map.transposes_ = true;
  map.old_rank_ = map.new_rank_ = std::ssize(permutation);
  for (int64_t axis = 0; axis < map.new_rank_; ++axis) {
    map.groups_.push_back({{permutation[axis], {1}}, {axis, {1}}});
  }
  return map;
}

std::optional<AxisMap> AxisMap::OfReshape(const Dims& from, const Dims& to, bool absorb_units) {
  AxisMap map;
  int64_t& i = map.old_rank_;
  int64_t& j = map.new_rank_;
  while (i < std::ssize(from) || j < std::ssize(to)) {
    Group& group = map.groups_.emplace_back(Group{{i}, {j}});
    Dims& before = group.before.sizes;
    Dims& after = group.after.sizes;
    for (bool closed = false; !closed;) {
      const bool has_old = i < std::ssize(from), has_new = j < std::ssize(to);
      const Dim old_count = Product(before), new_count = Product(after);
      const bool is_open = old_count != 1 || new_count != 1;
      if (!is_open && has_old && has_new && (from[i] == 1) == (to[j] == 1)) {
        before.push_back(from[i++]);
        after.push_back(to[j++]);
      } else if (has_old &&
                 (is_open ? ExactQuotient(new_count, old_count).IsKnown() : from[i] == 1)) {
        before.push_back(from[i++]);
      } else if (has_new && (is_open || to[j] == 1)) {
        after.push_back(to[j++]);
      } else if (has_old && is_open) {
        before.push_back(from[i++]);
      } else {
        return std::nullopt;
      }
      const bool absorbs = absorb_units && (before.empty() || after.empty()) &&
                           i < std::ssize(from) && j < std::ssize(to);
      closed = Product(before) == Product(after) && !absorbs;
    }
  }
  return from.empty() || to.empty() ? std::nullopt : std::optional(map);
}

bool AxisMap::operator==(const AxisMap& other) const {
  return std::equal(groups_.begin(), groups_.end(), other.groups_.begin(), other.groups_.end(),
                    [](const Group& a, const Group& b) {
                      return a.before.first == b.before.first && a.before.sizes == b.before.sizes &&
                             a.after.sizes == b.after.sizes;
                    });
}

const AxisMap::Group* AxisMap::GroupLedBy(int64_t old_axis) const {
  const auto group = std::find_if(groups_.begin(), groups_.end(), [&](const Group& g) {
    return g.before.first == old_axis && !g.before.sizes.empty() && !g.after.sizes.empty();
  });
  return group == groups_.end() ? nullptr : &*group;
}

std::optional<int64_t> AxisMap::SameAxis(int64_t old_axis) const {
  const Group* group = GroupLedBy(old_axis);
  return group && group->IsOneAxis() ? std::optional(group->after.first) : std::nullopt;
}

std::optional<int64_t> AxisMap::LeadingAxis(int64_t old_axis) const {
  const Group* group = GroupLedBy(old_axis);
  return group ? std::optional(group->after.first) : std::nullopt;
}

AxisMap AxisMap::Without(const Ints& old_axes) const {
  AxisMap map;
  map.transposes_ = transposes_;
  for (Group group : groups_) {
    const int64_t first = group.before.first;
    if (group.IsOneAxis() && std::count(old_axes.begin(), old_axes.end(), first) > 0) continue;
    group.before.first -=
        std::count_if(old_axes.begin(), old_axes.end(), [&](int64_t axis) { return axis < first; });
    group.after.first = map.new_rank_;
    map.old_rank_ += std::ssize(group.before.sizes);
    map.new_rank_ += std::ssize(group.after.sizes);
    map.groups_.push_back(std::move(group));
  }
  return map;
}

Ints AxisMap::Permutation() const {
  Ints permutation;
  for (const Group& group : groups_) permutation.push_back(group.before.first);
  return transposes_ ? permutation : Ints();
}

std::optional<Dims> AxisMap::NewSizes(const Group& group, const Dims& old_shape) {
  const Dims sizes = Run(old_shape, group.before.first, group.before.sizes.size());
  if (group.IsOneAxis()) return sizes;
  Dims after = group.after.sizes;
  if (sizes == group.before.sizes) return after;
  if (after.empty() || Tail(sizes) != Tail(group.before.sizes)) return std::nullopt;
  // Dividing by a symbol would say nothing of the case in which it is zero.
  const Dim rest = Product(Tail(after));
  after[0] = rest.IsNumber() ? ExactQuotient(Product(sizes), rest) : Dim();
  return after[0].IsKnown() ? std::optional(after) : std::nullopt;
}

std::optional<Dims> AxisMap::NewShape(const Dims& old_shape) const {
  if (std::ssize(old_shape) != old_rank_) return std::nullopt;
  Dims shape;
  for (const Group& group : groups_) {
    const std::optional<Dims> sizes = NewSizes(group, old_shape);
    if (!sizes) return std::nullopt;
    shape.insert(shape.end(), sizes->begin(), sizes->end());
  }
  return shape;
}

bool AxisMap::Apply(Rearrangement& tensor) const {
  std::optional<Dims> shape = NewShape(tensor.result_shape());
  if (!shape) return false;
  if (transposes_) return tensor.Transpose(Permutation());
  tensor.Reshape(*std::move(shape));
  return true;
}

bool AxisMap::Undo(Rearrangement& tensor, const Dims& old_shape) const {
  if (transposes_) return tensor.Transpose(Inverted(Permutation()));
  // An axis that both layouts have keeps the name that `tensor` has given to its size.
  Dims shape = old_shape;
  for (const Group& group : groups_) {
    if (group.IsOneAxis()) shape[group.before.first] = tensor.result_shape()[group.after.first];
  }
  tensor.Reshape(std::move(shape));
  return true;
}

bool AxisMap::ApplyToBroadcast(Rearrangement& operand, const Dims& result) const {
  Dims padded = operand.result_shape();
  const int64_t own_rank = std::ssize(padded);
  if (own_rank > old_rank_) return false;
  padded.insert(padded.begin(), old_rank_ - own_rank, 1);
  operand.Reshape(padded);
  if (transposes_ && !operand.Transpose(Permutation())) return false;
  Dims shape;
  for (const Group& group : groups_) {
    // Regrouped axes must be broadcast all together, or not at all.
    const Dims sizes = Run(padded, group.before.first, group.before.sizes.size());
    std::optional<Dims> after;
    if (sizes == Dims(sizes.size(), 1)) {
      after = Dims(group.after.sizes.size(), 1);
    } else if (group.IsOneAxis() || sizes == Run(result, group.before.first, sizes.size())) {
      after = NewSizes(group, padded);
    }
    if (!after) return false;
    shape.insert(shape.end(), after->begin(), after->end());
  }
  while (own_rank < old_rank_ && std::ssize(shape) > own_rank && shape[0] == 1) {
    shape.erase(shape.begin());
  }
  operand.Reshape(std::move(shape));
  return true;
}

}  // namespace tenon::movement
