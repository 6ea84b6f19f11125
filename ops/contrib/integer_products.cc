// Matrix products of 8-bit levels, with their scales and a bias.

#include "ops/contrib/integer_products.h"

#include <optional>
#include <vector>

#include "ops/contrib/contrib_ops.h"
#include "ops/contrib/standard_types.h"
#include "ops/interfaces.h"
#include "ops/nn/definitions.h"
#include "support/make_error.h"

namespace tenon::contrib {

Levels Levels::Of(const Expr& x) {
  const Exprs parts = x.emitter().Emit("DynamicQuantizeLinear", {x}, {}, 3);
  return {parts[0], parts[1], parts[2]};
}

Expr ScalarIfSingle(const Expr& parameter) {
  const bool single = parameter && parameter.value()->type().ElementCount() == 1;
  return single ? parameter.AsScalar() : parameter;
}

Expr ScaledProduct(const Levels& a, const Levels& b) {
  const Expr sums =
      Apply("MatMulInteger", {a.levels, b.levels, ScalarIfSingle(a.zero), ScalarIfSingle(b.zero)})
          .Cast(DType::kFloat32);
  const Expr a_scale = ScalarIfSingle(a.scale).Cast(DType::kFloat32);
  return sums * (a_scale * ScalarIfSingle(b.scale).Cast(DType::kFloat32));
}

namespace {

Levels LevelsAt(Emitter& e, const Node& node, size_t levels, size_t scale, size_t zero) {
  return {e.Use(node.input(levels)), e.Use(node.input(scale)), e.Use(node.input(zero))};
}

Expr PlusBias(const Expr& y, const Expr& bias) { return bias ? y + bias.Cast(y.dtype()) : y; }

void CheckLevels(const TypeContext& context, size_t levels, size_t zero, const char* what) {
  nn::CheckDType(context, levels, what, {DType::kInt8, DType::kUInt8});
  if (context.Has(zero)) CommonDType(context, {levels, zero});
}

// Of the standard's `op` on the operands `a` and `b`, were they floats.
std::optional<Dims> ProductShape(const TypeContext& context, const char* op, size_t a, size_t b) {
  return ShapeInFloats(context, op, {context.In(a).shape, context.In(b).shape});
}

void DynamicQuantizeMatMulTypes(TypeContext& context) {
  CheckLevels(context, 1, 3, "B");
  context.SetTensor(0, nn::FloatDType(context, {0, 2, 4}), ProductShape(context, "MatMul", 0, 1));
}

Values DecomposeDynamicQuantizeMatMul(GraphBuilder& builder, const Node& node) {
  Emitter e(builder, {.constants = true});
  const Expr y = ScaledProduct(Levels::Of(e.Use(node.input(0))), LevelsAt(e, node, 1, 2, 3));
  return {PlusBias(y, e.Use(node.input(4))).value()};
}

void MatMulIntegerToFloatTypes(TypeContext& context) {
  CheckLevels(context, 0, 4, "A");
  CheckLevels(context, 1, 5, "B");
  context.SetTensor(0, nn::FloatDType(context, {2, 3, 6}), ProductShape(context, "MatMul", 0, 1));
}

Values DecomposeMatMulIntegerToFloat(GraphBuilder& builder, const Node& node) {
  Emitter e(builder, {.constants = true});
  const Expr y = ScaledProduct(LevelsAt(e, node, 0, 2, 4), LevelsAt(e, node, 1, 3, 5));
  return {PlusBias(y, e.Use(node.input(6))).Cast(nn::KnownDType(*node.input(2))).value()};
}

// Without a scale for the result, that is float32.
void QGemmTypes(TypeContext& context) {
  CheckLevels(context, 0, 2, "A");
  CheckLevels(context, 3, 5, "B");
  nn::FloatDType(context, {1, 4, 7});
  nn::CheckDType(context, 6, "C", {DType::kInt32});
  nn::CheckDType(context, 8, "y_zero_point", {DType::kInt8, DType::kUInt8});
  for (const size_t input : {1, 2, 7, 8}) nn::CheckScalar(context, input, "a parameter of A or Y");
  if (context.Has(7) != context.Has(8))
    throw InvalidArgument("y_scale and y_zero_point must both be given, or neither");
  const std::optional<Dims> shape = ProductShape(context, "Gemm", 0, 3);
  if (shape && context.Has(6) && context.In(6).HasRank())
    nn::CheckBroadcastsTo(*context.In(6).shape, "C", *shape);
  context.SetTensor(0, context.Has(8) ? context.In(8).dtype : DType::kFloat32, shape);
}

// As static quantisation, which more compilers take than MatMulInteger. C is added to the integer
// sums, so it has their scale.
Values DecomposeQGemm(GraphBuilder& builder, const Node& node) {
  Emitter e(builder, {.constants = true, .identities = true});
  Levels a = LevelsAt(e, node, 0, 1, 2);
  const Levels b = LevelsAt(e, node, 3, 4, 5);
  if (a.levels.value()->rank() == 1) a.levels = a.levels.Unsqueeze({0});
  if (node.Int("transA") != 0) a.levels = a.levels.Transpose({1, 0});
  const Expr a_scale = a.scale.AsScalar() * node.Float("alpha"), b_scale = ScalarIfSingle(b.scale);
  const int64_t transposed = node.Int("transB") != 0 ? 1 : 0;
  Exprs operands = {a.levels.Apply("DequantizeLinear", {a_scale, a.zero.AsScalar()}),
                    b.levels.Apply("DequantizeLinear", {b_scale, ScalarIfSingle(b.zero)},
                                   {{"axis", 1 - transposed}})};
  if (const Expr c = e.Use(node.input(6))) {
    const Expr scale = a_scale * b_scale;
    const bool is_list = c.value()->rank() == 1 && c.dim(0) == node.output()->dim(1);
    operands.push_back(is_list ? c.Apply("DequantizeLinear", {scale}, {{"axis", 0}})
                               : c.Cast(DType::kFloat32) * scale);
  }
  const Expr y = Apply("Gemm", operands, {{"transB", transposed}});
  if (!node.input(7)) return {y.value()};
  const Exprs parameters = {e.Use(node.input(7)).AsScalar(), e.Use(node.input(8)).AsScalar()};
  return {y.Apply("QuantizeLinear", parameters).value()};
}

}  // namespace

void AddIntegerProducts(OpRegistry& ops) {
  Define(ops, "DynamicQuantizeMatMul")
      .Inputs(3, 5)
      .With(Trait::kQuantization)
      .Types(DynamicQuantizeMatMulTypes)
      .Decomposes(DecomposeDynamicQuantizeMatMul)
      .Implements(RoundingRule{NoiseFlow::kLayer, ErrorGain::kThreshold})
      .Doc(
          "Quantises its input as DynamicQuantizeLinear does, and multiplies it by 8-bit weights.");
  Define(ops, "MatMulIntegerToFloat")
      .Inputs(4, 7)
      .With(Trait::kQuantization)
      .Types(MatMulIntegerToFloatTypes)
      .Decomposes(DecomposeMatMulIntegerToFloat)
      .Implements(RoundingRule{NoiseFlow::kLayer})
      .Doc("MatMulInteger, then the scales and a bias.");
  Define(ops, "QGemm")
      .Inputs(6, 9)
      .Attr("alpha", 1.0)
      .Attr("transA", 0)
      .Attr("transB", 0)
      .With(Trait::kQuantization)
      .Types(QGemmTypes)
      .Decomposes(DecomposeQGemm)
      .Implements(RoundingRule{NoiseFlow::kLayer})
      .Doc("Gemm on 8-bit levels, with an int32 bias. The result is levels or float32.");
}

}  // namespace tenon::contrib
