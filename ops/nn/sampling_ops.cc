// Operators that read an image at computed places, and the choice among detected boxes.

#include <cstdint>
#include <optional>

#include "ops/nn/definitions.h"
#include "ops/nn/resize.h"
#include "support/make_error.h"

namespace tenon::nn {
namespace {

using Kind = Attribute::Kind;

void GridSampleRule(TypeContext& context) {
  Choice(context.node(), "mode", {"nearest", "linear", "cubic"});
  Choice(context.node(), "padding_mode", {"zeros", "border", "reflection"});
  FloatDType(context, {1});
  const DType dtype = context.In(0).dtype;
  const int64_t rank = KnownRank(context, {0, 1}, 3);
  if (rank < 0) return context.SetTensor(0, dtype, std::nullopt);
  const Dims x = MatchShape(context, 0, "the input", Dims(rank));
  Dims grid(rank);
  grid.front() = x[0];
  grid.back() = rank - 2;
  grid = MatchShape(context, 1, "the grid", grid);
  context.SetTensor(0, dtype, ImageShape(grid[0], x[1], Dims(grid.begin() + 1, grid.end() - 1)));
}

void AffineGridRule(TypeContext& context) {
  const DType dtype = FloatDType(context, {0});
  CheckDType(context, 1, "the size", {DType::kInt64});
  const Dim rows = MatchShape(context, 0, "theta", Dims(3))[1];
  const Dim rank = MatchShape(context, 1, "the size", {rows + 2})[0];
  if (!rank.IsNumber()) return context.SetTensor(0, dtype, std::nullopt);
  if (rank != 4 && rank != 5) {
    throw InvalidArgument("the size must have 4 or 5 values, not {}", rank.number());
  }
  Dims shape = context.Elements(1).value_or(Dims(rank.number()));
  CheckSizes(shape, "the size");
  shape.erase(shape.begin() + 1);
  shape[0] = MatchShape(context, 0, "theta", {shape[0], rank - 2, rank - 1})[0];
  shape.push_back(rank - 2);
  context.SetTensor(0, dtype, shape);
}

void RoiAlignRule(TypeContext& context) {
  const Node& node = context.node();
  Choice(node, "mode", {"avg", "max"});
  Choice(node, "coordinate_transformation_mode", {"half_pixel", "output_half_pixel"});
  BoundedInt(node, "sampling_ratio", 0);
  CheckDType(context, 2, "the batch indices", {DType::kInt64});
  const Dims x = MatchShape(context, 0, "the input", Dims(4));
  Dim count = MatchShape(context, 1, "the regions", {Dim(), 4})[0];
  count = MatchShape(context, 2, "the batch indices", {count})[0];
  context.SetTensor(
      0, FloatDType(context, {0, 1}),
      Dims{count, x[1], BoundedInt(node, "output_height", 1), BoundedInt(node, "output_width", 1)});
}

void MaxRoiPoolRule(TypeContext& context) {
  const Dims pooled = ToDims(context.node().Attr("pooled_shape").AsInts());
  if (pooled.size() != 2 || pooled[0].number() < 1 || pooled[1].number() < 1) {
    throw InvalidArgument("'pooled_shape' must be two positive sizes, not {}", ToString(pooled));
  }
  const Dims x = MatchShape(context, 0, "the input", Dims(4));
  const Dim count = MatchShape(context, 1, "the regions", {Dim(), 5})[0];
  context.SetTensor(0, FloatDType(context, {0, 1}), ImageShape(count, x[1], pooled));
}

void NonMaxSuppressionRule(TypeContext& context) {
  BoundedInt(context.node(), "center_point_box", 0, 1);
  FloatDType(context, {0, 1, 3, 4});
  const Dims boxes = MatchShape(context, 0, "the boxes", {Dim(), Dim(), 4});
  MatchShape(context, 1, "the scores", {boxes[0], Dim(), boxes[1]});
  CheckDType(context, 2, "max_output_boxes_per_class", {DType::kInt64});
  CheckScalar(context, 2, "max_output_boxes_per_class");
  CheckScalar(context, 3, "iou_threshold");
  CheckScalar(context, 4, "score_threshold");
  context.SetTensor(0, DType::kInt64, Dims{Dim(), 3});
}

}  // namespace

void AddSamplingOps(OpRegistry& ops) {
  ops.Add("Resize")
      .Since(10)
      .Inputs(1, 4)
      .Attr("antialias", 0)
      .OptionalAttr("axes", Kind::kInts)
      .Attr("coordinate_transformation_mode", "half_pixel")
      .Attr("cubic_coeff_a", -0.75)
      .Attr("exclude_outside", 0)
      .Attr("extrapolation_value", 0.0)
      .Attr("keep_aspect_ratio_policy", "stretch")
      .Attr("mode", "nearest")
      .Attr("nearest_mode", "round_prefer_floor")
      .Types(ResizeRule)
      .Disputes(ResizeDispute);
  ops.Add("GridSample")
      .Since(16)
      .Inputs(2)
      .Attr("align_corners", 0)
      .Attr("mode", "linear")
      .Attr("padding_mode", "zeros")
      .Types(GridSampleRule);
  ops.Add("AffineGrid").Since(20).Inputs(2).Attr("align_corners", 0).Types(AffineGridRule);
  ops.Add("RoiAlign")
      .Since(10)
      .Inputs(3)
      .Attr("coordinate_transformation_mode", "half_pixel")
      .Attr("mode", "avg")
      .Attr("output_height", 1)
      .Attr("output_width", 1)
      .Attr("sampling_ratio", 0)
      .Attr("spatial_scale", 1.0)
      .Types(RoiAlignRule);
  ops.Add("MaxRoiPool")
      .Since(1)
      .Inputs(2)
      .RequiredAttr("pooled_shape", Kind::kInts)
      .Attr("spatial_scale", 1.0)
      .Types(MaxRoiPoolRule);
  ops.Add("NonMaxSuppression")
      .Since(10)
      .Inputs(2, 5)
      .Attr("center_point_box", 0)
      .Types(NonMaxSuppressionRule);
}

}  // namespace tenon::nn
