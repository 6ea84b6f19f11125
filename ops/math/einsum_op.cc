#include <algorithm>
#include <map>
#include <utility>

#include "ops/expr.h"
#include "ops/math/einsum_equation.h"
#include "ops/math/families.h"
#include "ops/math/operand_checks.h"
#include "support/make_error.h"

namespace tenon::math {
namespace {

void EinsumTypes(TypeContext& context) {
  const DType dtype = SharedDType(context, kNumbers);
  Ints ranks;
  for (size_t input = 0; input < context.input_count(); ++input) {
    ranks.push_back(context.In(input).rank());
  }
  const auto equation = EinsumEquation::Parse(context.node().String("equation"), ranks);
  if (!equation) return context.SetTensor(0, dtype, std::nullopt);

  // Within an operand a label has one size. Between operands it broadcasts, as in NumPy.
  std::map<int64_t, Dims> sizes;
  for (size_t input = 0; input < context.input_count(); ++input) {
    const Ints& labels = equation->input(input);
    std::map<int64_t, Dim> own;
    for (int64_t axis = 0; axis < std::ssize(labels); ++axis) {
      Dim& size = own[labels[axis]];
      size = MergeDims(size, context.In(input).dim(axis), "the sizes along a diagonal");
    }
    for (const auto& [label, size] : own) {
      sizes[label] = *BroadcastShapes(sizes[label], Dims{size});
    }
  }
  Dims shape;
  for (const int64_t label : equation->output()) shape.push_back(sizes[label].front());
  context.SetTensor(0, dtype, std::move(shape));
}

// A value with a different label on each axis.
struct Factor {
  Expr value;
  Ints labels;

  int64_t AxisOf(int64_t label) const {
    return std::find(labels.begin(), labels.end(), label) - labels.begin();
  }
  bool Has(int64_t label) const { return AxisOf(label) < std::ssize(labels); }
  Dim SizeOf(int64_t label) const { return value.dim(AxisOf(label)); }
};

Ints Chain(Ints first, const Ints& second, const Ints& third = {}) {
  first.insert(first.end(), second.begin(), second.end());
  first.insert(first.end(), third.begin(), third.end());
  return first;
}

// Multiplies the operands from the left, two at a time, with a MatMul wherever a label is summed.
class Contraction {
 public:
  Contraction(GraphBuilder& builder, const EinsumEquation& equation)
      : e_(builder), equation_(equation) {}

  Value* Build(const Values& operands) {
    Factor product = {e_.Use(operands[0]), equation_.input(0)};
    for (size_t index = 1; index < operands.size(); ++index) {
      product = Multiply(product, {e_.Use(operands[index]), equation_.input(index)}, index);
    }
    return Arrange(SumAlone(product, nullptr, operands.size() - 1), equation_.output()).value();
  }

 private:
  // The sizes of some axes of a factor, multiplied together.
  struct Extent {
    const Factor* factor;
    Ints labels;
  };

  Factor Multiply(const Factor& left, const Factor& right, size_t index) {
    const Factor a = SumAlone(left, &right, index);
    const Factor b = SumAlone(right, &left, index);
    Ints batch;
    Ints rows;
    Ints inner;
    Ints columns;
    for (const int64_t label : a.labels) {
      const bool kept = equation_.IsNeededAfter(label, index);
      (!b.Has(label) ? rows : kept ? batch : inner).push_back(label);
    }
    for (const int64_t label : b.labels) {
      if (!a.Has(label)) columns.push_back(label);
    }
    const Ints labels = Chain(batch, rows, columns);
    if (inner.empty()) return {Apply("Mul", {Arrange(a, labels), Arrange(b, labels)}), labels};

    // Without a batch, `b` is one matrix, and MatMul takes any number of row axes as they are.
    const bool loose_rows = batch.empty() && !rows.empty();
    const Expr a_matrices = loose_rows ? Group(a, rows, {inner}) : Group(a, batch, {rows, inner});
    const Expr b_matrices = Group(b, batch, {inner, columns});
    const Factor product = {a_matrices.Apply("MatMul", {b_matrices}), batch};
    if ((loose_rows || rows.size() == 1) && columns.size() == 1) return {product.value, labels};
    std::vector<Extent> extents;
    for (const int64_t label : batch) extents.push_back({&product, {label}});
    for (const int64_t label : rows) extents.push_back({&a, {label}});
    for (const int64_t label : columns) extents.push_back({&b, {label}});
    return {Reshape(product.value, extents), labels};
  }

  // Sums over the labels that are not needed later and that `other` does not vary with. Two sizes
  // of a label are taken to be equal unless one is a literal 1; MatMul refuses them if they are
  // not.
  Factor SumAlone(const Factor& factor, const Factor* other, size_t index) const {
    Ints axes;
    Ints kept;
    for (const int64_t label : factor.labels) {
      const bool paired =
          other && other->Has(label) && (factor.SizeOf(label) == 1) == (other->SizeOf(label) == 1);
      if (paired || equation_.IsNeededAfter(label, index)) {
        kept.push_back(label);
      } else {
        axes.push_back(factor.AxisOf(label));
      }
    }
    return axes.empty() ? factor : Factor{factor.value.Reduce("ReduceSum", axes), kept};
  }

  // Puts the axes in the order of `labels`, with a size of 1 for each that the factor lacks.
  static Expr Arrange(const Factor& factor, const Ints& labels) {
    Ints permutation;
    Ints missing;
    for (int64_t axis = 0; axis < std::ssize(labels); ++axis) {
      if (factor.Has(labels[axis])) {
        permutation.push_back(factor.AxisOf(labels[axis]));
      } else {
        missing.push_back(axis);
      }
    }
    const bool in_order = std::ranges::is_sorted(permutation);
    return (in_order ? factor.value : factor.value.Transpose(permutation)).Unsqueeze(missing);
  }

  // One axis for each of `leading`, then one for each group of labels.
  Expr Group(const Factor& factor, Ints leading, const std::vector<Ints>& groups) {
    std::vector<Extent> extents;
    for (const int64_t label : leading) extents.push_back({&factor, {label}});
    bool regroups = false;
    for (const Ints& group : groups) {
      extents.push_back({&factor, group});
      leading = Chain(std::move(leading), group);
      regroups = regroups || group.size() != 1;
    }
    const Expr arranged = Arrange(factor, leading);
    return regroups ? Reshape(arranged, extents) : arranged;
  }

  Expr Reshape(const Expr& value, const std::vector<Extent>& extents) {
    Dims sizes;
    for (const auto& [factor, labels] : extents) {
      sizes.emplace_back(1);
      for (const int64_t label : labels) sizes.back() = sizes.back() * factor->SizeOf(label);
    }
    const std::optional<Ints> fixed = ToNumbers(sizes);
    if (fixed && ElementCount(*fixed) != 0) return value.Apply("Reshape", {e_.IntList(*fixed)});
    Exprs parts;
    for (size_t i = 0; i < sizes.size(); ++i) {
      parts.push_back(sizes[i].IsNumber() ? e_.IntList({sizes[i].number()}) : Measure(extents[i]));
    }
    return value.Apply("Reshape", {Apply("Concat", parts, {{"axis", 0}})}, {{"allowzero", 1}});
  }

  Expr Measure(const Extent& extent) {
    Ints axes;
    for (const int64_t label : extent.labels) axes.push_back(extent.factor->AxisOf(label));
    const Expr sizes = extent.factor->value.Apply("Shape").Apply("Gather", {e_.IntList(axes)});
    return axes.size() == 1 ? sizes : sizes.Apply("ReduceProd");
  }

  Emitter e_;
  const EinsumEquation& equation_;
};

Values DecomposeEinsum(GraphBuilder& builder, const Node& node) {
  Ints ranks;
  for (const Value* operand : node.inputs()) ranks.push_back(operand->rank());
  const auto equation = EinsumEquation::Parse(node.String("equation"), ranks);
  if (!equation) throw Unimplemented("an ellipsis stands for an unknown number of axes");
  const DType dtype = node.output()->dtype();
  if (IsInteger(dtype) && BitWidth(dtype) < 32) {
    throw Unimplemented("MatMul does not take {}", ToString(dtype));
  }
  for (size_t operand = 0; operand < ranks.size(); ++operand) {
    Ints labels = equation->input(operand);
    std::sort(labels.begin(), labels.end());
    if (std::adjacent_find(labels.begin(), labels.end()) != labels.end()) {
      throw Unimplemented("the equation takes a diagonal of operand {}", operand);
    }
  }
  return {Contraction(builder, *equation).Build(node.inputs())};
}

}  // namespace

void AddEinsumOp(OpRegistry& ops) {
  ops.Add("Einsum")
      .Since(12)
      .Inputs(1, kVariadic)
      .RequiredAttr("equation", Attribute::Kind::kString)
      .Form(NeedsEveryOperand)
      .Types(EinsumTypes)
      .Decomposes(DecomposeEinsum);
}

}  // namespace tenon::math
