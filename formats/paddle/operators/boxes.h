// What the operators of detection share.
#pragma once

#include "formats/paddle/call.h"

namespace tenon::paddle {

// The score of a box that is out of the running.
inline constexpr double kOut = -1e30;

// (x1, y1) and (x2, y2).
inline Expr Low(const Expr& boxes) { return boxes.Slice(-1, 0, 2); }
inline Expr High(const Expr& boxes) { return boxes.Slice(-1, 2, 4); }

// A negative limit is none.
Expr AtMost(const Expr& count, int64_t limit);

// The image of each row of `boxes`, given how many rows each image has.
Expr ImagesOfRows(const Expr& boxes, const Expr& counts);

// [batch, rows]: whether that row is of that image.
Expr Ownership(const Expr& batch, const Expr& images);

// How many of each row of a boolean matrix are true, as int32.
Expr CountByRow(const Expr& mask);

// The intersection over union of boxes that broadcast, whose sides are `edge` longer than their
// corners say. As in Paddle, it is 0 across any gap, may be negative for swapped corners, and is
// NaN for boxes without area that touch.
Expr Overlaps(const Expr& a, const Expr& b, double edge);

// Rows of batch, class and box, ordered by the first two and then by falling score. In pixels, a
// box includes its last row and column.
Expr Survivors(const Call& op, const Expr& boxes, bool in_pixels, const Expr& scores,
               const Expr& most, double least_score);

}  // namespace tenon::paddle
