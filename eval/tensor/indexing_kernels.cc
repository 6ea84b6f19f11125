#include <cmath>
#include <cstring>
#include <string>
#include <vector>

#include "eval/indexing.h"
#include "eval/tensor/families.h"
#include "eval/tensor/moves.h"
#include "support/make_error.h"

namespace tenon {
namespace {

// The places in the data that an index tensor names: `length` elements from each of `starts`.
struct Runs {
  Ints starts;
  int64_t length = 1;
};

Runs IndexedElements(const KernelContext& context) {
  const Tensor& data = context.In(0);
  const Tensor& indices = context.In(1);
  if (indices.size() == 0) return {};
  const int64_t axis = NormalizeAxis(context.node().Int("axis"), data.rank());
  const Ints strides = RowMajorStrides(data.shape());
  const int64_t size = data.dim(axis);
  Runs runs{indices.ToInts()};
  Ints position(data.rank());
  for (int64_t& start : runs.starts) {
    start =
        OffsetOf(position, strides) + (CheckedIndex(start, size) - position[axis]) * strides[axis];
    NextIndex(position, indices.shape());
  }
  return runs;
}

// `moved` is the number of elements that are read or written in all.
Runs IndexedSlices(const KernelContext& context, int64_t batch_dims, int64_t moved) {
  const Tensor& data = context.In(0);
  const Ints indices = context.In(1).ToInts();
  const int64_t depth = context.In(1).dim(-1);
  if (moved == 0 && indices.empty()) return {};
  const int64_t count = SizeBetween(context.In(1).shape(), 0, context.In(1).rank() - 1);
  const int64_t per_batch = count / SizeBetween(data.shape(), 0, batch_dims);
  Runs runs{Ints(count), moved / count};
  for (int64_t i = 0; i < count; ++i) {
    int64_t slice = i / per_batch;
    for (int64_t level = 0; level < depth; ++level) {
      const int64_t size = data.dim(batch_dims + level);
      slice = slice * size + CheckedIndex(indices[i * depth + level], size);
    }
    runs.starts[i] = slice * runs.length;
  }
  return runs;
}

void GatherRuns(const Tensor& data, const Runs& runs, Tensor& result) {
  if (result.size() == 0) return;
  const size_t width = ByteWidth(data.dtype());
  std::byte* to = result.mutable_bytes();
  for (const int64_t start : runs.starts) {
    std::memcpy(to, data.bytes() + start * width, runs.length * width);
    to += runs.length * width;
  }
}

void Gather(KernelContext& context) {
  const Tensor& data = context.In(0);
  const int64_t axis = NormalizeAxis(context.node().Int("axis"), data.rank());
  Ints positions = context.In(1).ToInts();
  for (int64_t& position : positions) position = CheckedIndex(position, data.dim(axis));
  context.Set(0, TakeAlong(data, axis, positions).Reshaped(context.OutShape()));
}

void GatherElements(KernelContext& context) {
  GatherRuns(context.In(0), IndexedElements(context), context.Allocate());
}

void GatherNd(KernelContext& context) {
  Tensor& result = context.Allocate();
  const Runs runs = IndexedSlices(context, context.node().Int("batch_dims"), result.size());
  GatherRuns(context.In(0), runs, result);
}

enum class Reduction : std::uint8_t { kAdd, kMul, kMax, kMin };

Reduction ParseReduction(const std::string& name) {
  if (name == "add") return Reduction::kAdd;
  if (name == "mul") return Reduction::kMul;
  return name == "max" ? Reduction::kMax : Reduction::kMin;
}

double Combine(Reduction reduction, double a, double b) {
  if (reduction == Reduction::kAdd) return a + b;
  if (reduction == Reduction::kMul) return a * b;
  return std::isnan(b) || (reduction == Reduction::kMax ? a < b : b < a) ? b : a;
}

// Sums and products wrap around.
int64_t Combine(Reduction reduction, int64_t a, int64_t b, bool is_signed) {
  const auto bits_a = static_cast<uint64_t>(a);
  const auto bits_b = static_cast<uint64_t>(b);
  if (reduction == Reduction::kAdd) return static_cast<int64_t>(bits_a + bits_b);
  if (reduction == Reduction::kMul) return static_cast<int64_t>(bits_a * bits_b);
  const bool less = is_signed ? a < b : bits_a < bits_b;
  return less == (reduction == Reduction::kMax) ? b : a;
}

// Each update is rounded to the element type before the next one to the same place is applied.
void ReduceRuns(Reduction reduction, const Tensor& updates, const Runs& runs, Tensor& result) {
  const bool is_float = IsFloat(result.dtype());
  const bool is_signed = IsSigned(result.dtype());
  int64_t from = 0;
  for (const int64_t start : runs.starts) {
    for (int64_t to = start; to < start + runs.length; ++to, ++from) {
      if (is_float) {
        const double value = Combine(reduction, result.DoubleAt(to), updates.DoubleAt(from));
        result.WriteDoubles(to, 1, &value);
      } else {
        const int64_t value = Combine(reduction, result.IntAt(to), updates.IntAt(from), is_signed);
        result.WriteInts(to, 1, &value);
      }
    }
  }
}

void OverwriteRuns(const Tensor& updates, const Runs& runs, Tensor& result) {
  if (updates.size() == 0) return;
  const size_t width = ByteWidth(result.dtype());
  const std::byte* from = updates.bytes();
  for (const int64_t start : runs.starts) {
    std::memcpy(result.mutable_bytes() + start * width, from, runs.length * width);
    from += runs.length * width;
  }
}

void SetScattered(KernelContext& context, const Runs& runs) {
  Tensor result = context.In(0).Copy();
  const std::string& reduction = context.node().String("reduction");
  if (reduction == "none") {
    OverwriteRuns(context.In(2), runs, result);
  } else {
    ReduceRuns(ParseReduction(reduction), context.In(2), runs, result);
  }
  context.Set(0, result);
}

void ScatterElements(KernelContext& context) { SetScattered(context, IndexedElements(context)); }

void ScatterNd(KernelContext& context) {
  SetScattered(context, IndexedSlices(context, 0, context.In(2).size()));
}

void TensorScatter(KernelContext& context) {
  const Tensor& cache = context.In(0);
  const Tensor& update = context.In(1);
  if (update.size() == 0) return context.Set(0, cache);
  const int64_t axis = NormalizeAxis(context.node().Int("axis"), cache.rank());
  const bool circular = context.node().String("mode") == "circular";
  const int64_t capacity = cache.dim(axis);
  const int64_t length = update.dim(axis);
  const int64_t rows_per_batch = SizeBetween(cache.shape(), 1, axis);

  Runs runs{{}, SizeBetween(cache.shape(), axis + 1, cache.rank())};
  for (int64_t row = 0; row < cache.dim(0) * rows_per_batch; ++row) {
    const int64_t first = context.Has(2) ? context.In(2).IntAt(row / rows_per_batch) : 0;
    if (!circular && (first < 0 || first > capacity - length)) {
      throw OutOfRange("{} steps written at {} do not fit a cache of {}", length, first, capacity);
    }
    for (int64_t step = 0; step < length; ++step) {
      const int64_t position = (first % capacity + capacity + step) % capacity;
      runs.starts.push_back((row * capacity + position) * runs.length);
    }
  }
  Tensor result = cache.Copy();
  OverwriteRuns(update, runs, result);
  context.Set(0, result);
}

}  // namespace

void AddIndexingKernels(KernelRegistry& kernels) {
  kernels.Add("Gather", Gather);
  kernels.Add("GatherElements", GatherElements);
  kernels.Add("GatherND", GatherNd);
  kernels.Add("ScatterElements", ScatterElements);
  kernels.Add("ScatterND", ScatterNd);
  kernels.Add("TensorScatter", TensorScatter);
}

}  // namespace tenon
