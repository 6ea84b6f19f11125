#include "ops/math/reduce_ops.h"

#include <utility>

#include "ops/math/families.h"
#include "ops/math/operand_checks.h"
#include "ops/math/symbolic_values.h"
#include "support/make_error.h"

namespace tenon::math {
namespace {

Dims ReducedShape(const Dims& shape, const std::vector<bool>& reduced, bool keep_dims) {
  Dims result;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!reduced[axis] || keep_dims) result.push_back(reduced[axis] ? Dim(1) : shape[axis]);
  }
  return result;
}

// What follows from the number of axes alone. A list of several may name an axis twice.
std::optional<Dims> ShapeForUnknownAxes(Dims shape, const Dim& axis_count, bool keep_dims) {
  if (!keep_dims) {
    if (axis_count == 1 && !shape.empty()) return Dims(shape.size() - 1);
    return std::nullopt;
  }
  for (Dim& size : shape) {
    if (size != 1) size = Dim();
  }
  return shape;
}

void SetReducedValues(TypeContext& context, const std::vector<bool>& reduced,
                      BinaryValueRule rule) {
  const Type& x = context.In(0);
  const std::optional<Dims> values = ValuesOf(context, 0, x.shape);
  if (!values || values->empty()) return;
  const Ints shape = *x.FixedShape();
  Dims results;
  for (size_t position = 0; position < values->size(); ++position) {
    size_t target = 0;
    for (size_t axis = 0, stride = values->size(); axis < shape.size(); ++axis) {
      stride /= shape[axis];
      if (!reduced[axis]) target = target * shape[axis] + position / stride % shape[axis];
    }
    // In row-major order, each result is first met right after the one before it.
    if (target == results.size()) {
      results.push_back((*values)[position]);
    } else {
      results[target] = rule(results[target], (*values)[position]);
    }
  }
  SetValues(context, x.dtype, std::move(results));
}

void ReduceTypes(TypeContext& context, const DTypes& dtypes, BinaryValueRule rule) {
  const Node& node = context.node();
  const Type& x = TensorOperand(context, 0, dtypes);
  const bool keep_dims = node.Int("keepdims") != 0;
  const Dim axis_count = context.Has(1) ? TensorOperand(context, 1, kIntegers).ElementCount() : 0;
  const std::optional<Ints> axes = axis_count == 0 ? Ints() : context.Numbers(1);

  if (!x.HasRank()) {
    const bool to_scalar = axis_count == 0 && !keep_dims && node.Int("noop_with_empty_axes") == 0;
    context.SetTensor(0, x.dtype, to_scalar ? std::optional(Dims()) : std::nullopt);
  } else if (!axes) {
    context.SetTensor(0, x.dtype, ShapeForUnknownAxes(*x.shape, axis_count, keep_dims));
  } else {
    const std::vector<bool> reduced = ReducedAxes(node, *axes, x.rank());
    context.SetTensor(0, x.dtype, ReducedShape(*x.shape, reduced, keep_dims));
    if (rule) SetReducedValues(context, reduced, rule);
  }
}

void ArgExtremeTypes(TypeContext& context) {
  const Node& node = context.node();
  const Type& x = TensorOperand(context, 0, kNumbers);
  if (!x.HasRank()) return context.SetTensor(0, DType::kInt64, std::nullopt);
  const int64_t axis = node.Int("axis");
  const Dims shape =
      ReducedShape(*x.shape, ReducedAxes(node, {axis}, x.rank()), node.Int("keepdims") != 0);
  if (x.dim(axis) == 0 && ProvablyDifferent(Product(shape), 0)) {
    throw InvalidArgument("axis {} of {} is empty, so there is no index to give", axis,
                          ToString(x));
  }
  context.SetTensor(0, DType::kInt64, shape);
}

}  // namespace

std::vector<bool> ReducedAxes(const Node& node, const Ints& axes, int64_t rank) {
  std::vector<bool> reduced(rank, axes.empty() && node.Int("noop_with_empty_axes") == 0);
  for (const int64_t axis : axes) reduced[NormalizeAxis(axis, rank)] = true;
  return reduced;
}

void AddReduceOps(OpRegistry& ops) {
  const auto add = [&](const char* name, const DTypes& dtypes, BinaryValueRule rule) {
    ops.Add(name)
        .Inputs(1, 2)
        .Attr("keepdims", 1)
        .Attr("noop_with_empty_axes", 0)
        .Types([=](TypeContext& context) { ReduceTypes(context, dtypes, rule); });
  };
  add("ReduceSum", kNumbers, Plus);
  add("ReduceProd", kNumbers, Times);
  add("ReduceMax", kAnyDType, Max);
  add("ReduceMin", kAnyDType, Min);
  for (const char* name : {"ReduceMean", "ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSum",
                           "ReduceLogSumExp"}) {
    add(name, kNumbers, nullptr);
  }
  for (const char* name : {"ArgMax", "ArgMin"}) {
    ops.Add(name)
        .Attr("axis", 0)
        .Attr("keepdims", 1)
        .Attr("select_last_index", 0)
        .Types(ArgExtremeTypes);
  }
}

}  // namespace tenon::math
