// A batch of matrix products in one launch, whatever the factors are read from.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "backends/gpu/tiled/tiles.h"

namespace tenon::gpu {

// Where the sums go.
struct ProductResult {
  // Disposes of a sum that is in range. It is called in ForLanes.
  std::function<void(const Index& batch, const Index& row, const Index& column,
                     const std::string& sum)>
      write;
  // Along which axis neighbours lie side by side in memory, and how many to write at once. The
  // axis's size is a multiple of that.
  bool along_rows;
  int64_t lanes;
};

// Writes the whole body, and finishes the writer.
KernelSource WriteProduct(KernelWriter& writer, const Size& batch, const Factor& left,
                          const Factor& right, const ProductResult& result);

}  // namespace tenon::gpu
