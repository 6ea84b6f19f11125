#include "ops/math/families.h"
#include "ops/math/operand_checks.h"
#include "support/make_error.h"

namespace tenon::math {
namespace {

void ShapedTypes(TypeContext& context) {
  const Ints& shape = context.node().Attr("shape").AsInts();
  ElementCount(shape);  // Refuses negative sizes.
  context.SetTensor(0, DTypeAttribute(context.node(), "dtype", kFloats), ToDims(shape));
}

// The result has the operand's shape, and its element type unless `dtype` names another.
OpDef::TypeRule Like(const DTypes& operand, const DTypes& result) {
  return [=](TypeContext& context) {
    const Node& node = context.node();
    const Type& x = TensorOperand(context, 0, operand);
    const DType dtype = node.FindAttr("dtype") ? DTypeAttribute(node, "dtype", result)
                                               : TensorOperand(context, 0, result).dtype;
    context.SetTensor(0, dtype, x.shape);
  };
}

void MultinomialTypes(TypeContext& context) {
  const Dims logits = ShapeOfRank(TensorOperand(context, 0, kFloats), 2, "the operand");
  const int64_t samples = context.node().Int("sample_size");
  if (samples < 0) throw InvalidArgument("sample_size is {}, which is negative", samples);
  if (logits[1] == 0) throw InvalidArgument("there are no classes to draw from");
  context.SetTensor(0, DTypeAttribute(context.node(), "dtype", kIntegers),
                    Dims{logits[0], samples});
}

}  // namespace

void AddRandomOps(OpRegistry& ops) {
  const auto add = [&](const char* name) -> OpDef& {
    return ops.Add(name).OptionalAttr("seed", Attribute::Kind::kFloat).With(Trait::kRandom);
  };
  const auto shaped = [&](const char* name) -> OpDef& {
    return add(name)
        .Inputs(0)
        .RequiredAttr("shape", Attribute::Kind::kInts)
        .Attr("dtype", DType::kFloat32)
        .Types(ShapedTypes);
  };
  const auto like = [&](const char* name) -> OpDef& {
    return add(name).OptionalAttr("dtype", Attribute::Kind::kInt).Types(Like(kAnyDType, kFloats));
  };
  shaped("RandomUniform").Attr("low", 0.0).Attr("high", 1.0);
  like("RandomUniformLike").Attr("low", 0.0).Attr("high", 1.0);
  shaped("RandomNormal").Attr("mean", 0.0).Attr("scale", 1.0);
  like("RandomNormalLike").Attr("mean", 0.0).Attr("scale", 1.0);
  like("Bernoulli").Since(15).Types(Like(kFloats, kAnyDType));
  add("Multinomial")
      .Since(7)
      .Attr("dtype", DType::kInt32)
      .Attr("sample_size", 1)
      .Types(MultinomialTypes);
}

}  // namespace tenon::math
