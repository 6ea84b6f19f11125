#include "ops/math/families.h"
#include "ops/math/operand_checks.h"
#include "support/make_error.h"

namespace tenon::math {
namespace {

void ExpectSameSizes(const Type& actual, const Dims& expected, const char* what) {
  const Dims sizes = ShapeOfRank(actual, std::ssize(expected), what);
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (ProvablyDifferent(sizes[axis], expected[axis])) {
      throw InvalidArgument("{} must have shape {}, but is {}", what, ToString(expected),
                            ToString(actual));
    }
  }
}

// The scale and the zero point serve the whole tensor, each slice along an axis, or each block.
void ExpectGranularity(const TypeContext& context) {
  const int64_t block_size = context.node().Int("block_size");
  if (block_size < 0) throw InvalidArgument("block_size is {}, which is negative", block_size);
  const Type& x = context.In(0);
  const Type& scale = TensorOperand(context, 1, kNumbers);
  if (scale.ElementCount() == 1) return ExpectScalar(context, 2, kIntegers, "the zero point");
  if (!ProvablyDifferent(scale.ElementCount(), 1)) return;

  if (context.Has(2)) ExpectSameSizes(context.In(2), *scale.shape, "the zero point");
  if (!x.HasRank()) return;
  const int64_t axis = NormalizeAxis(context.node().Int("axis"), x.rank());
  if (block_size == 0) return ExpectSameSizes(scale, {x.dim(axis)}, "a per-axis scale");
  Dims blocks = *x.shape;
  blocks[axis] = CeilDiv(blocks[axis], block_size);
  ExpectSameSizes(scale, blocks, "a blocked scale");
}

// The type that an attribute names, or `fallback` if it is 0.
DType DTypeOr(const Node& node, const char* attribute, const DTypes& dtypes, DType fallback) {
  return node.Int(attribute) == 0 ? fallback : DTypeAttribute(node, attribute, dtypes);
}

void QuantizeTypes(TypeContext& context) {
  const Type& x = TensorOperand(context, 0, kNumbers);
  ExpectGranularity(context);
  DTypeOr(context.node(), "precision", kNumbers, DType::kUnknown);
  const DType implied = context.Has(2) ? TensorOperand(context, 2, kIntegers).dtype : DType::kUInt8;
  const DType dtype = DTypeOr(context.node(), "output_dtype", kIntegers, implied);
  if (context.Has(2) && implied != DType::kUnknown && dtype != implied) {
    throw InvalidArgument("output_dtype is {}, but the zero point is {}", ToString(dtype),
                          ToString(implied));
  }
  context.SetTensor(0, dtype, x.shape);
}

void DequantizeTypes(TypeContext& context) {
  const Type& x = TensorOperand(context, 0, kIntegers);
  ExpectGranularity(context);
  if (context.Has(2)) CommonDType(context, {0, 2});
  const DType scale = TensorOperand(context, 1, kFloats).dtype;
  context.SetTensor(0, DTypeOr(context.node(), "output_dtype", kFloats, scale), x.shape);
}

void DynamicQuantizeTypes(TypeContext& context) {
  context.SetTensor(0, DType::kUInt8, TensorOperand(context, 0, kFloats).shape);
  context.SetTensor(1, DType::kFloat32, Dims());
  context.SetTensor(2, DType::kUInt8, Dims());
}

}  // namespace

void AddQuantizeOps(OpRegistry& ops) {
  const auto linear = [&](const char* name) -> OpDef& {
    return ops.Add(name)
        .Since(10)
        .Inputs(2, 3)
        .Attr("axis", 1)
        .Attr("block_size", 0)
        .Attr("output_dtype", 0)
        .With(Trait::kQuantization);
  };
  linear("QuantizeLinear").Attr("precision", 0).Attr("saturate", 1).Types(QuantizeTypes);
  linear("DequantizeLinear").Types(DequantizeTypes);
  ops.Add("DynamicQuantizeLinear")
      .Since(11)
      .Outputs(3)
      .With(Trait::kQuantization)
      .Types(DynamicQuantizeTypes);
}

}  // namespace tenon::math
