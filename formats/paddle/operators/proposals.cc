// The region proposals of two-stage detectors, such as Faster R-CNN.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "formats/paddle/operators/boxes.h"
#include "formats/paddle/operators/families.h"
#include "support/make_error.h"

namespace tenon::paddle {
namespace {

constexpr int64_t kMostLevels = 32;

// Decodes the best anchors of each image, clips them, drops the small ones and suppresses the rest.
Expr GenerateProposals(Call& op) {
  if (op.Real("nms_thresh") <= 0) throw Unimplemented("its 'nms_thresh' would have to be positive");
  Emitter& e = op.emitter();
  const bool in_pixels = op.Flag("pixel_offset", true);
  const double edge = in_pixels ? 1 : 0;
  const auto limit = [&](const char* key) { return op.Int(key) > 0 ? op.Int(key) : -1; };
  const Expr all = op.In("Scores").MoveAxis(1, 3).Apply("Flatten"), batch = all.Size(0);
  const auto [best, places] =
      TopK(all, AtMost(all.Size(1), limit("pre_nms_topN|pre_nms_top_n")), 1);
  const Expr anchors = op.In("Anchors").Reshape({-1, 4}).Gather(0, places);
  const Expr variances = op.In("Variances").Reshape({-1, 4}).Gather(0, places);
  const Expr deltas = op.In("BboxDeltas")
                          .MoveAxis(1, 3)
                          .Reshape({0, -1, 4})
                          .Apply("GatherND", {places.PadRank(3)}, {{"batch_dims", 1}}) *
                      variances;

  const Expr corner = anchors.Slice(2, 0, 2), size = anchors.Slice(2, 2, 4) - corner + edge;
  const Expr centre = corner + (deltas.Slice(2, 0, 2) + 0.5) * size;
  const Expr half =
      deltas.Slice(2, 2, 4).Apply("Min", {std::log(1000 / 16.0)}).Apply("Exp") * size / 2;
  const Expr last = op.In("ImShape").Gather(1, e.IntList({1, 0})).Unsqueeze({1}) - edge;
  const Expr low = (centre - half).Apply("Min", {last}).Apply("Max", {0});
  const Expr high = (centre + half - edge).Apply("Min", {last}).Apply("Max", {0});
  const Expr small =
      (high - low + edge).Reduce("ReduceMin", {2}) < std::max(op.Real("min_size"), 1.0);
  const Expr valid = Where(small, kOut, best);

  // An image that is left with nothing gets one box of zeros.
  const Expr fallback =
      Where(valid.Reduce("ReduceMax", {1}, true) > kOut, kOut, e.Scalar(all.dtype(), 0));
  const Expr scores = Concat({valid, fallback}, 1).Unsqueeze({1});
  const Expr boxes = Concat({low, high}, 2).Apply("Pad", {e.IntList({0, 0, 0, 0, 1, 0})});
  const Expr most = AtMost(scores.Size(2), limit("post_nms_topN|post_nms_top_n"));
  const Expr survivors = Survivors(op, boxes, in_pixels, scores, most, kOut);
  op.Set(1, {scores.Apply("GatherND", {survivors}).PadRank(2)});
  op.Set(2, {CountByRow(Ownership(batch, survivors.At(1, 0)))});
  return boxes.Unsqueeze({1}).Apply("GatherND", {survivors});
}

// Sorts boxes onto the levels of a feature pyramid: one level up for each doubling of their side.
Expr DistributeProposals(Call& op) {
  const Expr boxes = op.In("FpnRois"), counts = op.Optional("RoisNum");
  if (!counts) throw Unimplemented("without 'RoisNum', it needs LoD");
  const int64_t lowest = op.Counts("min_level", 1, 0)[0], highest = op.Counts("max_level", 1, 0)[0];
  if (highest < lowest || highest - lowest > kMostLevels) {
    throw InvalidArgument("its levels cannot be {} to {}", lowest, highest);
  }
  const Expr sides = boxes.Slice(1, 2, 4) - boxes.Slice(1, 0, 2);
  const Expr area =
      Where(sides < 0, 0, sides + op.Flag("pixel_offset", true)).Reduce("ReduceProd", {1});
  const Expr doublings =
      (area.Apply("Sqrt") / op.Real("refer_scale") + 1e-6).Apply("Log") / std::numbers::ln2;
  const Expr levels =
      (doublings + op.Real("refer_level")).Apply("Floor").Apply("Clip", {lowest, highest});
  const Expr own = Ownership(counts.Size(0), ImagesOfRows(boxes, counts));
  const Expr rows = boxes.Size(0).Iota();
  Exprs parts, orders, part_counts;
  for (int64_t level = lowest; level <= highest; ++level) {
    const Expr here = levels.Apply("Equal", {level});
    orders.push_back(rows.Apply("Compress", {here}, {{"axis", 0}}));
    parts.push_back(boxes.Gather(0, orders.back()));
    part_counts.push_back(CountByRow(own & here));
  }
  op.Set(1, part_counts);
  op.Set(2,
         {rows.Apply("ScatterElements", {Concat(orders, 0), rows}).Cast(DType::kInt32).PadRank(2)});
  return op.SetList(parts);
}

}  // namespace

Translations Proposals() {
  return {
      {"generate_proposals_v2", "generate_proposals", "Scores BboxDeltas ImShape Anchors Variances",
       GenerateProposals, "RpnRois RpnRoiProbs RpnRoisNum"},
      {"distribute_fpn_proposals", "distribute_fpn_proposals", "FpnRois RoisNum",
       DistributeProposals, "MultiFpnRois MultiLevelRoIsNum RestoreIndex"},
  };
}

}  // namespace tenon::paddle
