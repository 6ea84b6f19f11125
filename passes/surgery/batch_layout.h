// Where the samples lie in a tensor, and the nodes that put them elsewhere.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "rewrite/rewriter.h"

namespace tenon::surgery {

// The axis is [outer, samples, inner], flattened. The heads of an attention, [batch*heads, length,
// size], have axis 0 and outer 1; the rows of [length*batch, hidden] have outer `length`.
struct Place {
  int64_t axis = 0;
  Dim outer = 1;

  bool operator==(const Place&) const = default;
};

bool Divides(const Dim& divisor, const Dim& size);
// The product of shape[first, last).
Dim Span(const Dims& shape, int64_t first, int64_t last);
// How many times the samples come round in row-major order. A Reshape keeps this.
Dim Rounds(const Dims& shape, const Place& place);
// The places in `shape` at which `samples` samples come round `rounds` times, in order.
std::vector<Place> PlacesFor(const Dims& shape, const Dim& rounds, int64_t samples);

// Emits data movement at symbolic sizes. Each `shape` is a tensor's in the source, which has
// `old_count` samples, and `count` is the symbol that takes the place of that number. Throws
// Unimplemented where a size cannot be worked out at run time.
class BatchLayout {
 public:
  BatchLayout(Rewriter& rewriter, int64_t old_count) : rewriter_(rewriter), old_count_(old_count) {}

  // Sizes are read from the graph's inputs, or from these tensors.
  void ReadSizesFrom(Values values) { near_ = std::move(values); }
  // Each of these is an int64 list.
  Value* Size(const Dim& size);
  Value* Sizes(const Dims& sizes);
  Value* WithEntry(Value* list, int64_t index, Value* entry);
  // The second operand of a Reshape of `x`. `source` is the node that it is to suit, if any: what
  // that asks for on any axis but `batch_axis` still holds.
  Value* Target(Value* x, const Dims& wanted, const Node* source = nullptr, int64_t batch_axis = 0);

  Dims Grown(Dims shape, int64_t axis, const Dim& count) const;
  Value* Reshape(Value* x, const Dims& wanted);
  // The same samples, elsewhere. The source must have one sample unless `from` is `to`.
  Value* Move(Value* x, const Dims& shape, const Place& from, const Place& to, const Dim& count);
  // `x` has `shape`, but for its axis, which is `had` flattened. Each 1 in that is repeated, so
  // that the axis holds `count` samples at `to`.
  Value* Repeat(Value* x, const Dims& shape, const Dims& had, const Place& to, const Dim& count);

 private:
  Value* Entries(Value* list, int64_t first, int64_t last);
  Value* Join(const Values& lists);
  Value* TrySize(const Dim& size, Value* near);

  Rewriter& rewriter_;
  int64_t old_count_;
  Values near_;
};

}  // namespace tenon::surgery
