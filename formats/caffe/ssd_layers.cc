// The layers of SSD's detection head.
#include <algorithm>
#include <cmath>

#include "formats/caffe/boxes.h"
#include "formats/caffe/layer.h"
#include "support/make_error.h"

namespace tenon::caffe {
namespace {

constexpr size_t kMaxSizesOrRatios = 256;

// Those other than 1, once each.
std::vector<double> AspectRatios(const Fields& p) {
  std::vector<double> ratios = {1};
  for (const double ratio : p.FloatList("aspect_ratio")) {
    if (!(ratio > 0)) throw InvalidArgument("an aspect ratio cannot be {}", ratio);
    if (std::ranges::any_of(ratios, [&](double r) { return std::abs(r - ratio) < 1e-6; })) continue;
    ratios.push_back(ratio);
    if (p.Bool("flip")) ratios.push_back(1 / ratio);
  }
  return {ratios.begin() + 1, ratios.end()};
}

// [priors per cell, 4]: their corners, in pixels from the cell's centre.
Expr PriorCorners(Layer& layer, const Fields& p) {
  const std::vector<double> smallest = p.FloatList("min_size"), largest = p.FloatList("max_size");
  if (smallest.empty() || (!largest.empty() && largest.size() != smallest.size())) {
    throw InvalidArgument("it needs 'min_size', and either no 'max_size' or one for each");
  }
  if (std::max(smallest.size(), p.FloatList("aspect_ratio").size()) > kMaxSizesOrRatios) {
    throw ResourceExhausted("it has more than {} sizes or ratios", kMaxSizesOrRatios);
  }
  const std::vector<double> ratios = AspectRatios(p);
  std::vector<double> corners;
  const auto add = [&](double width, double height) {
    corners.insert(corners.end(), {-width / 2, -height / 2, width / 2, height / 2});
  };
  for (size_t i = 0; i < smallest.size(); ++i) {
    // SSD keeps sizes in integers.
    const double side = std::trunc(smallest[i]);
    add(side, side);
    if (!largest.empty()) {
      const double mean = std::sqrt(side * std::trunc(largest[i]));
      add(mean, mean);
    }
    for (const double ratio : ratios) add(side * std::sqrt(ratio), side / std::sqrt(ratio));
  }
  return layer.Floats(corners, {std::ssize(corners) / 4, 4});
}

// (width, height, width, height).
Expr SidesOf(Layer& layer, const Dim& width, const Dim& height) {
  return layer.Sizes({width, height, width, height}).Cast(DType::kFloat32);
}

Exprs PriorBox(Layer& layer) {
  const Fields p = layer.Param("prior_box_param");
  const Expr& map = layer.Image(0);
  const auto image_side = [&](const char* name, int64_t axis) -> Dim {
    if (p.Has("img_h") || p.Has("img_w")) return p.Count(name);
    return p.Has("img_size") ? p.Count("img_size") : layer.Image(1).dim(axis);
  };
  const Expr image = SidesOf(layer, image_side("img_w", 3), image_side("img_h", 2));
  const bool per_axis = p.Has("step_h") || p.Has("step_w");
  const double step_w = p.Float(per_axis ? "step_w" : "step");
  const double step_h = p.Float(per_axis ? "step_h" : "step");
  const Expr step = step_w > 0 && step_h > 0 ? layer.Floats({step_w, step_h, step_w, step_h})
                                             : image / SidesOf(layer, map.dim(3), map.dim(2));
  const Expr centres = (CellGrid(layer, map) + p.Float("offset")) * step;
  Expr boxes = (centres + PriorCorners(layer, p)) / image;
  if (p.Bool("clip")) boxes = Apply("Clip", {boxes, 0, 1});

  std::vector<double> variance = p.FloatList("variance");
  if (variance.empty()) variance = {0.1};
  if (variance.size() != 1 && variance.size() != 4) {
    throw InvalidArgument("'variance' takes 1 or 4 values, not {}", variance.size());
  }
  return {Concat({boxes, layer.Floats(variance).ExpandTo(boxes.dims())}, 0).ReshapeTo({1, 2, -1})};
}

// [N, 1 or classes, priors, 4].
Expr DecodedBoxes(Layer& layer, const Fields& p, const Expr& priors, int64_t sets) {
  const Expr& raw = layer.BottomOfRank(2, 0);
  ExpectShape({Product(raw.dims(1, raw.rank()))}, {priors.dim(2) * sets * 4},
              "the count of an image's offsets");
  const Expr prior = priors.Slice(1, 0, 1);
  Expr t = raw.ReshapeTo({raw.dim(0), priors.dim(2), sets, 4}).Transpose({0, 2, 1, 3});
  if (!p.Bool("variance_encoded_in_target")) t = t * priors.Slice(1, 1, 2);
  if (p.Text("code_type") == "CORNER") return prior + t;
  const Expr low = Low(prior), high = High(prior);
  const Expr size = high - low;
  if (p.Text("code_type") == "CORNER_SIZE") return prior + t * Concat({size, size}, 3);
  const Expr middle = (low + high) * 0.5;
  const Expr centre = Low(t) * size + middle;
  const Expr reach = Apply("Exp", {High(t)}) * size * 0.5;
  return Concat({centre - reach, centre + reach}, 3);
}

Ints ForegroundLabels(const Fields& p) {
  const int64_t classes = p.Count("num_classes");
  if (classes > kMaxTable) throw ResourceExhausted("it has more than {} classes", kMaxTable);
  Ints labels = AxisRange(0, classes);
  std::erase(labels, p.Int("background_label_id"));
  if (labels.empty()) throw InvalidArgument("its only class is the background");
  return labels;
}

// One list for each image and label.
Candidates CandidatesOf(Layer& layer, const Fields& p, const Ints& labels) {
  const Expr& scores = layer.BottomOfRank(2, 1);
  const Expr& all_priors = layer.BottomOfRank(3, 2);
  ExpectShape(all_priors.dims(1, 2), {2}, "axis 1 of the priors");
  const Expr priors = all_priors.Slice(0, 0, 1).ReshapeTo({1, 2, -1, 4});
  const Dim images = layer.BottomOfRank(2, 0).dim(0), count = priors.dim(2);
  const int64_t classes = p.Count("num_classes");
  ExpectShape({scores.dim(0), Product(scores.dims(1, scores.rank()))}, {images, count * classes},
              "the flattened scores");
  const auto foreground = [&](const Expr& x) {
    return Apply("Gather", {x, layer.IntList(labels)}, {{"axis", 1}});
  };
  const bool shared = p.Bool("share_location");
  const Expr decoded = DecodedBoxes(layer, p, priors, shared ? 1 : classes);
  const Expr boxes =
      shared ? decoded.ExpandTo({images, std::ssize(labels), count, 4}) : foreground(decoded);
  const Expr by_class = foreground(scores.ReshapeTo({images, count, classes}).Transpose({0, 2, 1}));
  return {by_class.ReshapeTo({-1, count}), boxes.ReshapeTo({-1, count, 4})};
}

// Rejects all but the best `limit` scores of each row.
Expr KeepBest(Layer& layer, const Expr& scores, int64_t limit) {
  if (limit < 0 || ProvablyLessEqual(scores.dim(1), limit)) return scores;
  const Exprs best = BestScores(scores, limit);
  return Apply("ScatterElements", {layer.Filled(scores.dims(), kRejected), best[1], best[0]},
               {{"axis", 1}});
}

// Every candidate keeps its place, by image, label and falling score, until the last step drops
// those that were rejected on the way.
Exprs DetectionOutput(Layer& layer) {
  const Fields p = layer.Param("detection_output_param");
  const Fields nms = p.Message("nms_param");
  if (nms.Float("eta") < 1 && nms.Float("nms_threshold") > 0.5) {
    throw Unimplemented("an 'eta' below 1 asks for adaptive suppression, which ONNX lacks");
  }
  const Ints labels = ForegroundLabels(p);
  const Candidates best = Best(CandidatesOf(layer, p, labels), nms.Int("top_k"));
  const int64_t limit = p.Int("keep_top_k");
  Suppression rule = {.max_overlap = nms.Float("nms_threshold"),
                      .limit = limit < 0 ? std::numeric_limits<int32_t>::max() : limit};
  if (p.Has("confidence_threshold")) rule.score_floor = p.Float("confidence_threshold");
  const Expr survivors = Survivors(best, rule);
  const Expr surviving = Apply("ScatterND", {layer.Filled(best.scores.dims(), kRejected), survivors,
                                             Apply("GatherND", {best.scores, survivors})});
  const Dim images = layer.Bottom().dim(0);
  const Expr kept = KeepBest(layer, surviving.ReshapeTo({images, -1}), limit).ReshapeTo({-1});

  const Dims column = {images, std::ssize(labels), best.scores.dim(1), 1};
  const Expr image = layer.Positions(images).Unsqueeze({1});
  const Expr label = layer.Floats({labels.begin(), labels.end()}, {std::ssize(labels), 1, 1});
  const Expr rows = Concat({image.ReshapeTo({-1, 1, 1, 1}).ExpandTo(column).ReshapeTo({-1, 1}),
                            label.ExpandTo(column).ReshapeTo({-1, 1}),
                            best.scores.ReshapeTo({-1, 1}), best.rows.ReshapeTo({-1, 4})},
                           1);
  // With no detection at all, each image has a row of -1.
  const Expr blanks = Concat({image, layer.Filled({images, 6}, -1)}, 1);
  const Expr none =
      Apply("Not", {kept.Reduce("ReduceMax", {0}, /*keep=*/true) > kRejected}).ExpandTo({images});
  const Expr found = Apply(
      "Compress", {Concat({rows, blanks}, 0), Concat({kept > kRejected, none}, 0)}, {{"axis", 0}});
  return {Apply("Unsqueeze", {found, layer.IntList({0, 1})})};
}

}  // namespace

LayerTypes SsdLayers() {
  // A fourth bottom is the image, which SSD only draws on.
  return {{"DetectionOutput", {DetectionOutput, {3, 4}}}, {"PriorBox", {PriorBox, {2}}}};
}

}  // namespace tenon::caffe
