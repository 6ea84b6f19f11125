// Where each element of a tensor lies.
#pragma once

#include <cstdint>

#include "ir/graph.h"

namespace tenon {

// Whether a value of this type may be annotated with `layout`.
bool CanHold(Layout layout, const Type& type);

// The shape of the row-major array that the bytes form, such as [N, H, W, C].
Ints PhysicalShape(const Ints& shape, Layout layout);

// Where logical `axis` is in PhysicalShape.
int64_t PhysicalAxis(int64_t axis, int64_t rank, Layout layout);

// Of each logical axis, in elements.
Ints StridesIn(Layout layout, const Ints& shape);

// `tensor`, whose bytes are in layout `from`, with its bytes in layout `to`.
Tensor Reordered(const Tensor& tensor, Layout from, Layout to);

}  // namespace tenon
