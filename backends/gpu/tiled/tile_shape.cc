#include "backends/gpu/tiled/tile_shape.h"

#include <limits>

namespace tenon::gpu {
namespace {

constexpr int64_t kMostSkinnyRows = 8;

// Slices keep many reads in flight. They give way to columns once there are groups enough.
TileShape SkinnyShape(int64_t batch, int64_t rows, int64_t columns, int64_t depth,
                      int64_t multiprocessors) {
  constexpr int64_t kMostSlices = 64, kFewestSlices = 8;
  const int64_t threads = rows > kLanes ? kMaxGroupSize / 2 : kMaxGroupSize;
  int64_t slices = std::min(kMostSlices, PowerOfTwoFor(CeilDiv(depth, kLanes)));
  const auto width = [&] { return kLanes * threads / slices; };
  while (slices > kFewestSlices && width() < columns &&
         batch * CeilDiv(columns, width()) > 4 * multiprocessors) {
    slices /= 2;
  }
  return {rows, std::min(width(), std::max(kLanes, PowerOfTwoFor(columns))), slices * kLanes,
          slices, /*staged=*/false};
}

// An estimate of the time, in units of one multiply-add on one multiprocessor.
double Cost(const TileShape& tile, int64_t batch, int64_t rows, int64_t columns, int64_t depth,
            int64_t multiprocessors) {
  // To fetch an element; to pass a step's barriers; to hand a thread's sum to the epilogue.
  constexpr double kFetch = 16, kStep = 16384, kSum = 16;
  // A multiply-add waits less for shared memory if its thread has more patches.
  const int64_t sums = tile.rows * tile.columns * tile.slices;
  const double multiply = 1 + 2048.0 / static_cast<double>(sums);
  const double step = kStep +
                      multiply * static_cast<double>(tile.depth * tile.rows * tile.columns) +
                      kFetch * static_cast<double>(tile.depth * (tile.rows + tile.columns));
  const int64_t groups = batch * CeilDiv(rows, tile.rows) * CeilDiv(columns, tile.columns);
  const int64_t waves = CeilDiv(groups, multiprocessors), steps = CeilDiv(depth, tile.depth);
  return static_cast<double>(waves) *
         (static_cast<double>(steps) * step + kSum * static_cast<double>(sums));
}

TileShape ShapeFor(int64_t batch, int64_t rows, int64_t columns, int64_t depth,
                   int64_t multiprocessors) {
  if (rows <= kMostSkinnyRows) return SkinnyShape(batch, rows, columns, depth, multiprocessors);
  // A thread then holds 16 elements of the next step.
  constexpr int64_t kMostStaged = 16 * kMaxGroupSize;
  TileShape best = {};
  double least = std::numeric_limits<double>::infinity();
  for (const int64_t tile_rows : {16, 32, 64, 128}) {
    for (const int64_t tile_columns : {16, 32, 64, 128}) {
      TileShape tile = {tile_rows, tile_columns, 0, 1, /*staged=*/true};
      tile.slices = kMaxGroupSize / tile.threads();
      for (tile.depth = std::max<int64_t>(tile.slices, 8);
           tile.depth * (tile.rows + tile.columns) <= kMostStaged; tile.depth *= 2) {
        if (const double cost = Cost(tile, batch, rows, columns, depth, multiprocessors);
            cost < least) {
          least = cost;
          best = tile;
        }
      }
    }
  }
  return best;
}

}  // namespace

TileShape ChooseTileShape(const Size& batch, const Size& rows, const Size& columns,
                          const Size& depth, int64_t multiprocessors) {
  constexpr int64_t kUsualBatch = 16, kFew = 128, kMostFew = 1024, kMany = 4096;
  const int64_t usual_rows = rows.value() == 1 ? 1 : rows.value() <= kMostFew ? kFew : kMany;
  return ShapeFor(batch.Or(kUsualBatch), rows.Or(usual_rows), columns.Or(kFew), depth.Or(kFew),
                  multiprocessors);
}

}  // namespace tenon::gpu
