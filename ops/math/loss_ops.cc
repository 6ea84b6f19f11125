// Scores have shape [batch, classes, ...], and labels the same without the classes.
#include "ops/math/families.h"
#include "ops/math/operand_checks.h"
#include "support/make_error.h"

namespace tenon::math {
namespace {

void LossTypes(TypeContext& context) {
  ExpectOneOf(context.node(), "reduction", {"none", "sum", "mean"});
  const Type& scores = TensorOperand(context, 0, kFloats);
  const Type& labels = TensorOperand(context, 1, kIntegers);
  std::optional<Dims> shape = labels.shape;
  if (scores.HasRank()) {
    if (scores.rank() < 2) throw InvalidArgument("the scores {} have no classes", ToString(scores));
    shape = ShapeOfRank(labels, scores.rank() - 1, "the labels");
    for (int64_t axis = 0; axis < std::ssize(*shape); ++axis) {
      (*shape)[axis] = MergeDims(scores.dim(axis == 0 ? 0 : axis + 1), (*shape)[axis],
                                 "the sizes of the scores and the labels");
    }
  }
  if (context.Has(2)) {
    CommonDType(context, {0, 2});
    MergeDims(scores.dim(1), ShapeOfRank(context.In(2), 1, "the weights")[0],
              "the numbers of classes and of weights");
  }
  context.SetTensor(0, scores.dtype, context.node().String("reduction") == "none" ? shape : Dims());
  context.SetTensor(1, scores.dtype, scores.shape);
}

}  // namespace

void AddLossOps(OpRegistry& ops) {
  const auto add = [&](const char* name) -> OpDef& {
    return ops.Add(name)
        .Since(12)
        .Inputs(2, 3)
        .Attr("reduction", "mean")
        .OptionalAttr("ignore_index", Attribute::Kind::kInt)
        .Types(LossTypes);
  };
  add("NegativeLogLikelihoodLoss");
  add("SoftmaxCrossEntropyLoss").Outputs(1, 2);
}

}  // namespace tenon::math
