#include "formats/paddle/operators/boxes.h"

#include "support/make_error.h"

namespace tenon::paddle {

Expr AtMost(const Expr& count, int64_t limit) {
  return limit < 0 ? count : count.Apply("Min", {limit});
}

// It is the number of images whose rows all come before.
Expr ImagesOfRows(const Expr& boxes, const Expr& counts) {
  const Expr ends = counts.Cast(DType::kInt64).Apply("CumSum", {0});
  const Expr passed = boxes.Size(0).Iota().PadRank(2).Apply("GreaterOrEqual", {ends});
  return passed.Cast(DType::kInt64).Reduce("ReduceSum", {1});
}

Expr Ownership(const Expr& batch, const Expr& images) {
  return batch.Iota().PadRank(2).Apply("Equal", {images});
}

Expr CountByRow(const Expr& mask) { return mask.Cast(DType::kInt32).Reduce("ReduceSum", {1}); }

Expr Survivors(const Call& op, Expr boxes, bool in_pixels, const Expr& scores, const Expr& most,
               double least_score) {
  if (op.Real("nms_eta|eta", 1) < 1) throw Unimplemented("its threshold adapts, as eta is below 1");
  if (in_pixels) boxes = boxes + op.emitter().RealList(boxes.dtype(), {0, 0, 1, 1});
  return boxes.Apply("NonMaxSuppression",
                     {scores, most, op.Real("nms_threshold|nms_thresh", 0.3), least_score});
}

}  // namespace tenon::paddle
