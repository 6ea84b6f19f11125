#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <vector>

#include "eval/indexing.h"
#include "eval/tensor/families.h"
#include "eval/tensor/moves.h"

namespace tenon {
namespace {

// What Compress and Unique select from: operand 0 along the node's axis, or else flattened.
struct Slices {
  Tensor tensor;
  int64_t axis;
};

Slices SlicesOf(const KernelContext& context) {
  const Tensor& input = context.In(0);
  const Attribute* axis = context.node().FindAttr("axis");
  if (!axis) return {input.Reshaped({input.size()}), 0};
  return {input, NormalizeAxis(axis->AsInt(), input.rank())};
}

Ints NonZeroOffsets(const Tensor& tensor) {
  const std::vector<double> values = tensor.ToDoubles();
  Ints offsets;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    if (values[i] != 0) offsets.push_back(i);
  }
  return offsets;
}

void Compress(KernelContext& context) {
  const auto [tensor, axis] = SlicesOf(context);
  Ints kept = NonZeroOffsets(context.In(1));
  std::erase_if(kept, [size = tensor.dim(axis)](int64_t index) { return index >= size; });
  context.Set(0, TakeAlong(tensor, axis, kept));
}

void NonZero(KernelContext& context) {
  const Tensor input = context.In(0).rank() == 0 ? context.In(0).Reshaped({1}) : context.In(0);
  Ints offsets = NonZeroOffsets(input);
  const auto count = static_cast<int64_t>(offsets.size());
  int64_t* coordinates = context.Allocate(0, {input.rank(), count}).mutable_data<int64_t>();
  for (int64_t axis = input.rank(); axis-- > 0;) {
    const int64_t size = input.dim(axis);
    for (int64_t i = 0; i < count; ++i) {
      coordinates[axis * count + i] = offsets[i] % size;
      offsets[i] /= size;
    }
  }
}

// Integers that are ordered as the elements are. Zeros of either sign are one value, and so are all
// NaNs, which come last.
Ints SortKeys(const Tensor& tensor) {
  constexpr int64_t kMax = std::numeric_limits<int64_t>::max();
  if (!IsFloat(tensor.dtype())) {
    Ints keys = tensor.ToInts();
    if (tensor.dtype() == DType::kUInt64) {
      for (int64_t& key : keys) key ^= ~kMax;
    }
    return keys;
  }
  Ints keys;
  keys.reserve(tensor.size());
  for (const double value : tensor.ToDoubles()) {
    const auto magnitude = std::bit_cast<int64_t>(std::abs(value));
    keys.push_back(std::isnan(value) ? kMax : value < 0 ? -magnitude : magnitude);
  }
  return keys;
}

void Unique(KernelContext& context) {
  const auto [tensor, axis] = SlicesOf(context);
  const int64_t count = tensor.dim(axis);
  context.CheckSize(DType::kInt64, {count});
  Ints axis_first = FirstAxes(tensor.rank());
  std::rotate(axis_first.begin(), axis_first.begin() + axis, axis_first.begin() + axis + 1);
  const Ints keys = SortKeys(Transposed(tensor, axis_first));
  const int64_t length = count == 0 ? 0 : tensor.size() / count;
  const auto less = [&](int64_t a, int64_t b) {
    const int64_t* first = keys.data() + a * length;
    const int64_t* second = keys.data() + b * length;
    return std::lexicographical_compare(first, first + length, second, second + length);
  };
  Ints order = FirstAxes(count);
  std::stable_sort(order.begin(), order.end(), less);

  // Each set of equal slices is known by the first of them.
  Ints firsts;
  Ints first_of(count);
  for (const int64_t slice : order) {
    if (firsts.empty() || less(firsts.back(), slice)) firsts.push_back(slice);
    first_of[slice] = firsts.back();
  }
  if (context.node().Int("sorted") == 0) std::stable_sort(firsts.begin(), firsts.end());

  Ints place(count);
  for (size_t i = 0; i < firsts.size(); ++i) place[firsts[i]] = static_cast<int64_t>(i);
  Ints inverse(count);
  Ints counts(firsts.size());
  for (int64_t slice = 0; slice < count; ++slice) {
    inverse[slice] = place[first_of[slice]];
    ++counts[inverse[slice]];
  }
  context.Set(0, TakeAlong(tensor, axis, firsts));
  context.Set(1, Tensor::OfInts(firsts));
  context.Set(2, Tensor::OfInts(inverse));
  context.Set(3, Tensor::OfInts(counts));
}

}  // namespace

void AddSelectingKernels(KernelRegistry& kernels) {
  kernels.Add("Compress", Compress);
  kernels.Add("NonZero", NonZero);
  kernels.Add("Unique", Unique);
}

}  // namespace tenon
