// A batch of products of 8-bit levels in one launch, with exact sums:
//
//   sum = sum over the depth of (left - its zero point) * (right - its zero point)
#pragma once

#include <functional>
#include <string>

#include "backends/gpu/tiled/ranges.h"

namespace tenon::gpu {

// One side of the product. Its functions are given indices that are in range.
struct LevelFactor {
  std::function<std::string(const Index& batch, const Index& outer, const Index& depth)> read;
  std::function<std::string(const Index& batch, const Index& outer)> zero_point;
  // int8 or uint8.
  DType dtype;
  Size outer;
  // Whether neighbours along the depth lie side by side in memory.
  bool along_depth;
};

// Disposes of an i32. Neighbouring threads have neighbouring columns.
using IntegerSink = std::function<void(const Index& batch, const Index& row, const Index& column,
                                       const std::string& sum)>;

// Writes the whole body, and finishes the writer.
KernelSource WriteIntegerProduct(KernelWriter& writer, const Size& batch, const Size& depth,
                                 const LevelFactor& left, const LevelFactor& right,
                                 const IntegerSink& write);

}  // namespace tenon::gpu
