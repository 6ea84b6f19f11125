#include "formats/caffe/boxes.h"

#include <algorithm>

#include "support/make_error.h"

namespace tenon::caffe {

Term CellGrid(const Term& map) {
  Emitter& emitter = map.emitter();
  const Term x = emitter.Positions(map.dim(3)).Reshape({1, -1, 1, 1});
  const Term y = emitter.Positions(map.dim(2)).Reshape({-1, 1, 1, 1});
  const Term across = x * emitter.Floats({1, 0, 1, 0});
  return across + y * emitter.Floats({0, 1, 0, 1});
}

Terms BestScores(const Term& scores, int64_t limit) {
  Emitter& emitter = scores.emitter();
  const Dim count = scores.dim(1);
  const Dim taken = limit < 0 ? count : Min(count, limit);
  const Term k = taken.IsNumber() || limit < 0
                     ? emitter.Size(taken)
                     : Op("Min", {emitter.Size(count), emitter.Size(limit)});
  return emitter.Emit("TopK", {scores, k}, {{"axis", 1}}, 2);
}

Candidates Best(const Candidates& all, int64_t limit) {
  const Terms best = BestScores(all.scores, limit);
  return {best[0], Op("GatherND", {all.rows, best[1].Unsqueeze(2)}, {{"batch_dims", 1}})};
}

Term Survivors(const Candidates& candidates, const Suppression& rule) {
  if (!(rule.max_overlap >= 0)) throw InvalidArgument("an overlap cannot be {}", rule.max_overlap);
  Emitter& emitter = candidates.rows.emitter();
  // A box that is inside out overlaps nothing in Caffe, where ONNX would turn it around.
  const Term low = Low(candidates.rows);
  const Term boxes = Concat({low, Op("Max", {High(candidates.rows) + rule.extent, low})}, 2);
  const Term selected =
      Op("NonMaxSuppression",
         {boxes, candidates.scores.Unsqueeze(1), emitter.Integers({rule.limit}),
          emitter.Floats({std::min(rule.max_overlap, 1.0)}), emitter.Floats({rule.score_floor})});
  return Op("Gather", {selected, emitter.Integers({0, 2})}, {{"axis", 1}});
}

}  // namespace tenon::caffe
