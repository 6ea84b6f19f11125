// Convolutions, and Col2Im, which is the scattering half of a transposed one.

#include <cstddef>
#include <cstdint>
#include <optional>

#include "ops/nn/definitions.h"
#include "ops/nn/window.h"

namespace tenon {
namespace nn {
namespace {

using Kind = Attribute::Kind;

// The rank that the input, the weights and the result share; -1 if unknown.
int64_t ConvRank(const TypeContext& context, size_t weights) {
  const int64_t rank = KnownRank(context, {0, weights}, 3);
  const auto spatial = static_cast<int64_t>(context.node().IntsOr("kernel_shape", {}).size());
  return rank < 0 && spatial > 0 ? spatial + 2 : rank;
}

// The result's shape, for the input at operand 0.
std::optional<Dims> ConvShape(const TypeContext& context, size_t weights, size_t bias) {
  const int64_t group = BoundedInt(context.node(), "group", 1);
  const int64_t rank = ConvRank(context, weights);
  if (rank < 0) return std::nullopt;
  const Dims x = MatchShape(context, 0, "the input", Dims(rank));
  const Dims w = MatchShape(context, weights, "the weights", Dims(rank));
  MergeDims(Divided(x[1], "the input's channel count", group), w[1],
            "the input's and the weights' channels per group");
  const Dim channels = MatchShape(context, bias, "the bias", {w[0]})[0];
  Divided(channels, "the result's channel count", group);
  return ImageShape(x[0], channels, ConvWindow(context.node(), x, w).output);
}

void ConvTransposeRule(TypeContext& context) {
  const DType dtype = FloatDType(context, {0, 1, 2});
  const int64_t group = BoundedInt(context.node(), "group", 1);
  const int64_t rank = ConvRank(context, 1);
  if (rank < 0) return context.SetTensor(0, dtype, std::nullopt);
  const Dims x = MatchShape(context, 0, "the input", Dims(rank));
  const Dims w = MatchShape(context, 1, "the weights", Dims(rank));
  Divided(MergeDims(x[1], w[0], "the input's and the weights' channels"),
          "the input's channel count", group);
  const Dim channels = MatchShape(context, 2, "the bias", {w[1] * group})[0];
  context.SetTensor(0, dtype,
                    ImageShape(x[0], channels, ConvTransposeWindow(context.node(), x, w).output));
}

// Checks a scale or a zero point of the weights: one number, or one per channel of the result.
void CheckPerChannel(const TypeContext& context, size_t input, const char* what,
                     const std::optional<Dims>& result) {
  if (!result || !context.Has(input) || !context.In(input).HasRank()) return;
  CheckBroadcastsTo(*context.In(input).shape, what, {(*result)[1]});
}

void CheckQuantized(const TypeContext& context, size_t input, size_t zero_point, const char* what) {
  CheckDType(context, input, what, {DType::kInt8, DType::kUInt8});
  CommonDType(context, {input, zero_point});
}

void ConvIntegerRule(TypeContext& context) {
  const std::optional<Dims> shape = ConvShape(context, 1, context.input_count());
  CheckQuantized(context, 0, 2, "the input");
  CheckQuantized(context, 1, 3, "the weights");
  CheckScalar(context, 2, "x_zero_point");
  CheckPerChannel(context, 3, "w_zero_point", shape);
  context.SetTensor(0, DType::kInt32, shape);
}

void QLinearConvRule(TypeContext& context) {
  const std::optional<Dims> shape = ConvShape(context, 3, 8);
  CheckQuantized(context, 0, 2, "the input");
  CheckQuantized(context, 3, 5, "the weights");
  CheckDType(context, 7, "y_zero_point", {DType::kInt8, DType::kUInt8});
  CheckDType(context, 8, "the bias", {DType::kInt32});
  FloatDType(context, {1, 4, 6});
  CheckScalar(context, 1, "x_scale");
  CheckScalar(context, 2, "x_zero_point");
  CheckPerChannel(context, 4, "w_scale", shape);
  CheckPerChannel(context, 5, "w_zero_point", shape);
  CheckScalar(context, 6, "y_scale");
  CheckScalar(context, 7, "y_zero_point");
  context.SetTensor(0, context.In(7).dtype, shape);
}

void DeformConvRule(TypeContext& context) {
  const std::optional<Dims> shape = ConvShape(context, 1, 3);
  context.SetTensor(0, FloatDType(context, {0, 1, 2, 3, 4}), shape);
  const int64_t offset_groups = BoundedInt(context.node(), "offset_group", 1);
  Divided(context.In(0).dim(1), "the input's channel count", offset_groups);
  if (!shape) return;
  const Dims w = MatchShape(context, 1, "the weights", Dims(shape->size()));
  const Dims kernel(w.begin() + 2, w.end());
  Dims per_tap = *shape;
  per_tap[1] = Product(kernel) * offset_groups;
  MatchShape(context, 4, "the mask", per_tap);
  per_tap[1] = per_tap[1] * static_cast<int64_t>(kernel.size());
  MatchShape(context, 2, "the offsets", per_tap);
}

void Col2ImRule(TypeContext& context) {
  const DType dtype = context.In(0).dtype;
  const Dims columns = MatchShape(context, 0, "the input", Dims(3));
  CheckDType(context, 1, "image_shape", {DType::kInt64});
  CheckDType(context, 2, "block_shape", {DType::kInt64});
  MatchShape(context, 2, "block_shape", MatchShape(context, 1, "image_shape", Dims(1)));
  const std::optional<Dims> image = context.Elements(1);
  if (!image) return context.SetTensor(0, dtype, std::nullopt);
  CheckSizes(*image, "image_shape");
  const Dims block = context.Elements(2).value_or(Dims(image->size()));
  const Window window =
      ConvWindow(context.node(), ImageShape({}, {}, *image), ImageShape({}, {}, block));
  MergeDims(columns[2], Product(window.output), "the input's and the image's counts of blocks");
  const Dim channels = Divided(columns[1], "the input's second size", Product(block));
  context.SetTensor(0, dtype, ImageShape(columns[0], channels, *image));
}

OpDef& AddSteps(OpDef& def) {
  return def.OptionalAttr("dilations", Kind::kInts)
      .OptionalAttr("pads", Kind::kInts)
      .OptionalAttr("strides", Kind::kInts);
}

OpDef& AddConvolution(OpRegistry& ops, const char* name) {
  OpDef& def = ops.Add(name);
  AddConvAttributes(def);
  return def;
}

}  // namespace

void AddConvOps(OpRegistry& ops) {
  AddConvolution(ops, "Conv").Since(1).Inputs(2, 3).Types(ConvRule);
  AddConvolution(ops, "ConvTranspose")
      .Since(1)
      .Inputs(2, 3)
      .OptionalAttr("output_padding", Kind::kInts)
      .OptionalAttr("output_shape", Kind::kInts)
      .Types(ConvTransposeRule);
  AddConvolution(ops, "ConvInteger").Since(10).Inputs(2, 4).Types(ConvIntegerRule);
  AddConvolution(ops, "QLinearConv").Since(10).Inputs(8, 9).Types(QLinearConvRule);
  AddSteps(ops.Add("DeformConv"))
      .Since(19)
      .Inputs(3, 5)
      .Attr("group", 1)
      .Attr("offset_group", 1)
      .OptionalAttr("kernel_shape", Kind::kInts)
      .Types(DeformConvRule);
  AddSteps(ops.Add("Col2Im")).Since(18).Inputs(3).Types(Col2ImRule);
}

}  // namespace nn

void AddConvAttributes(OpDef& def) {
  nn::AddSteps(def)
      .Attr("auto_pad", "NOTSET")
      .Attr("group", 1)
      .OptionalAttr("kernel_shape", Attribute::Kind::kInts);
}

void ConvRule(TypeContext& context) {
  const DType dtype = nn::FloatDType(context, {0, 1, 2});
  context.SetTensor(0, dtype, nn::ConvShape(context, 1, 2));
}

}  // namespace tenon
