// How a product is divided among groups, and a group's part among its threads.
#pragma once

#include <algorithm>
#include <cstdint>

#include "backends/gpu/tiled/ranges.h"

namespace tenon::gpu {

// A group makes `rows` by `columns` results, `depth` products at a step. They are cut into panels,
// and a thread has a patch of up to 4 by 4 in each. If the patches are too few to occupy the group,
// the depth is cut into `slices`, each with threads of its own.
struct TileShape {
  // No side of a panel is longer, so that its sums fit in shared memory.
  static constexpr int64_t kPanelSide = 64;

  int64_t rows;
  int64_t columns;
  int64_t depth;
  int64_t slices;
  // Whether the factors pass through shared memory. With few rows, nothing would be read twice.
  bool staged;

  int64_t panel_rows() const { return std::min(rows, kPanelSide); }
  int64_t panel_columns() const { return staged ? std::min(columns, kPanelSide) : columns; }
  int64_t patch_rows() const { return staged ? kLanes : rows; }
  // The threads of one slice, down and across.
  int64_t threads_down() const { return panel_rows() / patch_rows(); }
  int64_t threads_across() const { return panel_columns() / kLanes; }
  int64_t threads() const { return slices * threads_down() * threads_across(); }
};

// Where sizes vary, there are three shapes at most: for one row, for few, and for many.
TileShape ChooseTileShape(const Size& batch, const Size& rows, const Size& columns,
                          const Size& depth, int64_t multiprocessors);

}  // namespace tenon::gpu
