// Non-maximum suppression of [batch, boxes, 4] boxes by [batch, classes, boxes] scores. The results
// are rows of class, score and box; each row's index among all the boxes; and each image's count.
#include <array>

#include "formats/paddle/operators/boxes.h"
#include "formats/paddle/operators/families.h"
#include "support/make_error.h"

namespace tenon::paddle {
namespace {

// The classes are on axis 1.
Expr ForegroundScores(const Call& op) {
  const Expr scores = op.In("Scores");
  const int64_t background = op.Int("background_label", 0);
  if (background < 0) return scores;
  const Expr is_background = scores.Size(1).Iota().Apply("Equal", {background});
  return Where(is_background.PadRank(scores.rank() - 1), kOut, scores);
}

// `x` with all but its `limit` largest along the last axis out.
Expr KeepLargest(const Expr& x, int64_t limit) {
  if (limit < 0 || ProvablyLessEqual(x.dim(-1), limit)) return x;
  const auto [values, places] = TopK(x, AtMost(x.Size(-1), limit), -1);
  const Expr none = x.emitter().Fill(x.Sizes(), x.emitter().Scalar(x.dtype(), kOut));
  return none.Apply("ScatterElements", {places, values}, {{"axis", -1}});
}

// Each member has an entry for every candidate.
struct Candidates {
  Expr images, labels, scores;
  // Among all the boxes.
  Expr indices;
};

Expr Detections(Call& op, const Candidates& candidates, const Expr& batch, const Expr& chosen) {
  const auto choose = [&](const Expr& x) { return x.Apply("Compress", {chosen}, {{"axis", 0}}); };
  const Expr rows = choose(candidates.indices), scores = choose(candidates.scores);
  op.Set(1, {rows.Cast(DType::kInt32).PadRank(2)});
  op.Set(2, {CountByRow(Ownership(batch, choose(candidates.images)))});
  return Concat({choose(candidates.labels).Cast(scores.dtype()).PadRank(2), scores.PadRank(2),
                 op.In("BBoxes").Reshape({-1, 4}).Gather(0, rows)},
                1);
}

// The survivors' three indices into `scores`, then their scores.
std::array<Expr, 4> Suppress(const Call& op, const Expr& boxes, const Expr& scores) {
  const Expr best = KeepLargest(scores, op.Int("nms_top_k", -1));
  const Expr survivors = Survivors(op, boxes, !op.Flag("normalized", true), best, best.Size(2),
                                   op.Real("score_threshold"));
  return {survivors.At(1, 0), survivors.At(1, 1), survivors.At(1, 2),
          scores.Apply("GatherND", {survivors})};
}

Candidates OfSharedBoxes(const Call& op) {
  const Expr boxes = op.In("BBoxes");
  const auto [images, labels, places, scores] = Suppress(op, boxes, ForegroundScores(op));
  return {images, labels, scores, images * boxes.Size(1) + places};
}

// For [regions, classes, 4] boxes and [regions, classes] scores. ONNX's batch stands for the class
// and its class for the image. The order is by image, class and region.
Candidates OfBoxesByClass(const Call& op, const Expr& counts) {
  const Expr boxes = op.In("BBoxes"), regions = boxes.Size(0), classes = boxes.Size(1);
  const Expr own = Ownership(counts.Size(0), ImagesOfRows(boxes, counts));
  const Expr all = Where(own, ForegroundScores(op).Transpose({1, 0}).Unsqueeze({1}), kOut);
  const auto [labels, images, places, scores] = Suppress(op, boxes.Transpose({1, 0, 2}), all);
  const Expr keys = (images * classes + labels) * regions + places;
  const Expr order = TopK(keys, keys.Size(0), 0, /*largest=*/false).second;
  return {images.Gather(0, order), labels.Gather(0, order), scores.Gather(0, order),
          (places * classes + labels).Gather(0, order)};
}

Expr MulticlassNms(Call& op) {
  const Expr scores = op.In("Scores"), counts = op.Optional("RoisNum");
  const bool shared = scores.rank() == 3;
  if (!shared && !counts) throw Unimplemented("without 'RoisNum', it needs LoD");
  const Candidates found = shared ? OfSharedBoxes(op) : OfBoxesByClass(op, counts);
  const Expr batch = (shared ? scores : counts).Size(0);
  const Expr by_image = Where(Ownership(batch, found.images), found.scores, kOut);
  const Expr kept = KeepLargest(by_image, op.Int("keep_top_k", -1));
  const Expr rows = Detections(op, found, batch, kept.Reduce("ReduceMax", {0}) > kOut);
  if (op.type() != "multiclass_nms") return rows;
  // The first version says that it found nothing by a single -1.
  Emitter& e = op.emitter();
  return e.If(
      rows.Size(0) > 0, [&] { return rows; },
      [&] { return e.Constant(Tensor::Full(rows.dtype(), {1, 1}, -1)); });
}

// Each score decays by its box's overlap with every better one, less so where that box is itself
// overlapped. Only as many boxes are compared as the fullest class has above the threshold.
Expr MatrixNms(Call& op) {
  const Expr all = ForegroundScores(op);
  const double threshold = op.Real("score_threshold");
  const Expr fullest =
      (all > threshold).Cast(DType::kInt64).Reduce("ReduceSum", {2}).Reduce("ReduceMax", {});
  const Expr count = AtMost(fullest.Apply("Max", {1}), op.Int("nms_top_k", -1)).PadRank(1);
  const auto [scores, places] = TopK(all, count, 2);
  const Expr firsts = all.Size(0).Iota().PadRank(3);
  const Expr indices = places + firsts * all.Size(2);
  const Expr boxes = op.In("BBoxes").Reshape({-1, 4}).Gather(0, indices);

  // Entry (i, j) is about box i and the better box j.
  const Expr order = count.Iota(), better = order < order.PadRank(2);
  const Expr each = boxes.Unsqueeze({3});
  const Expr overlap = Overlaps(each, boxes.Unsqueeze({2}), op.Flag("normalized", true) ? 0 : 1);
  const Expr worst =
      Where(better & (overlap > 0), overlap, 0).Reduce("ReduceMax", {3}).Unsqueeze({2});
  Expr decay;
  if (op.Flag("use_gaussian")) {
    const Expr excused = worst * worst;
    decay = ((excused - overlap * overlap) * op.Real("gaussian_sigma", 2)).Apply("Exp");
  } else {
    const Expr excused = 1 - worst;
    decay = (1 - overlap) / excused;
  }
  const Expr decayed = Where(better & (decay < 1), decay, 1).Reduce("ReduceMin", {3}) * scores;
  const Expr passes = decayed > op.Real("post_threshold", 0);
  const Expr running = Where(passes & (scores > threshold), decayed, kOut).Apply("Flatten");

  const auto [best, which] = TopK(running, AtMost(running.Size(1), op.Int("keep_top_k", -1)), 1);
  const Expr rows =
      indices.Apply("Flatten").Apply("GatherElements", {which}, {{"axis", 1}}).Reshape({-1});
  const Candidates found = {rows / all.Size(2), (which / count).Reshape({-1}), best.Reshape({-1}),
                            rows};
  return Detections(op, found, all.Size(0), found.scores > kOut);
}

// The boxes come best first. One whose corners are swapped overlaps nothing.
Expr Nms(Call& op) {
  const Expr boxes = op.In("Boxes"), count = boxes.Size(0), low = Low(boxes);
  const Expr scores = (count - count.Iota()).Cast(boxes.dtype()).Unsqueeze({0, 1});
  return Concat({low, High(boxes).Apply("Max", {low})}, 1)
      .Unsqueeze({0})
      .Apply("NonMaxSuppression", {scores, count, op.Real("iou_threshold|threshold", 1)})
      .At(1, 2);
}

}  // namespace

Translations Suppression() {
  return {
      {"multiclass_nms multiclass_nms2 multiclass_nms3", "multiclass_nms3", "BBoxes Scores RoisNum",
       MulticlassNms, "Out Index NmsRoisNum"},
      {"matrix_nms", "matrix_nms", "BBoxes Scores", MatrixNms, "Out Index RoisNum"},
      {"nms", "nms", "Boxes", Nms, "KeepBoxesIdxs"},
  };
}

}  // namespace tenon::paddle
