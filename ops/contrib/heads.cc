#include "ops/contrib/heads.h"

#include <cmath>
#include <utility>

namespace tenon::contrib {

Heads Heads::InColumns(const Expr& x, int64_t first, int64_t count, int64_t depth) {
  return {x, {"bsd", {first, depth, count, depth}}};
}

Expr Heads::Separated() const {
  if (layout.axes == kHeadAxes) return tensor;
  const auto& [first, depth, count, step] = layout.columns;
  const int64_t width = count * depth;
  const Expr columns = tensor.dim(2) == width ? tensor : tensor.Slice(2, first, first + width);
  return columns.Reshape({0, 0, count, depth}).Transpose({0, 2, 1, 3});
}

void Scores::Step(std::string op, const Exprs& operands) {
  steps_.push_back(std::move(op));
  operands_.insert(operands_.end(), operands.begin(), operands.end());
}

Expr Scores::Attend(const Heads& q, const Heads& k, const Heads& v, double scale) const {
  Attributes attributes = {{"scale", scale}, {"y_axes", "bsd"}};
  if (!steps_.empty()) attributes.Set("steps", steps_);
  attributes = WithLayout(std::move(attributes), kQueries, q.layout);
  attributes = WithLayout(std::move(attributes), kKeys, k.layout);
  attributes = WithLayout(std::move(attributes), kValues, v.layout);
  Exprs inputs = {q.tensor, k.tensor, v.tensor};
  inputs.insert(inputs.end(), operands_.begin(), operands_.end());
  return Apply(kMultiHeadAttention, inputs, std::move(attributes));
}

double ScaleOf(const Node& node, int64_t depth) {
  const double given = node.Float("scale");
  return given != 0 ? given : 1 / std::sqrt(static_cast<double>(depth));
}

Expr Rotate(const Expr& x, const Expr& cos, const Expr& sin, bool interleaved) {
  const int64_t depth = x.FixedSize(3), turned = 2 * cos.FixedSize(-1);
  const Expr y = Apply("tenon.Rotary", {turned < depth ? x.Slice(3, 0, turned) : x, cos, sin},
                       {{"interleaved", interleaved}});
  return turned < depth ? Concat({y, x.Slice(3, turned, depth)}, 3) : y;
}

Expr RotateByTables(const Expr& x, std::string_view axes, const Expr& positions, const Expr& cos,
                    const Expr& sin, bool interleaved) {
  const Expr rows = positions.Unsqueeze({static_cast<int64_t>(axes.find('h'))});
  const Expr cos_rows = cos.Gather(0, rows), sin_rows = sin.Gather(0, rows);
  return Rotate(x, cos_rows, sin_rows, interleaved);
}

}  // namespace tenon::contrib
