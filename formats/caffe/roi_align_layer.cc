// Apollo's DFMBPSROIAlign: deformable, position-sensitive ROI align.
//
// A bin is the mean of S x S bilinear samples. Both the weights and the test of whether a sample
// counts factor by axis, so a bin is a weighted sum of 2S x 2S cells, which one Gather fetches for
// all the channels that share the bin's offset.
#include <algorithm>
#include <array>

#include "formats/caffe/layer.h"
#include "support/make_error.h"

namespace tenon::caffe {
namespace {

// The bins of one region, by offset group, row and column. Pairs are (x, y).
struct Bins {
  Bins(const Fields& p, int64_t offset_groups, const std::array<int64_t, 2>& parts) {
    const int64_t rows = p.Count("pooled_height"), columns = p.Count("pooled_width");
    const int64_t group_rows = p.Count("group_height"), group_columns = p.Count("group_width");
    if (rows * columns > kMaxTable / offset_groups) {
      throw ResourceExhausted("a region has more than {} bins", kMaxTable);
    }
    // In float32, whose rounding picks the part.
    const auto part = [](int64_t bin, int64_t bins, int64_t count) {
      return static_cast<int64_t>(static_cast<float>(bin) / static_cast<float>(bins) *
                                  static_cast<float>(count));
    };
    for (int64_t bin = 0; bin < offset_groups * rows * columns; ++bin) {
      const int64_t group = bin / (rows * columns), i = bin / columns % rows, j = bin % columns;
      position[0].push_back(static_cast<double>(j));
      position[1].push_back(static_cast<double>(i));
      plane.push_back((group * group_rows + i * group_rows / rows) * group_columns +
                      j * group_columns / columns);
      for (const int axis : {0, 1}) {
        offset[axis].push_back(((2 * group + axis) * parts[1] + part(i, rows, parts[1])) *
                                   parts[0] +
                               part(j, columns, parts[0]));
      }
    }
  }

  std::array<std::vector<double>, 2> position;
  std::array<Ints, 2> offset;  // Among a region's offsets.
  Ints plane;                  // Among an image's planes, less their channels.
};

// Each is [regions, bins, 2S].
struct Taps {
  Expr cells;
  Expr weights;
};

// Along x (axis 0) or y (axis 1).
Taps TapsOf(Layer& layer, const Fields& p, const Expr& rois, const Bins& bins, int axis) {
  const Expr from = rois.Slice(1, 1 + axis, 2 + axis), to = rois.Slice(1, 3 + axis, 4 + axis);
  const float stride = p.Float("heat_map_a"), origin = p.Float("heat_map_b");
  const Expr margin = p.Float("pad_ratio") == 0 ? Expr(0) : (to - from + 1) * p.Float("pad_ratio");
  const Expr begin = (from - margin - origin) / stride;
  const Expr span = Apply("Max", {(to + margin - origin) / stride - begin, 0.1});
  const Expr bin = span / p.Count(axis == 0 ? "pooled_width" : "pooled_height");
  Expr start = bin * layer.Floats(bins.position[axis]) + begin;
  if (layer.bottoms().size() == 3) {
    const Expr offsets = layer.Bottom(2).ReshapeTo({rois.dim(0), -1});
    const Expr shift = Apply("Gather", {offsets, layer.IntList(bins.offset[axis])}, {{"axis", 1}});
    start = start + shift * p.Float("trans_std") * span;
  }
  // Apollo keeps a bin's start in an integer.
  start =
      Apply("Where", {start < 0, Apply("Ceil", {start}), Apply("Floor", {start})}).Unsqueeze({2});

  const int64_t samples = p.Count("sample_per_part");
  const Expr step = (bin / samples).Unsqueeze({2});
  const Expr at = start + (layer.Positions(samples) + 0.5) * step;
  const Expr size = layer.FloatSize(layer.Bottom().dim(3 - axis));
  const auto is_near = [&](const Expr& place) { return Apply("And", {place > -1, place < size}); };
  const Expr counted = is_near(at).Cast(DType::kFloat32).Reduce("ReduceSum", {2}, /*keep=*/true);
  const Expr below = Apply("Floor", {at});
  const Expr fraction = at - below;
  const Expr cells = Concat({below, below + 1}, 2);
  const Expr weights = Concat({1 - fraction, fraction}, 2);
  // A sample that does not count has no weight on a cell of the map.
  const Expr inside = is_near(cells);
  return {Where(inside, cells, 0).Cast(DType::kInt64),
          Apply("Div", {Where(inside, weights, 0), Apply("Max", {counted, 1})})};
}

Exprs RoiAlign(Layer& layer) {
  const Fields p = layer.Param("dfmb_psroi_pooling_param");
  if (!(p.Float("heat_map_a") > 0)) throw InvalidArgument("'heat_map_a' must be positive");
  const Expr& map = layer.Image();
  const int64_t depth = p.Count("output_dim");
  const int64_t planes = p.Count("group_height") * p.Count("group_width");
  if (Fixed(map.dim(1), "the channel count") % depth != 0 ||
      map.dim(1).number() / depth != planes) {
    throw InvalidArgument("it needs {} x {} channels, not {}", depth, planes, map.dim(1).number());
  }
  const Dim count = layer.BottomOfRank(2, 1).dim(0);
  const Expr rois = layer.Bottom(1).ReshapeTo({count, 5});
  int64_t groups = 1;
  std::array<int64_t, 2> parts = {1, 1};
  if (layer.bottoms().size() == 3) {
    groups = std::max<int64_t>(Fixed(layer.Image(2).dim(1), "the count of offsets") / 2, 1);
    parts = {p.Count("part_width"), p.Count("part_height")};
    ExpectShape(layer.Bottom(2).dims(), {count, 2 * groups, parts[1], parts[0]}, "the offsets");
    if (depth % groups != 0) {
      throw InvalidArgument("{} outputs cannot share {} offsets", depth, groups);
    }
  }
  layer.regions().aligned = true;

  const Bins bins(p, groups, parts);
  const Taps x = TapsOf(layer, p, rois, bins, 0);
  const Taps y = TapsOf(layer, p, rois, bins, 1);
  const Expr image = rois.Slice(1, 0, 1);
  const Expr valid = Apply("And", {image >= 0, image < layer.FloatSize(map.dim(0))});
  const Expr first_plane = Where(valid, image, 0).Cast(DType::kInt64) * (groups * planes);
  const Expr plane = (first_plane + layer.IntList(bins.plane)).Unsqueeze({2});
  const Expr row = (plane * layer.Size(map.dim(2)) + y.cells) * layer.Size(map.dim(3));
  const Expr cells = Apply("Add", {row.Unsqueeze({3}), x.cells.Unsqueeze({2})});
  const Expr weights = Apply("Mul", {y.weights.Unsqueeze({3}), x.weights.Unsqueeze({2})});

  const int64_t channels = depth / groups;
  const Expr table = map.ReshapeTo({map.dim(0), groups, channels, -1})
                         .Transpose({0, 1, 3, 2})
                         .ReshapeTo({-1, channels});
  const Dim taps = cells.dim(2) * cells.dim(3);
  const Expr sums = Apply("MatMul", {weights.ReshapeTo({-1, 1, taps}),
                                     Apply("Gather", {table, cells.ReshapeTo({-1, taps})})});
  const Expr pooled =
      sums.ReshapeTo({count, groups, -1, channels}).Transpose({0, 1, 3, 2}).ReshapeTo({count, -1});
  return {Where(valid, pooled, 0)
              .ReshapeTo({count, depth, p.Count("pooled_height"), p.Count("pooled_width")})};
}

}  // namespace

LayerTypes RoiAlignLayers() { return {{"DFMBPSROIAlign", {RoiAlign, {2, 3}}}}; }

}  // namespace tenon::caffe
