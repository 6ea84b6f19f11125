#include "runtime/layout.h"

#include <algorithm>

#include "eval/indexing.h"

namespace tenon {

int64_t BlockSize(Layout layout) {
  if (layout == Layout::kBlocked8) return 8;
  return layout == Layout::kBlocked16 ? 16 : 1;
}

bool CanHold(Layout layout, const Type& type) {
  if (layout == Layout::kPlain) return true;
  if (!type.IsTensor() || !IsComputable(type.dtype) || type.rank() < 3) return false;
  const Dim channels = type.dim(1);
  return BlockSize(layout) == 1 ||
         (channels.IsNumber() && channels.number() % BlockSize(layout) == 0);
}

Ints SplitChannels(const Ints& shape, int64_t block) {
  Ints split = shape;
  split[1] /= block;
  split.insert(split.begin() + 2, block);
  return split;
}

Ints SplitStrides(const Ints& shape, Layout layout, int64_t block) {
  Ints split = SplitChannels(shape, block);
  if (layout == Layout::kPlain) return RowMajorStrides(split);
  // The axes that vary fastest: both parts of the channel axis, or only the place in a block.
  const int64_t moved = layout == Layout::kChannelsLast ? 2 : 1;
  std::rotate(split.begin() + 3 - moved, split.begin() + 3, split.end());
  Ints strides = RowMajorStrides(split);
  std::rotate(strides.begin() + 3 - moved, strides.end() - moved, strides.end());
  return strides;
}

Ints PhysicalShape(const Ints& shape, Layout layout) {
  Ints physical = shape;
  if (layout == Layout::kChannelsLast) {
    std::rotate(physical.begin() + 1, physical.begin() + 2, physical.end());
  } else if (layout != Layout::kPlain) {
    physical[1] /= BlockSize(layout);
    physical.push_back(BlockSize(layout));
  }
  return physical;
}

Tensor Reordered(const Tensor& tensor, Layout from, Layout to) {
  if (from == to || tensor.size() == 0) return tensor;
  const Ints& shape = tensor.shape();
  const int64_t block = std::max(BlockSize(from), BlockSize(to));
  Tensor result = Tensor::Allocate(tensor.dtype(), shape);
  CopyStrided(SplitChannels(shape, block), ByteWidth(tensor.dtype()), tensor.bytes(),
              SplitStrides(shape, from, block), result.mutable_bytes(),
              SplitStrides(shape, to, block));
  return result;
}

}  // namespace tenon
