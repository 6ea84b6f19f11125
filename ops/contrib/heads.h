// What the decompositions of ONNX Runtime's attention operators share.
#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "ops/expr.h"
#include "ops/transformer/attention.h"

namespace tenon::contrib {

inline constexpr double kHidden = -std::numeric_limits<double>::infinity();

// Queries, keys or values, and where their heads lie.
struct Heads {
  // `count` heads of `depth` columns each, side by side from column `first` of
  // [batch, sequence, columns].
  static Heads InColumns(const Expr& x, int64_t first, int64_t count, int64_t depth);
  // Of [batch, heads, sequence, depth].
  static Heads Whole(const Expr& x) { return {x, {std::string(kHeadAxes)}}; }

  // As [batch, heads, sequence, depth].
  Expr Separated() const;
  // Joined to the end of `past`, which has those axes.
  Heads After(const Expr& past) const { return Whole(Concat({past, Separated()}, 2)); }
  // The size of the sequence, as a list of one.
  Expr Length() const { return tensor.Size(-2); }
  int64_t Depth() const {
    return layout.columns.depth > 0 ? layout.columns.depth : tensor.FixedSize(-1);
  }

  Expr tensor;
  HeadLayout layout;
};

// Collects what is done to the scores, and then emits a tenon.MultiHeadAttention.
class Scores {
 public:
  // See ScoreStep.
  void Step(std::string op, const Exprs& operands = {});
  // The result is [batch, sequence, heads * depth].
  Expr Attend(const Heads& q, const Heads& k, const Heads& v, double scale) const;

 private:
  std::vector<std::string> steps_;
  Exprs operands_;
};

// The attribute `scale`. If it is 0 or not given, the inverse root of `depth`.
double ScaleOf(const Node& node, int64_t depth);

// Turns the first 2 * pairs elements of each head of `x`, which has the axes "bhsd" or "bshd". The
// last axis of `cos` and `sin` has those pairs, and their others broadcast against those of `x`.
Expr Rotate(const Expr& x, const Expr& cos, const Expr& sin, bool interleaved);

// The same, by the rows that `positions` picks from the tables `cos` and `sin`. The positions are
// [batch or 1, sequence].
Expr RotateByTables(const Expr& x, std::string_view axes, const Expr& positions, const Expr& cos,
                    const Expr& sin, bool interleaved);

}  // namespace tenon::contrib
