#include <algorithm>
#include <cstring>

#include "eval/indexing.h"
#include "eval/tensor/families.h"
#include "eval/tensor/moves.h"

namespace tenon {
namespace {

// Floats are computed in float64, which is as wide as any stash_type, and rounded once.
void Range(KernelContext& context) {
  Tensor& result = context.Allocate();
  if (IsFloat(result.dtype())) {
    const double start = context.In(0).DoubleAt(0);
    const double delta = context.In(2).DoubleAt(0);
    for (int64_t i = 0; i < result.size(); ++i) {
      const double value = start + static_cast<double>(i) * delta;
      result.WriteDoubles(i, 1, &value);
    }
    return;
  }
  const int64_t start = context.In(0).IntAt(0);
  const int64_t delta = context.In(2).IntAt(0);
  for (int64_t i = 0; i < result.size(); ++i) {
    const int64_t value = start + i * delta;
    result.WriteInts(i, 1, &value);
  }
}

void ConstantOfShape(KernelContext& context) {
  const Tensor value = InWholeBytes(context.node().Attr("value").AsTensor());
  Tensor result = Tensor::Allocate(value.dtype(), context.OutShape());
  FillWith(result, value);
  context.Set(0, result.Cast(context.OutDType()));
}

void EyeLike(KernelContext& context) {
  Tensor result = Tensor::Zeros(context.OutDType(), context.OutShape());
  const int64_t rows = result.dim(0);
  const int64_t columns = result.dim(1);
  const int64_t k = std::clamp(context.node().Int("k"), -rows, columns);
  const int64_t one = 1;
  for (int64_t row = std::max<int64_t>(-k, 0); row < rows && row + k < columns; ++row) {
    result.WriteInts(row * columns + row + k, 1, &one);
  }
  context.Set(0, result);
}

// An index outside [-depth, depth) is no error: its values are all off.
void OneHot(KernelContext& context) {
  Tensor& result = context.Allocate();
  if (result.size() == 0) return;
  const Tensor values = context.In(2).Reshaped({2});
  FillWith(result, SliceAlong(values, 0, 0, 1));
  const size_t width = ByteWidth(result.dtype());
  const int64_t axis = NormalizeAxis(context.node().Int("axis"), result.rank());
  const int64_t depth = result.dim(axis);
  const int64_t inner = SizeBetween(result.shape(), axis + 1, result.rank());
  const Ints indices = context.In(0).ToInts();
  for (int64_t i = 0; i < context.In(0).size(); ++i) {
    const int64_t index = indices[i] < 0 ? indices[i] + depth : indices[i];
    if (index < 0 || index >= depth) continue;
    const int64_t offset = ((i / inner) * depth + index) * inner + i % inner;
    std::memcpy(result.mutable_bytes() + offset * width, values.bytes() + width, width);
  }
}

void Trilu(KernelContext& context) {
  const size_t width = ByteWidth(context.OutDType());
  Tensor result = context.In(0).Copy();
  const int64_t rows = result.dim(-2);
  const int64_t columns = result.dim(-1);
  const int64_t k = std::clamp(context.Has(1) ? context.In(1).IntAt(0) : 0, -rows, columns);
  const bool upper = context.node().Int("upper") != 0;
  for (int64_t row = 0; row * columns < result.size(); ++row) {
    const int64_t diagonal = row % rows + k;
    const int64_t first = upper ? 0 : std::clamp<int64_t>(diagonal + 1, 0, columns);
    const int64_t last = upper ? std::clamp<int64_t>(diagonal, 0, columns) : columns;
    std::memset(result.mutable_bytes() + (row * columns + first) * width, 0,
                (last - first) * width);
  }
  context.Set(0, result);
}

}  // namespace

void AddGeneratingKernels(KernelRegistry& kernels) {
  kernels.Add("Range", Range);
  kernels.Add("ConstantOfShape", ConstantOfShape);
  kernels.Add("EyeLike", EyeLike);
  kernels.Add("OneHot", OneHot);
  kernels.Add("Trilu", Trilu);
}

}  // namespace tenon
