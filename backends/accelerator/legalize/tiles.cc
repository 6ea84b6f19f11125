#include "backends/accelerator/legalize/tiles.h"

#include <algorithm>
#include <utility>

#include "ops/nn/window.h"

namespace tenon::legalize {
namespace {

// Whether the chip takes that kernel size or dilation for the node's operator.
bool Takes(PieceEmitter& m, Aspect aspect, int64_t size) {
  const Limit* limit = m.profile().Find(m.node().op().id, aspect);
  const auto number = static_cast<double>(size);
  return !limit || (limit->bounds.Holds(number) &&
                    (limit->numbers.empty() || std::ranges::count(limit->numbers, number) > 0));
}

// The most of `taps` that the chip takes in one kernel, or else 1.
int64_t LongestBox(PieceEmitter& m, int64_t taps) {
  while (taps > 1 && !Takes(m, Aspect::kKernel, taps)) --taps;
  return taps;
}

}  // namespace

Ints Geometry::Pads() const {
  Ints pads = before;
  pads.insert(pads.end(), after.begin(), after.end());
  return pads;
}

Geometry GeometryOf(const Node& node) {
  const Dims& x = ShapeOf(node.input(0));
  const Window window = node.Is("Conv") ? ConvWindow(node, x, ShapeOf(node.input(1)))
                        : node.Is("ConvTranspose")
                            ? ConvTransposeWindow(node, x, ShapeOf(node.input(1)))
                            : PoolWindow(node, x);
  const std::optional<Ints> before = ToNumbers(window.pads_begin);
  const std::optional<Ints> after = ToNumbers(window.pads_end);
  Need("fixed_sizes", before && after && !window.kernel.empty(),
       "its kernel or padding depends on a size that is not a number");
  return {window.kernel, window.strides, window.dilations, *before, *after};
}

std::vector<Tile> CutKernel(PieceEmitter& m, Expr weights, const Geometry& geometry) {
  const std::string& op = m.node().op().id;
  Ints dilations = geometry.dilations;
  for (int64_t& dilation : dilations)
    dilation = Takes(m, Aspect::kDilation, dilation) ? dilation : 1;
  // The longest axis keeps its dilation, since it would make the most boxes.
  if (m.profile().Find(op, Aspect::kUniformDilation)) {
    const auto longest = std::ranges::max_element(geometry.kernel) - geometry.kernel.begin();
    dilations = Ints(geometry.rank(), dilations[longest]);
  }

  std::vector<Tile> tiles = {{weights, {}, {}, dilations}};
  for (size_t i = 0; i < geometry.rank(); ++i) {
    const int64_t taps = geometry.kernel[i];
    const int64_t dilation = geometry.dilations[i];
    std::vector<Tile> finer;
    for (const Tile& tile : tiles) {
      for (int64_t first = 0, rest = 0; first < taps; first = taps - rest) {
        rest = taps - first - (dilation == dilations[i] ? LongestBox(m, taps - first) : 1);
        Tile& box = finer.emplace_back(tile);
        box.weights = m.Crop(tile.weights, static_cast<int64_t>(2 + i), first, rest);
        box.before.push_back(first * dilation);
        box.after.push_back(rest * dilation);
      }
    }
    tiles = std::move(finer);
  }
  return tiles;
}

}  // namespace tenon::legalize
