// What the operators of detection share.
#pragma once

#include "formats/paddle/call.h"

namespace tenon::paddle {

// The score of a box that is out of the running.
inline constexpr double kOut = -1e30;

// A negative limit is none.
Expr AtMost(const Expr& count, int64_t limit);

// The image of each row of `boxes`, given how many rows each image has.
Expr ImagesOfRows(const Expr& boxes, const Expr& counts);

// [batch, rows]: whether that row is of that image.
Expr Ownership(const Expr& batch, const Expr& images);

// How many of each row of a boolean matrix are true, as int32.
Expr CountByRow(const Expr& mask);

// Rows of batch, class and box, ordered by the first two and then by falling score. In pixels, a
// box includes its last row and column.
Expr Survivors(const Call& op, Expr boxes, bool in_pixels, const Expr& scores, const Expr& most,
               double least_score);

}  // namespace tenon::paddle
