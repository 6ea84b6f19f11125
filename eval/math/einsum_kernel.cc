// Operands are multiplied two at a time, and a label is summed as soon as nothing later needs it.
// So a chain of matrices costs what its products do.
#include <map>
#include <utility>
#include <vector>

#include "eval/indexing.h"
#include "eval/math/families.h"
#include "eval/math/numbers.h"
#include "ops/math/einsum_equation.h"

namespace tenon::math {
namespace {

using LabelSizes = std::map<int64_t, int64_t>;

template <typename T>
struct Factor {
  Ints labels;
  Ints shape;
  std::vector<T> values;
};

// For each label, how far a step along it moves: not at all where the array lacks it or is
// broadcast, and along the diagonal where the array has it twice.
Ints StridesAlong(const LabelSizes& sizes, const Ints& labels, const Ints& shape) {
  const Ints axis_strides = RowMajorStrides(shape);
  Ints strides;
  for (const auto& [label, size] : sizes) {
    strides.push_back(0);
    for (size_t axis = 0; axis < labels.size(); ++axis) {
      if (labels[axis] == label && shape[axis] != 1) strides.back() += axis_strides[axis];
    }
  }
  return strides;
}

void AddSizes(LabelSizes& sizes, const Ints& labels, const Ints& shape) {
  for (size_t axis = 0; axis < labels.size(); ++axis) {
    int64_t& size = sizes.try_emplace(labels[axis], 1).first->second;
    if (size == 1) size = shape[axis];
  }
}

// The product of `a` and `b`, summed over every label but those `kept`.
template <typename T>
Factor<T> Contract(const KernelContext& context, const Factor<T>& a, const Factor<T>& b,
                   const LabelSizes& sizes, Ints kept) {
  Factor<T> c = {std::move(kept), {}, {}};
  for (const int64_t label : c.labels) c.shape.push_back(sizes.at(label));
  context.CheckSize(context.OutDType(), c.shape);
  c.values.resize(ElementCount(c.shape));

  const Ints a_strides = StridesAlong(sizes, a.labels, a.shape);
  const Ints b_strides = StridesAlong(sizes, b.labels, b.shape);
  const Ints c_strides = StridesAlong(sizes, c.labels, c.shape);
  Ints space;
  for (const auto& [label, size] : sizes) space.push_back(size);
  Ints index(space.size());
  do {
    c.values[OffsetOf(index, c_strides)] +=
        Times(a.values[OffsetOf(index, a_strides)], b.values[OffsetOf(index, b_strides)]);
  } while (NextIndex(index, space));
  return c;
}

template <typename T>
void Einsum(KernelContext& context) {
  Ints ranks;
  for (size_t input = 0; input < context.input_count(); ++input) {
    if (context.In(input).size() == 0) {
      return context.Set(0, Tensor::Zeros(context.OutDType(), context.OutShape()));
    }
    ranks.push_back(context.In(input).rank());
  }
  const EinsumEquation equation = *EinsumEquation::Parse(context.node().String("equation"), ranks);

  Factor<T> product = {{}, {}, {T{1}}};
  for (size_t input = 0; input < context.input_count(); ++input) {
    const Tensor& tensor = context.In(input);
    const Factor<T> operand = {equation.input(input), tensor.shape(), ReadAll<T>(tensor)};
    LabelSizes sizes;
    AddSizes(sizes, product.labels, product.shape);
    AddSizes(sizes, operand.labels, operand.shape);
    Ints kept;
    for (const auto& [label, size] : sizes) {
      if (equation.IsNeededAfter(label, input)) kept.push_back(label);
    }
    const bool is_last = input + 1 == context.input_count();
    product = Contract(context, product, operand, sizes, is_last ? equation.output() : kept);
  }
  WriteAll(context.Allocate(), product.values);
}

}  // namespace

void AddEinsumKernel(KernelRegistry& kernels) {
  AddKernel(kernels, "Einsum", FloatsOr(Einsum<double>, Einsum<Wide>));
}

}  // namespace tenon::math
