// Pooling, and its partial inverse.

#include <algorithm>
#include <optional>

#include "ops/nn/definitions.h"
#include "ops/nn/window.h"

namespace tenon::nn {
namespace {

using Kind = Attribute::Kind;

Dims PooledInput(const TypeContext& context) {
  const size_t spatial = context.node().Attr("kernel_shape").AsInts().size();
  return MatchShape(context, 0, "the input", Dims(spatial + 2));
}

Dims PoolShape(const TypeContext& context) {
  const Dims x = PooledInput(context);
  return ImageShape(x[0], x[1], PoolWindow(context.node(), x).output);
}

void MaxPoolRule(TypeContext& context) {
  const DType dtype = context.In(0).dtype;
  if (dtype != DType::kInt8 && dtype != DType::kUInt8) FloatDType(context, {0});
  BoundedInt(context.node(), "storage_order", 0, 1);
  const Dims shape = PoolShape(context);
  context.SetTensor(0, dtype, shape);
  context.SetTensor(1, DType::kInt64, shape);
}

void CheckExponent(const Node& node) {
  if (node.FindAttr("p")) BoundedInt(node, "p", 1);
}

void PoolRule(TypeContext& context) {
  CheckExponent(context.node());
  context.SetTensor(0, FloatDType(context, {0}), PoolShape(context));
}

void GlobalPoolRule(TypeContext& context) {
  CheckExponent(context.node());
  std::optional<Dims> shape = context.In(0).shape;
  if (KnownRank(context, {0}, 2) >= 0) std::fill(shape->begin() + 2, shape->end(), Dim(1));
  context.SetTensor(0, FloatDType(context, {0}), shape);
}

void MaxUnpoolRule(TypeContext& context) {
  const DType dtype = FloatDType(context, {0});
  CheckDType(context, 1, "the indices", {DType::kInt64});
  CheckDType(context, 2, "output_shape", {DType::kInt64});
  const Dims x = MatchShape(context, 1, "the indices", PooledInput(context));
  if (!context.Has(2)) {
    const Window window = ConvTransposeWindow(context.node(), x, Dims(x.size()));
    return context.SetTensor(0, dtype, ImageShape(x[0], x[1], window.output));
  }
  MatchShape(context, 2, "output_shape", {static_cast<int64_t>(x.size())});
  const Dims shape = context.Elements(2).value_or(Dims(x.size()));
  CheckSizes(shape, "output_shape");
  context.SetTensor(0, dtype, shape);
}

OpDef& AddWindowed(OpRegistry& ops, const char* name) {
  return ops.Add(name)
      .RequiredAttr("kernel_shape", Kind::kInts)
      .OptionalAttr("pads", Kind::kInts)
      .OptionalAttr("strides", Kind::kInts);
}

OpDef& AddPool(OpRegistry& ops, const char* name) {
  return AddWindowed(ops, name)
      .Since(1)
      .Inputs(1)
      .Attr("auto_pad", "NOTSET")
      .Attr("ceil_mode", 0)
      .OptionalAttr("dilations", Kind::kInts);
}

}  // namespace

void AddPoolOps(OpRegistry& ops) {
  AddPool(ops, "MaxPool").Outputs(1, 2).Attr("storage_order", 0).Types(MaxPoolRule);
  AddPool(ops, "AveragePool").Attr("count_include_pad", 0).Types(PoolRule);
  AddPool(ops, "LpPool").Attr("p", 2).Types(PoolRule);
  ops.Add("GlobalMaxPool").Since(1).Inputs(1).Types(GlobalPoolRule);
  ops.Add("GlobalAveragePool").Since(1).Inputs(1).Types(GlobalPoolRule);
  ops.Add("GlobalLpPool").Since(1).Inputs(1).Attr("p", 2).Types(GlobalPoolRule);
  AddWindowed(ops, "MaxUnpool").Since(9).Inputs(2, 3).Types(MaxUnpoolRule);
}

}  // namespace tenon::nn
