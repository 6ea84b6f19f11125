// Types track the elements of small integer tensors as expressions over the inputs' sizes, so what
// a computation on shapes comes to is known without running it. Three things follow:
//   - elements that are all numbers are a constant;
//   - Reshape, Expand and Slice can say "as the operand has it" with a constant;
//   - what is left need be computed only once (size_table.h).
// The more is known of the inputs' sizes, the further this goes, so that comes first
// (size_facts.h).
#include <algorithm>
#include <deque>
#include <limits>

#include "ops/infer.h"
#include "ops/tensor/slicing.h"
#include "passes/movement/passes.h"
#include "passes/movement/rearrangement.h"
#include "passes/movement/size_facts.h"
#include "passes/movement/size_table.h"
#include "rewrite/conditions.h"
#include "support/make_error.h"

namespace tenon::movement {
namespace {

void FoldKnownResults(Node& node, Rewriter& rewriter) {
  for (Value* result : node.outputs()) {
    const Type& type = result->type();
    if (result->use_count() == 0 || !type.elements) continue;
    const std::optional<Ints> shape = type.FixedShape();
    const std::optional<Ints> numbers = ToNumbers(*type.elements);
    if (!shape || !numbers) continue;
    const Tensor known = Tensor::FromInts(type.dtype, *shape, *numbers);
    rewriter.Rewrite(
        node, [&] { rewriter.ReplaceAllUses(*result, *rewriter.Constant(known, result->name())); });
  }
}

// Types the arithmetic behind a value afresh, with names for the sizes of one tensor that its type
// leaves unknown, so that `Shape(x)[0]` is still seen to be x's first size.
class SizeTracer {
 public:
  explicit SizeTracer(const Value& tensor) : tensor_(tensor), named_(tensor.type()) {
    if (named_.shape) named_.shape = WithUnknownsNamed(*named_.shape);
  }

  const Type& TypeOf(const Value& value) {
    if (&value == &tensor_) return named_;
    const Node* node = value.producer();
    const std::optional<Dims>& elements = value.type().elements;
    const bool is_known = elements && std::all_of(elements->begin(), elements->end(),
                                                  [](const Dim& dim) { return dim.IsKnown(); });
    if (!node || is_known || !IsInteger(value.dtype()) || !node->bodies().empty() ||
        Has(*node, Trait::kOpaque) || node->inputs().size() > budget_) {
      return value.type();
    }
    return ResultOf(*node, value.index());
  }

  const Type& ResultOf(const Node& node, size_t index = 0) {
    budget_ -= node.inputs().size();
    std::vector<Operand> operands;
    for (const Value* input : node.inputs()) {
      operands.push_back(input ? Operand{&TypeOf(*input), input->constant()} : Operand{});
    }
    const Type& known = node.output(index)->type();
    try {
      return traced_.emplace_back(Intersect(InferResults(node, operands)[index], known));
    } catch (const Error&) {
      // The node fails if it runs, and is left to do so.
      return known;
    }
  }

 private:
  const Value& tensor_;
  Type named_;
  std::deque<Type> traced_;
  // Operands that may still be followed.
  size_t budget_ = 64;
};

// Returns the reason if the target has to stay as it is.
Verdict FixReshapeTarget(Node& reshape, Rewriter& rewriter) {
  Value* x = reshape.input(0);
  SizeTracer tracer(*x);
  const std::optional<Dims> to = tracer.ResultOf(reshape).shape;
  if (!to) return Verdict::No("the length of the target is not known");
  const Dims from = tracer.TypeOf(*x).shape.value_or(Dims());
  const std::optional<Ints> target = ConstantTarget(from, *to, SizesBesideWildcard(reshape, *to));
  if (!target) {
    return Verdict::No(Format("no constant takes {} to {} for all sizes, zero included",
                              ToString(x->type()), ToString(reshape.output()->type())));
  }
  rewriter.Replace(reshape, [&] { return Values{EmitSteps(rewriter, x, {{"Reshape", *target}})}; });
  return true;
}

// An entry of 1 leaves the operand's size as it is.
void FixExpandTarget(Node& expand, Rewriter& rewriter) {
  SizeTracer tracer(*expand.input(0));
  const Type& x = tracer.TypeOf(*expand.input(0));
  std::optional<Dims> target = tracer.TypeOf(*expand.input(1)).elements;
  if (!target) return;
  for (int64_t axis = -std::ssize(*target); axis < 0; ++axis) {
    Dim& size = target->end()[axis];
    if (!size.IsNumber() && size == x.dim(axis)) size = 1;
  }
  if (const std::optional<Ints> numbers = ToNumbers(*target)) {
    rewriter.Rewrite(expand, [&] { rewriter.SetInput(expand, 1, rewriter.IntList(*numbers)); });
  }
}

// `size - k` is `-k`, as long as it cannot itself be negative on an axis that has elements.
Dim FromTheEnd(const Dim& bound, const Dim& size, DType dtype) {
  if (bound.IsNumber()) return bound;
  if (ProvablyLessEqual(size, bound)) {
    return dtype == DType::kInt32 ? std::numeric_limits<int32_t>::max()
                                  : std::numeric_limits<int64_t>::max();
  }
  const Dim offset = bound - size;
  return offset == -1 || bound.LowerBound() >= 0 ? offset : Dim();
}

void FixSliceBounds(Node& slice, size_t operand, Rewriter& rewriter) {
  const Value& list = *slice.input(operand);
  if (list.constant()) return;
  SizeTracer tracer(*slice.input(0));
  const Type& x = tracer.TypeOf(*slice.input(0));
  std::optional<Dims> bounds = tracer.TypeOf(list).elements;
  if (!bounds) return;
  const size_t count = bounds->size();
  const std::optional<Dims> axes =
      slice.input(3) ? KnownElements(slice.input(3)) : ToDims(FirstAxes(std::ssize(*bounds)));
  const std::optional<Dims> steps = slice.input(4) ? KnownElements(slice.input(4)) : Dims(count, 1);
  if (!axes || !steps || axes->size() != count || steps->size() != count) return;
  for (size_t i = 0; i < count; ++i) {
    if (!(*axes)[i].IsNumber() || (*steps)[i].LowerBound() < 1) continue;
    (*bounds)[i] = FromTheEnd((*bounds)[i], x.dim((*axes)[i].number()), list.dtype());
  }
  if (const std::optional<Ints> numbers = ToNumbers(*bounds)) {
    const Tensor fixed = Tensor::FromInts(list.dtype(), {std::ssize(*numbers)}, *numbers);
    rewriter.Rewrite(slice, [&] { rewriter.SetInput(slice, operand, rewriter.Constant(fixed)); });
  }
}

void Run(PassContext& context) {
  Rewriter& rewriter = context.rewriter();
  LearnSizeFacts(rewriter);
  std::vector<std::pair<const Node*, Verdict>> refusals;
  for (uint64_t settled = UINT64_MAX; settled != rewriter.count();) {
    settled = rewriter.count();
    refusals.clear();
    rewriter.ForEachNode([&](Node& node) {
      FoldKnownResults(node, rewriter);
      if (node.erased()) return;
      if (node.Is("Reshape") && !node.input(1)->constant()) {
        const Verdict verdict = FixReshapeTarget(node, rewriter);
        if (!verdict) refusals.emplace_back(&node, verdict);
      } else if (node.Is("Expand") && !node.input(1)->constant()) {
        FixExpandTarget(node, rewriter);
      } else if (node.Is("Slice")) {
        for (const size_t operand : {1, 2}) FixSliceBounds(node, operand, rewriter);
      }
    });
    ComputeSizesOnce(rewriter, context.target());
  }
  for (const auto& [node, verdict] : refusals) context.Require(*node, "constant_target", verdict);
}

}  // namespace

PassDef ShapeArithmeticPass() {
  return PassDef("shape_arithmetic_pass",
                 "Turns arithmetic on shapes into constants where dynamic sizes can stay dynamic, "
                 "and computes the rest once.")
      .Example("Reshape(x, Concat(Slice(Shape(x), [0], [2]), [12, 64]))",
               "Reshape(x, [0, 0, 12, 64])")
      .Runs(Numerics::kExact, {"constant_target"}, Run);
}

}  // namespace tenon::movement
