#include "runtime/lowering/layout.h"

#include <algorithm>

#include "eval/indexing.h"

namespace tenon {
namespace {

// A value of unknown rank may turn out to have no spatial axis. Every layout is then the plain one.
bool MovesChannels(Layout layout, int64_t rank) {
  return layout == Layout::kChannelsLast && rank >= 3;
}

}  // namespace

bool CanHold(Layout layout, const Type& type) {
  if (layout == Layout::kPlain) return true;
  return type.IsTensor() && IsComputable(type.dtype) &&
         (!type.HasRank() || MovesChannels(layout, type.rank()));
}

Ints PhysicalShape(const Ints& shape, Layout layout) {
  Ints physical = shape;
  if (MovesChannels(layout, std::ssize(shape))) {
    std::rotate(physical.begin() + 1, physical.begin() + 2, physical.end());
  }
  return physical;
}

int64_t PhysicalAxis(int64_t axis, int64_t rank, Layout layout) {
  if (!MovesChannels(layout, rank) || axis == 0) return axis;
  return axis == 1 ? rank - 1 : axis - 1;
}

Ints StridesIn(Layout layout, const Ints& shape) {
  Ints strides = RowMajorStrides(PhysicalShape(shape, layout));
  if (MovesChannels(layout, std::ssize(shape))) {
    std::rotate(strides.begin() + 1, strides.end() - 1, strides.end());
  }
  return strides;
}

Tensor Reordered(const Tensor& tensor, Layout from, Layout to) {
  if (from == to) return tensor;
  const Ints& shape = tensor.shape();
  Tensor result = Tensor::Allocate(tensor.dtype(), shape);
  CopyStrided(shape, ByteWidth(tensor.dtype()), tensor.bytes(), StridesIn(from, shape),
              result.mutable_bytes(), StridesIn(to, shape));
  return result;
}

}  // namespace tenon
