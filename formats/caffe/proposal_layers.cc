// Apollo's two proposal layers. Their boxes are inclusive pixel corners, so a width is x2 - x1 + 1.
#include <algorithm>

#include "formats/caffe/boxes.h"
#include "formats/caffe/layer.h"
#include "support/make_error.h"

namespace tenon::caffe {
namespace {

Fields ProposalParam(const Layer& layer) { return layer.Param("detection_output_ssd_param"); }

// (width, height) of the first image, from the last bottom.
Expr ImageSize(Layer& layer) {
  const Expr info = layer.bottoms().back().ReshapeTo({-1});
  if (ProvablyLess(info.dim(0), 2)) throw InvalidArgument("its last bottom must hold two sizes");
  return Apply("Gather", {info, layer.IntList({1, 0})});
}

Expr Decode(Layer& layer, const Expr& boxes, const Expr& raw, const Expr& image_size) {
  const Fields p = layer.Param("bbox_reg_param");
  const auto four = [&](const char* name) {
    std::vector<double> values = p.FloatList(name);
    if (values.size() < 4) throw InvalidArgument("'{}' must have 4 values", name);
    values.resize(4);
    return layer.Floats(values);
  };
  const Expr scaled = raw * four("bbox_std");
  const Expr t = scaled + four("bbox_mean");
  const Expr low = Low(boxes);
  const Expr size = High(boxes) - low + 1;
  const Expr middle = low + (size - 1) * 0.5;
  const Expr centre = Low(t) * size + middle;
  const Expr reach = (Apply("Exp", {High(t)}) * size - 1) * 0.5;
  const Expr decoded = Concat({centre - reach, centre + reach}, -1);
  if (!ProposalParam(layer).Bool("refine_out_of_map_bbox")) return decoded;
  const Expr last = Concat({image_size, image_size}, 0) - 1;
  return Apply("Max", {Apply("Min", {decoded, last}), 0});
}

// Has a last axis of size 1.
Expr IsLargeEnough(const Expr& boxes, const Fields& p) {
  const Expr low = Low(boxes);
  const Expr size = High(boxes) - low + 1;
  const Expr wide = size.Slice(-1, 0, 1) >= p.Float("min_size_w");
  const Expr tall = size.Slice(-1, 1, 2) >= p.Float("min_size_h");
  return p.Text("min_size_mode") == "HEIGHT_AND_WIDTH" ? wide & tall : wide | tall;
}

// From one list per image, [N top_n, 1 + columns, 1, 1]: each survivor's image and row, then -1s.
Expr Select(Layer& layer, const Candidates& all) {
  const Fields p = ProposalParam(layer).Message("nms_param");
  for (const char* name : {"overlap_ratio", "top_n", "max_candidate_n"}) {
    if (!p.Has(name)) throw InvalidArgument("'{}' is missing", name);
  }
  const int64_t limit = p.IntList("top_n").front();
  if (limit == 0) throw InvalidArgument("'top_n' cannot be 0");
  const Candidates best = Best(all, p.IntList("max_candidate_n").front());
  const Expr survivors = Survivors(
      best, {.max_overlap = p.FloatList("overlap_ratio").front(), .limit = limit, .extent = 1});
  const Expr rows = Concat(
      {survivors.Slice(1, 0, 1).Cast(DType::kFloat32), Apply("GatherND", {best.rows, survivors})},
      1);
  const Dim columns = rows.dim(1);
  const Expr blanks =
      layer.Filled({all.scores.dim(0), limit, columns}, -1).ReshapeTo({-1, columns});
  const Expr padded =
      Apply("Slice", {Concat({rows, blanks}, 0), layer.IntList({0}), layer.Size(blanks.dim(0))});
  return padded.ReshapeTo({blanks.dim(0), columns, 1, 1});
}

// [anchors per cell, 4]: their corners, in pixels from the cell.
Expr AnchorCorners(Layer& layer, const Fields& p) {
  const std::vector<double> widths = p.FloatList("anchor_width");
  const std::vector<double> heights = p.FloatList("anchor_height");
  std::vector<double> corners;
  for (size_t i = 0; i < std::min(widths.size(), heights.size()); ++i) {
    const double x = (widths[i] - 1) / 2, y = (heights[i] - 1) / 2;
    corners.insert(corners.end(), {-x, -y, x, y});
  }
  if (corners.empty()) throw InvalidArgument("it has no anchors");
  return layer.Floats(corners, {std::ssize(corners) / 4, 4});
}

Exprs RpnProposal(Layer& layer) {
  const Fields p = ProposalParam(layer);
  const Expr& probabilities = layer.Image(0);
  const Expr corners = AnchorCorners(layer, p.Message("gen_anchor_param"));
  const int64_t count = corners.dim(0).number();
  const Dim images = probabilities.dim(0), height = probabilities.dim(2);
  const Dim width = probabilities.dim(3);
  ExpectShape(probabilities.dims(), {images, 2 * count, height, width}, "the probabilities");
  ExpectShape(layer.Bottom(1).dims(), {images, 4 * count, height, width}, "the deltas");
  layer.regions().images = probabilities.value();

  const Expr anchors =
      (CellGrid(layer, probabilities) * p.Float("heat_map_a") + corners).ReshapeTo({-1, 4});
  const auto by_anchor = [&](const Expr& map, int64_t values) {
    return map.Transpose({0, 2, 3, 1}).ReshapeTo({images, -1, values});
  };
  const Expr raw = by_anchor(layer.Bottom(1), 4);
  const Expr boxes = Decode(layer, anchors, raw, Apply("Floor", {ImageSize(layer)}));
  const Expr scores = by_anchor(probabilities.Slice(1, count, 2 * count), 1);
  const Expr likely = scores > p.Float("threshold_objectness");
  const Expr valid = likely & IsLargeEnough(boxes, p);
  return {Select(layer, {Where(valid, scores, kRejected).ReshapeTo({images, -1}), boxes})};
}

Exprs RcnnProposal(Layer& layer) {
  const Fields p = ProposalParam(layer);
  const int64_t classes = p.Count("num_class");
  const std::vector<double> thresholds = p.FloatList("threshold");
  if (std::ssize(thresholds) != classes) {
    throw InvalidArgument("it has {} thresholds for {} classes", thresholds.size(), classes);
  }
  const Dim count = layer.BottomOfRank(2, 2).dim(0);
  const Expr rois = layer.Bottom(2).ReshapeTo({count, 5});
  const Expr probabilities = layer.Bottom(0).ReshapeTo({count, classes + 1});
  const Expr deltas = layer.Bottom(1).ReshapeTo({count, classes + 1, 4});

  // The class that is furthest above its threshold.
  const Expr margins = probabilities.Slice(1, 1, classes + 1) - layer.Floats(thresholds);
  const Expr label = Apply("ArgMax", {margins}, {{"axis", 1}}) + 1;
  const Expr score = Apply("GatherElements", {probabilities, label}, {{"axis", 1}});
  const Expr raw = Apply("GatherND", {deltas, label}, {{"batch_dims", 1}});
  const Expr region = rois.Slice(1, 1, 5);
  const Expr boxes = Decode(layer, region, raw, ImageSize(layer));
  Expr valid = 1 - probabilities.Slice(1, 0, 1) >= p.Float("threshold_objectness");
  valid = valid & (margins.Reduce("ReduceMax", {1}, /*keep=*/true) >= 0);
  valid = valid & (score > 0);
  valid = valid & IsLargeEnough(boxes, p);

  Value* proposed = layer.regions().images;
  const Dim images = (proposed ? layer.Use(proposed) : layer.BottomOfRank(1, 3)).dim(0);
  const Expr image = Apply("Floor", {rois.Slice(1, 0, 1)});
  const Expr in_image = Apply("Equal", {image, layer.Positions(images)});
  const Expr rows = p.Bool("rpn_proposal_output_score") ? Concat({boxes, probabilities}, 1) : boxes;
  return {Select(layer, {Where(valid & in_image, score, kRejected).Transpose({1, 0}),
                         rows.ExpandTo({images, count, rows.dim(1)})})};
}

}  // namespace

LayerTypes ProposalLayers() {
  return {{"RCNNProposal", {RcnnProposal, {4}}}, {"RPNProposalSSD", {RpnProposal, {3}}}};
}

}  // namespace tenon::caffe
