// Operators that turn each line along one axis into another line.
#include <limits>

#include "ops/math/families.h"
#include "ops/math/operand_checks.h"
#include "support/make_error.h"

namespace tenon::math {
namespace {

void SoftmaxTypes(TypeContext& context) {
  const Type& x = TensorOperand(context, 0, kFloats);
  if (x.HasRank()) NormalizeAxis(context.node().Int("axis"), x.rank());
  context.SetTensor(0, x.dtype, x.shape);
}

void CumulativeTypes(TypeContext& context) {
  const Type& x = TensorOperand(context, 0, kNumbers);
  const Dim axis = IntegerScalar(context, 1, std::numeric_limits<int64_t>::min(), "the axis");
  if (x.HasRank() && axis.IsNumber()) NormalizeAxis(axis.number(), x.rank());
  context.SetTensor(0, x.dtype, x.shape);
}

void TopKTypes(TypeContext& context) {
  const Type& x = TensorOperand(context, 0, kNumbers);
  const Dim k = IntegerScalar(context, 1, 0, "K");
  std::optional<Dims> shape = x.shape;
  if (shape) {
    Dim& size = (*shape)[NormalizeAxis(context.node().Int("axis"), x.rank())];
    if (ProvablyLess(size, k)) {
      throw InvalidArgument("K is {}, but the axis has only {} elements", ToString(k),
                            ToString(size));
    }
    size = k;
  }
  context.SetTensor(0, x.dtype, shape);
  context.SetTensor(1, DType::kInt64, shape);
}

}  // namespace

void AddAxisOps(OpRegistry& ops) {
  for (const char* name : {"Softmax", "LogSoftmax", "Hardmax"}) {
    ops.Add(name).Attr("axis", -1).Types(SoftmaxTypes);
  }
  const auto cumulative = [&](const char* name) -> OpDef& {
    return ops.Add(name).Inputs(2).Attr("exclusive", 0).Attr("reverse", 0).Types(CumulativeTypes);
  };
  cumulative("CumSum").Since(11);
  cumulative("CumProd").Since(26);
  ops.Add("TopK")
      .Inputs(2)
      .Outputs(2)
      .Attr("axis", -1)
      .Attr("largest", 1)
      .Attr("sorted", 1)
      .Types(TopKTypes);
}

}  // namespace tenon::math
