#include "formats/paddle/operators/boxes.h"

#include "support/make_error.h"

namespace tenon::paddle {
namespace {

// NonMaxSuppression by Paddle's own overlap. Step i lets the i-th best box of each class suppress.
Expr SuppressInTurn(const Expr& boxes, double edge, const Expr& scores, const Expr& most,
                    double threshold, double least_score) {
  Emitter& e = boxes.emitter();
  const Expr count =
      (scores > least_score).Cast(DType::kInt64).Reduce("ReduceSum", {2}).Reduce("ReduceMax", {});
  const auto [best, places] = TopK(scores, count.PadRank(1), 2);
  const Expr sorted = boxes.Apply("GatherND", {places.PadRank(4)}, {{"batch_dims", 1}});
  const Expr order = count.Iota(), running = best > least_score;

  std::vector<std::unique_ptr<Graph>> bodies;
  Graph& body = *bodies.emplace_back(e.NewBody("body"));
  e.Within(body, [&] {
    const auto input = [&](const char* name, DType dtype, int64_t rank) {
      return e.Use(e.builder().AddInput(name, Type::OfTensor(dtype, Dims(rank))));
    };
    const Expr step = input("iteration", DType::kInt64, 0), again = input("again", DType::kBool, 0);
    const Expr alive = input("alive", DType::kBool, 3), i = step.PadRank(1);
    const Expr apart =
        Overlaps(sorted.Gather(2, i), sorted, edge).Apply("LessOrEqual", {threshold});
    const Expr idle = alive.Gather(2, i).Apply("Not");
    SetOutputs(body, {again, alive & (apart | idle | (i >= order))});
  });
  const Expr left =
      e.Emit("Loop", {count, e.Scalar(DType::kBool, 1), running}, {}, 1, std::move(bodies))[0];
  const Expr kept = left & (most >= left.Cast(DType::kInt64).Apply("CumSum", {2}));
  const Expr found = kept.Apply("NonZero").Transpose({1, 0});
  return Concat({found.Slice(1, 0, 2), places.Apply("GatherND", {found}).PadRank(2)}, 1);
}

}  // namespace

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

Expr Overlaps(const Expr& a, const Expr& b, double edge) {
  const auto area = [&](const Expr& low, const Expr& high) {
    const Expr sides = high - low;
    return Where(sides < 0, 0, sides + edge).Reduce("ReduceProd", {-1});
  };
  const Expr low_a = Low(a), high_a = High(a), low_b = Low(b), high_b = High(b);
  const Expr gap = Apply("Max", {low_a - high_b, low_b - high_a}).Reduce("ReduceMax", {-1}) > 0;
  const Expr low = Apply("Max", {low_a, low_b});
  const Expr common = (Apply("Min", {high_a, high_b}) - low + edge).Reduce("ReduceProd", {-1});
  const Expr both = Apply("Add", {area(low_a, high_a), area(low_b, high_b)});
  return Where(gap, 0, common / (both - common));
}

// ONNX's operator decides as Paddle does unless a box of a class is swapped, or two are thin:
// without area, or with a side of at most 1 / threshold pixels, which alone lets a gap under a
// pixel count.
Expr Survivors(const Call& op, const Expr& boxes, bool in_pixels, const Expr& scores,
               const Expr& most, double least_score) {
  if (op.Real("nms_eta|eta", 1) < 1) throw Unimplemented("its threshold adapts, as eta is below 1");
  Emitter& e = op.emitter();
  const double threshold = op.Real("nms_threshold|nms_thresh", 0.3), edge = in_pixels ? 1 : 0;
  const Expr low = Low(boxes), side = (High(boxes) - low).Reduce("ReduceMin", {2}).Unsqueeze({1});
  const Expr thin = (in_pixels ? (side + 1) * threshold : side).Apply("LessOrEqual", {edge});
  const Expr weight = thin.Cast(boxes.dtype()), odd = Where(side < 0, 2, weight);
  const Expr worst =
      Where(scores > least_score, odd, 0).Reduce("ReduceSum", {2}).Reduce("ReduceMax", {});
  return e.If(
      worst > 1, [&] { return SuppressInTurn(boxes, edge, scores, most, threshold, least_score); },
      [&] {
        return (in_pixels ? boxes + e.RealList(boxes.dtype(), {0, 0, 1, 1}) : boxes)
            .Apply("NonMaxSuppression", {scores, most, threshold, least_score});
      });
}

}  // namespace tenon::paddle
