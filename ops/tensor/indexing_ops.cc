// Operators that read or write at positions which a tensor holds. Only a kernel can tell whether
// those are in range.
#include <algorithm>
#include <utility>

#include "ops/tensor/families.h"
#include "ops/tensor/rule_parts.h"
#include "support/make_error.h"

namespace tenon {
namespace {

void GatherTypes(TypeContext& context) {
  const Type& data = TensorOperand(context, 0);
  const Type& indices = IndexOperand(context, 1, "indices");
  if (!data.HasRank() || !indices.HasRank()) return context.SetTensor(0, data.dtype, std::nullopt);
  const int64_t axis = NormalizeAxis(context.node().Int("axis"), data.rank());
  Dims shape = *data.shape;
  shape.insert(shape.erase(shape.begin() + axis), indices.shape->begin(), indices.shape->end());
  SetMoved(context, 0, std::move(shape), [&](Ints& position) {
    const auto first = position.begin() + axis;
    const auto last = first + indices.rank();
    const Dim index = ElementAt(indices, Ints(first, last));
    int64_t source = -1;
    if (index.IsNumber()) {
      source = index.number() + (index.number() < 0 ? data.dim(axis).number() : 0);
    }
    position.insert(position.erase(first, last), source);
  });
}

// The shape of the elements that GatherElements reads and ScatterElements writes.
std::optional<Dims> IndexedElementsShape(const TypeContext& context) {
  const Type& data = TensorOperand(context, 0);
  const Type& indices = IndexOperand(context, 1, "indices");
  if (!data.HasRank()) return indices.shape;
  const int64_t axis = NormalizeAxis(context.node().Int("axis"), data.rank());
  Dims shape = ShapeOfRank(indices, data.rank(), "indices");
  for (int64_t i = 0; i < data.rank(); ++i) {
    if (i != axis && ProvablyLess(data.dim(i), shape[i])) {
      throw InvalidArgument("indices {} are larger than the data {} along axis {}", ToString(shape),
                            ToString(*data.shape), i);
    }
  }
  return shape;
}

// The shape of the slices that GatherND reads and ScatterND writes.
std::optional<Dims> IndexedSlicesShape(const TypeContext& context, int64_t batch_dims) {
  const Type& data = TensorOperand(context, 0);
  const Type& indices = IndexOperand(context, 1, "indices");
  if (!data.HasRank() || !indices.HasRank()) return std::nullopt;
  const Dim depth = indices.dim(-1);
  if (batch_dims < 0 || batch_dims >= std::min(data.rank(), indices.rank()) ||
      ProvablyLess(data.rank() - batch_dims, depth)) {
    throw InvalidArgument("indices {} cannot index the data {} after {} batch axes",
                          ToString(*indices.shape), ToString(*data.shape), batch_dims);
  }
  if (!depth.IsNumber()) return std::nullopt;
  Dims shape(indices.shape->begin(), indices.shape->end() - 1);
  for (int64_t axis = 0; axis < batch_dims; ++axis) {
    shape[axis] = MergeDims(shape[axis], data.dim(axis), "batch sizes of the data and indices");
  }
  shape.insert(shape.end(), data.shape->begin() + batch_dims + depth.number(), data.shape->end());
  return shape;
}

void GatherElementsTypes(TypeContext& context) {
  context.SetTensor(0, context.In(0).dtype, IndexedElementsShape(context));
}

void GatherNdTypes(TypeContext& context) {
  context.SetTensor(0, context.In(0).dtype,
                    IndexedSlicesShape(context, context.node().Int("batch_dims")));
}

void SetScattered(TypeContext& context, const std::optional<Dims>& written) {
  CheckAttrIsOneOf(context.node(), "reduction", {"none", "add", "mul", "max", "min"});
  const Type& updates = TensorOperand(context, 2);
  if (!Compatible(updates, Type::OfTensor(updates.dtype, written))) {
    throw InvalidArgument("the indices call for updates of shape {}, not {}",
                          written ? ToString(*written) : "[*]", ToString(updates));
  }
  context.SetTensor(0, CommonDType(context, {0, 2}), context.In(0).shape);
}

void ScatterElementsTypes(TypeContext& context) {
  SetScattered(context, IndexedElementsShape(context));
}

void ScatterNdTypes(TypeContext& context) { SetScattered(context, IndexedSlicesShape(context, 0)); }

void TensorScatterTypes(TypeContext& context) {
  CheckAttrIsOneOf(context.node(), "mode", {"linear", "circular"});
  const Type& cache = TensorOperand(context, 0);
  context.SetTensor(0, CommonDType(context, {0, 1}), cache.shape);
  if (context.Has(2)) {
    const Dims starts = ShapeOfRank(IndexOperand(context, 2, "write_indices"), 1, "write_indices");
    MergeDims(cache.dim(0), starts[0], "batch sizes of the cache and write_indices");
  }
  if (!cache.HasRank()) return;
  const int64_t axis = NormalizeAxis(context.node().Int("axis"), cache.rank());
  if (axis == 0) throw InvalidArgument("axis must not be the batch axis");
  const Dims update = ShapeOfRank(TensorOperand(context, 1), cache.rank(), "the update");
  for (int64_t i = 0; i < cache.rank(); ++i) {
    if (i == axis ? ProvablyLess(cache.dim(i), update[i])
                  : ProvablyDifferent(cache.dim(i), update[i])) {
      throw InvalidArgument("the update {} does not fit the cache {}", ToString(update),
                            ToString(*cache.shape));
    }
  }
}

}  // namespace

void AddIndexingOps(OpRegistry& ops) {
  ops.Add("Gather").Inputs(2).Attr("axis", 0).Types(GatherTypes);
  ops.Add("GatherElements").Since(11).Inputs(2).Attr("axis", 0).Types(GatherElementsTypes);
  ops.Add("GatherND").Since(11).Inputs(2).Attr("batch_dims", 0).Types(GatherNdTypes);
  ops.Add("ScatterElements")
      .Since(11)
      .Inputs(3)
      .Attr("axis", 0)
      .Attr("reduction", "none")
      .Types(ScatterElementsTypes);
  ops.Add("ScatterND").Since(11).Inputs(3).Attr("reduction", "none").Types(ScatterNdTypes);
  ops.Add("TensorScatter")
      .Since(24)
      .Inputs(2, 3)
      .Attr("axis", -2)
      .Attr("mode", "linear")
      .Types(TensorScatterTypes);
}

}  // namespace tenon
