// Operators that make and decode boxes. A box is its left, top, right and bottom.
#include <llvm/ADT/STLExtras.h>

#include <cmath>

#include "formats/paddle/operators/families.h"
#include "support/make_error.h"

namespace tenon::paddle {
namespace {

constexpr size_t kMostPriorSizes = 256;

// The column and the row of each cell of a feature map, as [height, width, 2].
Expr Cells(const Expr& map, DType dtype) {
  const Expr sizes = map.Sizes(2);
  return Stack({map.Size(3).Iota().Apply("Expand", {sizes}),
                map.Size(2).Iota().PadRank(2).Apply("Expand", {sizes})},
               2)
      .Cast(dtype);
}

Expr WidthAndHeight(const Expr& image, DType dtype) {
  return image.emitter().List({image.Size(3), image.Size(2)}).Cast(dtype);
}

Expr YoloBox(Call& op) {
  Expr x = op.In("X");
  const DType dtype = x.dtype();
  const std::vector<double> anchor_sizes = op.Get("anchors").reals;
  const int64_t anchors = std::ssize(anchor_sizes) / 2, classes = op.Count("class_num", 1);
  const Expr cells = Cells(x, dtype), map = WidthAndHeight(x, dtype);
  Expr overlap;
  if (op.Flag("iou_aware")) {
    overlap = x.Slice(1, 0, anchors).Unsqueeze({4}).Apply("Sigmoid");
    x = x.Slice(1, anchors, kToTheEnd);
  }
  // [batch, anchors, height, width, 5 + classes]
  x = x.Reshape({0, anchors, 5 + classes, x.Sizes(2)}).MoveAxis(2, 4);
  Expr confidence = x.Slice(4, 4, 5).Apply("Sigmoid");
  if (overlap) {
    const double share = op.Real("iou_aware_factor", 0.5);
    confidence = confidence.Apply("Pow", {1 - share});
    confidence = confidence * overlap.Apply("Pow", {share});
  }
  const Expr doubtful = confidence < op.Real("conf_thresh", 0.01);
  const Expr scores = x.Slice(4, 5, kToTheEnd).Apply("Sigmoid") * confidence;
  op.Set(1, {Where(doubtful, 0, scores).Reshape({0, -1, classes})});

  const Expr image = op.In("ImgSize").Slice(1, -1, -kToTheEnd, -1).Cast(dtype).Unsqueeze({1, 2, 3});
  const double scale = op.Real("scale_x_y", 1);
  const Expr centre =
      (x.Slice(4, 0, 2).Apply("Sigmoid") * scale + (1 - scale) / 2 + cells) * image / map;
  const Expr priors = op.emitter().RealList(dtype, anchor_sizes).Reshape({anchors, 1, 1, 2});
  const Expr network = map * (2 * op.Count("downsample_ratio", 32));
  const Expr half = x.Slice(4, 2, 4).Apply("Exp") * priors * image / network;
  Expr low = centre - half, high = centre + half;
  if (op.Flag("clip_bbox", true)) {
    low = low.Apply("Max", {0});
    high = high.Apply("Min", {image - 1});
  }
  return Where(doubtful, 0, Concat({low, high}, 4)).Reshape({0, -1, 4});
}

// The corners of the boxes of one cell, from its centre.
std::vector<double> PriorCorners(const Call& op) {
  const std::vector<double> least = op.Get("min_sizes").reals, most = op.Get("max_sizes").reals;
  const std::vector<double> given = op.Get("aspect_ratios").reals;
  if (least.empty() || (!most.empty() && most.size() != least.size()) ||
      least.size() + given.size() > kMostPriorSizes) {
    throw InvalidArgument("it has {} least sizes, {} greatest sizes and {} ratios", least.size(),
                          most.size(), given.size());
  }
  std::vector<double> ratios = {1};
  for (const double ratio : given) {
    if (llvm::any_of(ratios, [&](double seen) { return std::abs(seen - ratio) < 1e-6; })) continue;
    ratios.push_back(ratio);
    if (op.Flag("flip", true)) ratios.push_back(1 / ratio);
  }
  std::vector<double> corners;
  const auto add = [&](double size, double ratio) {
    const double x = size * std::sqrt(ratio) / 2, y = size / std::sqrt(ratio) / 2;
    corners.insert(corners.end(), {-x, -y, x, y});
  };
  // The large square comes after this ratio.
  const size_t last = op.Flag("min_max_aspect_ratios_order") ? 0 : ratios.size() - 1;
  for (size_t i = 0; i < least.size(); ++i) {
    for (size_t j = 0; j < ratios.size(); ++j) {
      add(least[i], ratios[j]);
      if (j == last && !most.empty()) add(std::sqrt(least[i] * most[i]), 1);
    }
  }
  return corners;
}

Expr PriorBox(Call& op) {
  Emitter& e = op.emitter();
  const Expr map = op.In("Input");
  const DType dtype = map.dtype();
  const Expr image = WidthAndHeight(op.In("Image"), dtype);
  const std::vector<double> given = {op.Real("step_w", 0), op.Real("step_h", 0)};
  const Expr step =
      llvm::is_contained(given, 0) ? image / WidthAndHeight(map, dtype) : e.RealList(dtype, given);
  const Expr centres = ((Cells(map, dtype) + op.Real("offset", 0.5)) * step).Unsqueeze({2, 3});
  Expr boxes = ((centres + e.RealList(dtype, PriorCorners(op)).Reshape({-1, 2, 2})) / image)
                   .Reshape({0, 0, -1, 4});
  if (op.Flag("clip", true)) boxes = boxes.Apply("Clip", {0, 1});
  op.Set(1, {e.RealList(dtype, op.Get("variances").reals).Apply("Expand", {boxes.Sizes()})});
  return boxes;
}

Expr BoxCoder(Call& op) {
  Expr priors = op.In("PriorBox"), targets = op.In("TargetBox");
  Expr variances = op.Optional("PriorBoxVar");
  if (!variances && op.Has("variance")) {
    variances = op.emitter().RealList(priors.dtype(), op.Get("variance").reals);
  }
  const bool encodes = op.Text("code_type", "encode_center_size") == "encode_center_size";
  if (!encodes && op.Int("axis", 0) == 1) {
    priors = priors.Unsqueeze({1});
    if (op.Has("PriorBoxVar")) variances = variances.Unsqueeze({1});
  }
  // In pixels, a box includes its last row and column.
  const double edge = op.Flag("box_normalized", true) ? 0 : 1;
  const Expr corner = priors.Slice(-1, 0, 2);
  const Expr size = priors.Slice(-1, 2, 4) - corner + edge, centre = corner + size / 2;
  if (encodes) {
    targets = targets.Unsqueeze({1});
    const Expr low = targets.Slice(-1, 0, 2), high = targets.Slice(-1, 2, 4);
    const Expr code = Concat({((low + high) / 2 - centre) / size,
                              ((high - low + edge) / size).Apply("Abs").Apply("Log")},
                             -1);
    return variances ? code / variances : code;
  }
  if (variances) targets = targets * variances;
  const Expr middle = targets.Slice(-1, 0, 2) * size + centre;
  const Expr half = targets.Slice(-1, 2, 4).Apply("Exp") * size / 2;
  return Concat({middle - half, middle + half - edge}, -1);
}

}  // namespace

Translations Detection() {
  return {
      {"yolo_box", "yolo_box", "X ImgSize", YoloBox, "Boxes Scores"},
      {"prior_box", "prior_box", "Input Image", PriorBox, "Boxes Variances"},
      {"box_coder", "box_coder", "PriorBox PriorBoxVar TargetBox", BoxCoder, "OutputBox"},
  };
}

}  // namespace tenon::paddle
