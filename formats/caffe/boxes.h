// What SSD's and Apollo's detection layers share. A box is (x1, y1, x2, y2) along the last axis.
#pragma once

#include <cstdint>
#include <limits>

#include "formats/caffe/layer.h"

namespace tenon::caffe {

// The score of a box that is out of the running.
inline constexpr double kRejected = -std::numeric_limits<double>::infinity();

// (x1, y1) and (x2, y2).
inline Expr Low(const Expr& boxes) { return boxes.Slice(-1, 0, 2); }
inline Expr High(const Expr& boxes) { return boxes.Slice(-1, 2, 4); }

// [H, W, 1, 4]: the box (x, y, x, y) at each cell of a feature map.
Expr CellGrid(Layer& layer, const Expr& map);

// Lists of scored rows, each of which starts with a box.
struct Candidates {
  Expr scores;  // [lists, count].
  Expr rows;    // [lists, count, 4 or more].
};

// The best `limit` of each list, or all if that is negative, by falling score. Ties keep their
// order.
Candidates Best(const Candidates& all, int64_t limit);
// Their scores and their places.
Exprs BestScores(const Expr& scores, int64_t limit);

struct Suppression {
  double max_overlap;
  // Only higher scores count.
  double score_floor = std::numeric_limits<float>::lowest();
  // Of each list.
  int64_t limit;
  // What a box's width is more than x2 - x1.
  double extent = 0;
};

// [survivors, 2]: the list and place of each box that overlaps no better survivor of its list. They
// are ordered by list, then by falling score.
Expr Survivors(const Candidates& candidates, const Suppression& rule);

}  // namespace tenon::caffe
