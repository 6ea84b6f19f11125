#include "formats/caffe/boxes.h"

#include <algorithm>

#include "support/make_error.h"

namespace tenon::caffe {

Expr CellGrid(Layer& layer, const Expr& map) {
  const Expr x = layer.Positions(map.dim(3)).ReshapeTo({1, -1, 1, 1});
  const Expr y = layer.Positions(map.dim(2)).ReshapeTo({-1, 1, 1, 1});
  const Expr across = x * layer.Floats({1, 0, 1, 0});
  return across + y * layer.Floats({0, 1, 0, 1});
}

Exprs BestScores(const Expr& scores, int64_t limit) {
  Emitter& emitter = scores.emitter();
  const Dim count = scores.dim(1);
  const Dim taken = limit < 0 ? count : Min(count, limit);
  const Expr k = taken.IsNumber() || limit < 0
                     ? emitter.Sizes({taken})
                     : Apply("Min", {emitter.Sizes({count}), emitter.Sizes({limit})});
  return emitter.Emit("TopK", {scores, k}, {{"axis", 1}}, 2);
}

Candidates Best(const Candidates& all, int64_t limit) {
  const Exprs best = BestScores(all.scores, limit);
  return {best[0], Apply("GatherND", {all.rows, best[1].Unsqueeze({2})}, {{"batch_dims", 1}})};
}

Expr Survivors(const Candidates& candidates, const Suppression& rule) {
  if (!(rule.max_overlap >= 0)) throw InvalidArgument("an overlap cannot be {}", rule.max_overlap);
  Emitter& emitter = candidates.rows.emitter();
  // A box that is inside out overlaps nothing in Caffe, where ONNX would turn it around.
  const Expr low = Low(candidates.rows);
  const Expr boxes = Concat({low, Apply("Max", {High(candidates.rows) + rule.extent, low})}, 2);
  const Expr selected = Apply(
      "NonMaxSuppression", {boxes, candidates.scores.Unsqueeze({1}), emitter.IntList({rule.limit}),
                            emitter.RealList(DType::kFloat32, {std::min(rule.max_overlap, 1.0)}),
                            emitter.RealList(DType::kFloat32, {rule.score_floor})});
  return Apply("Gather", {selected, emitter.IntList({0, 2})}, {{"axis", 1}});
}

}  // namespace tenon::caffe
