#include "backends/gpu/tiled/tiled_product.h"

#include <algorithm>

#include "backends/gpu/tiled/tile_shape.h"

namespace tenon::gpu {
namespace {

// No barrier is under a condition, and every loop around one has one count for the whole group.
class ProductWriter {
 public:
  ProductWriter(KernelWriter& writer, const Size& batch, const Factor& left, const Factor& right)
      : writer_(writer),
        left_(left),
        right_(right),
        tile_(
            ChooseTileShape(batch, left.outer, right.outer, left.depth, writer.multiprocessors())),
        tiles_({batch, CeilDiv(left.outer, tile_.rows), CeilDiv(right.outer, tile_.columns)}),
        panels_({tile_.rows / tile_.panel_rows(), tile_.columns / tile_.panel_columns()}),
        grid_(writer, tiles_.product(), tile_.threads()),
        sums_(writer, panels_[0] * tile_.patch_rows(), panels_[1]) {
    const Indices group = Unflatten(grid_.group, tiles_);
    batch_ = group[0];
    first_row_ = group[1] * tile_.rows;
    first_column_ = group[2] * tile_.columns;
    // Neighbouring threads read neighbouring memory.
    const bool slices_first = !tile_.staged && right.along_depth;
    const int64_t patches = grid_.threads / tile_.slices;
    const Index patch = slices_first ? grid_.thread / tile_.slices : grid_.thread % patches;
    slice_ = slices_first ? grid_.thread % tile_.slices : grid_.thread / patches;
    patch_row_ = patch / tile_.threads_across() * tile_.patch_rows();
    patch_column_ = patch % tile_.threads_across() * kLanes;
  }

  KernelSource Write(const ProductResult& result) {
    tile_.staged ? SumThroughBlocks() : SumFromMemory();
    Loop(writer_, ElementCount(panels_), 1, [&](const Index& panel) { Hand(panel, result); });
    TENON_CHECK(shared_size_ * sizeof(float) <= kMaxSharedBytes);
    writer_.Shared("float", kSharedArray, shared_size_);
    return grid_.Finish(writer_);
  }

 private:
  // Each turn fetches one step's blocks while it multiplies those of the step before.
  void SumThroughBlocks() {
    const Block a = {0, tile_.rows, tile_.depth}, b = {a.end(), tile_.columns, tile_.depth};
    shared_size_ = b.end();
    const Stage left(writer_, grid_, left_, a), right(writer_, grid_, right_, b);
    const Size steps = CeilDiv(left_.depth, tile_.depth);
    const int64_t share = tile_.depth / tile_.slices;
    const auto row_place = [&](const Index& row) {
      return row / kLanes * tile_.panel_rows() + patch_row_ + row % kLanes;
    };
    const auto vector_place = [&](const Index& vector) {
      return vector * tile_.panel_columns() + patch_column_;
    };
    Loop(writer_, steps + 1, 1, [&](const Index& turn) {
      Bounds has_next(writer_);
      const Index first_depth = has_next.Inside(turn, steps) * tile_.depth;
      has_next.If([&] {
        left.Fetch(batch_, first_row_, first_depth);
        right.Fetch(batch_, first_column_, first_depth);
      });
      writer_.Open("if ({} > 0)", turn.text());
      Loop(writer_, share, 8, [&](const Index& depth) {
        sums_.AddProduct(a, row_place, b, vector_place, slice_ * share + depth);
      });
      writer_.Close();
      writer_.Line("BARRIER();");
      has_next.If([&] {
        left.Publish();
        right.Publish();
      });
      writer_.Line("BARRIER();");
    });
  }

  // Reads [outer, kLanes] of a factor into registers, and gives their name.
  std::string ReadPatch(const Factor& factor, int64_t outer, const Index& first_outer,
                        const Index& first_depth) {
    std::string name = writer_.NewName();
    writer_.Line("float {}[{}][{}];", name, outer, kLanes);
    const bool along_depth = factor.along_depth;
    const int64_t lanes = along_depth || outer == kLanes ? factor.lanes : 1;
    Loop(writer_, outer * kLanes / lanes, kWholly, [&](const Index& run) {
      const Index element = run * lanes;
      const Index row = along_depth ? element / kLanes : element % outer;
      const Index depth = along_depth ? element % kLanes : element / outer;
      writer_.ForLanes(lanes, [&](const Index& lane) {
        const std::string value =
            factor.ReadOrZero(writer_, batch_, first_outer + row, first_depth + depth, lane);
        writer_.Line("{}[{}][{}] = {};", name, (along_depth ? row : row + lane).text(),
                     (along_depth ? depth + lane : depth).text(), value);
      });
    });
    return name;
  }

  void SumFromMemory() {
    Loop(writer_, CeilDiv(left_.depth, tile_.depth), 2, [&](const Index& step) {
      const Index first_depth = step * tile_.depth + slice_ * kLanes;
      const std::string a = ReadPatch(left_, tile_.rows, 0, first_depth);
      const std::string b = ReadPatch(right_, kLanes, first_column_ + patch_column_, first_depth);
      Loop(writer_, kLanes, kWholly, [&](const Index& depth) {
        sums_.AddProduct(
            [&](const Index& row) { return Format("{}[{}][{}]", a, row.text(), depth.text()); },
            [&](const Index&) {
              return Format("make_float4({0}[0][{1}], {0}[1][{1}], {0}[2][{1}], {0}[3][{1}])", b,
                            depth.text());
            });
      });
    });
  }

  // A panel's sums meet in shared memory. The slices are added there, the threads regroup to suit
  // the result's layout, and the epilogue, which may be long, is written only once.
  void Hand(const Index& panel, const ProductResult& result) {
    const int64_t rows = tile_.panel_rows(), columns = tile_.panel_columns();
    const int64_t pitch = tile_.staged ? columns + kLanes : columns, slice_size = rows * pitch;
    shared_size_ = std::max(shared_size_, tile_.slices * slice_size);
    Loop(writer_, ElementCount(panels_), kWholly, [&](const Index& each) {
      const Indices at = Unflatten(each, panels_);
      writer_.Open("if ({} == {})", each.text(), panel.text());
      Loop(writer_, tile_.patch_rows(), kWholly, [&](const Index& row) {
        const Index offset = slice_ * slice_size + (patch_row_ + row) * pitch + patch_column_;
        writer_.Line("store4_local({}, {}, {});", kSharedArray, offset.text(),
                     sums_.At(at[0] * tile_.patch_rows() + row, at[1]));
      });
      writer_.Close();
    });
    writer_.Line("BARRIER();");

    const Indices corner = Unflatten(panel, panels_);
    const int64_t runs = rows * columns / result.lanes;
    Loop(writer_, CeilDiv(runs, grid_.threads), 1, [&](const Index& turn) {
      Bounds bounds(writer_);
      const Index element = bounds.Inside(turn * grid_.threads + grid_.thread, runs) * result.lanes;
      const Index row = result.along_rows ? element % rows : element / columns;
      const Index column = result.along_rows ? element / rows : element % columns;
      const Index y = bounds.Inside(first_row_ + corner[0] * rows + row, 0, left_.outer);
      const Index x = bounds.Inside(first_column_ + corner[1] * columns + column, 0, right_.outer);
      bounds.If([&] {
        writer_.ForLanes(result.lanes, [&](const Index& lane) {
          const Index down = result.along_rows ? lane : 0, across = lane - down;
          const std::string sum = SumOfSlices((row + down) * pitch + column + across, slice_size);
          result.write(batch_, y + down, x + across, sum);
        });
      });
    });
    if (ElementCount(panels_) > 1) writer_.Line("BARRIER();");
  }

  std::string SumOfSlices(const Index& offset, int64_t slice_size) {
    if (tile_.slices == 1) return writer_.Define("float", SharedAt(offset));
    writer_.Line("float sum = 0.0f;");
    writer_.Line("for (int slice = 0; slice < {}; ++slice) sum += {};", tile_.slices,
                 SharedAt(offset + Index::Variable("slice", tile_.slices) * slice_size));
    return writer_.Define("float", "sum");
  }

  KernelWriter& writer_;
  const Factor& left_;
  const Factor& right_;
  TileShape tile_;
  // How many tiles the problem has, and how many panels a tile has, along each axis.
  Sizes tiles_;
  Ints panels_;
  Grid grid_;
  Sums sums_;
  Index batch_, first_row_, first_column_;
  // The thread's place in a panel.
  Index slice_, patch_row_, patch_column_;
  int64_t shared_size_ = 0;
};

}  // namespace

KernelSource WriteProduct(KernelWriter& writer, const Size& batch, const Factor& left,
                          const Factor& right, const ProductResult& result) {
  // One row has a tile shape, and so a text, of its own.
  Factor rows = left;
  if (rows.outer.value() == 1) rows.outer = 1;
  return ProductWriter(writer, batch, rows, right).Write(result);
}

}  // namespace tenon::gpu
