// Where each element of a tensor lies, in any layout.
//
// A blocked layout is only ever given to a tensor whose channels fill its blocks, so a layout
// never changes a tensor's size in bytes.
#pragma once

#include <cstdint>

#include "ir/graph.h"

namespace tenon {

// Channels per block; 1 for a layout that has no blocks.
int64_t BlockSize(Layout layout);

// Whether every tensor of this type can be held in `layout`.
bool CanHold(Layout layout, const Type& type);

// [N, C, ...] as [N, C / block, block, ...]: a shape over which every layout has strides.
Ints SplitChannels(const Ints& shape, int64_t block);

// In elements, over SplitChannels(shape, block). A blocked `layout` must have blocks of `block`.
Ints SplitStrides(const Ints& shape, Layout layout, int64_t block);

// The shape of the row-major array that the bytes form, such as [N, H, W, C].
Ints PhysicalShape(const Ints& shape, Layout layout);

// `tensor`, whose bytes are in layout `from`, with its bytes in layout `to`. One of them is plain.
Tensor Reordered(const Tensor& tensor, Layout from, Layout to);

}  // namespace tenon
