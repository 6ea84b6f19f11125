#include "backends/gpu/tiled/tiles.h"

#include <algorithm>
#include <utility>

namespace tenon::gpu {

std::string Factor::ReadOrZero(KernelWriter& writer, const Index& batch, const Index& first_outer,
                               const Index& first_depth, const Index& lane) const {
  Bounds bounds(writer);
  const Index at_outer = bounds.Inside(first_outer, along_depth ? 0 : lane, outer);
  const Index at_depth = bounds.Inside(first_depth, along_depth ? lane : 0, depth);
  return bounds.Read([&] { return read(batch, at_outer, at_depth); });
}

std::string SharedAt(const Index& offset) { return Format("{}[{}]", kSharedArray, offset.text()); }

Stage::Stage(KernelWriter& writer, const Grid& grid, Factor factor, const Block& block)
    : writer_(writer),
      grid_(grid),
      factor_(std::move(factor)),
      block_(block),
      runs_(block.outer * block.depth / factor_.lanes),
      registers_(writer.NewName()) {
  writer.Line("float {}[{}] = {{0.0f}};", registers_, CeilDiv(runs_, grid.threads) * factor_.lanes);
}

// Along the depth, neighbouring threads take eight elements, which is a sector of memory, and then
// go to the next row. A warp's writes to the block then fall in 32 different banks.
void Stage::ForEachRun(
    const std::function<void(const Index&, const Index&, const Index&)>& body) const {
  constexpr int64_t kSector = 8;
  const int64_t lanes = factor_.lanes;
  Loop(writer_, CeilDiv(runs_, grid_.threads), kWholly, [&](const Index& turn) {
    Bounds bounds(writer_);
    const Index element = bounds.Inside(turn * grid_.threads + grid_.thread, runs_) * lanes;
    const int64_t sector = factor_.along_depth ? std::min(kSector, block_.depth) : 1;
    const Indices at = Unflatten(element, {block_.depth / sector, block_.outer, sector});
    bounds.If([&] { body(turn * lanes, at[1], at[0] * sector + at[2]); });
  });
}

void Stage::Fetch(const Index& batch, const Index& first_outer, const Index& first_depth) const {
  ForEachRun([&](const Index& slot, const Index& outer, const Index& depth) {
    writer_.ForLanes(factor_.lanes, [&](const Index& lane) {
      const std::string value =
          factor_.ReadOrZero(writer_, batch, first_outer + outer, first_depth + depth, lane);
      writer_.Line("{}[{}] = {};", registers_, (slot + lane).text(), value);
    });
  });
}

void Stage::Publish() const {
  ForEachRun([&](const Index& slot, const Index& outer, const Index& depth) {
    writer_.ForLanes(factor_.lanes, [&](const Index& lane) {
      const Index offset = factor_.along_depth ? block_.Offset(outer, depth + lane)
                                               : block_.Offset(outer + lane, depth);
      writer_.Line("{} = {}[{}];", SharedAt(offset), registers_, (slot + lane).text());
    });
  });
}

Sums::Sums(KernelWriter& writer, int64_t rows, int64_t vectors)
    : writer_(writer), rows_(rows), vectors_(vectors), name_(writer.NewName()) {
  writer.Line("float4 {}[{}];", name_, rows * vectors);
  Loop(writer, rows * vectors, kWholly,
       [&](const Index& each) { writer.Line("{} = splat4(0.0f);", At(0, each)); });
}

std::string Sums::At(const Index& row, const Index& vector) const {
  return Format("{}[{}]", name_, (row * vectors_ + vector).text());
}

void Sums::AddProduct(const std::function<std::string(const Index&)>& left,
                      const std::function<std::string(const Index&)>& right) const {
  Loop(writer_, vectors_, kWholly, [&](const Index& vector) {
    const std::string columns = writer_.Define("float4", right(vector));
    Loop(writer_, rows_, kWholly, [&](const Index& row) {
      writer_.Line("{0} = {1} * {2} + {0};", At(row, vector), left(row), columns);
    });
  });
}

void Sums::AddProduct(const Block& left, const std::function<Index(const Index&)>& row_place,
                      const Block& right, const std::function<Index(const Index&)>& vector_place,
                      const Index& depth) const {
  AddProduct([&](const Index& row) { return SharedAt(left.Offset(row_place(row), depth)); },
             [&](const Index& vector) {
               return Format("load4_local({}, {})", kSharedArray,
                             right.Offset(vector_place(vector), depth).text());
             });
}

}  // namespace tenon::gpu
