// Reductions and global pools. Each run of neighbouring axes is reduced in one pass over memory.

#include <algorithm>
#include <cmath>
#include <functional>
#include <type_traits>
#include <vector>

#include "backends/cpu/kernels/kernel_table.h"
#include "backends/cpu/kernels/operands.h"
#include "backends/cpu/kernels/parallel.h"
#include "backends/cpu/simd/rows.h"
#include "eval/indexing.h"
#include "ops/math/reduce_ops.h"
#include "runtime/lowering/layout.h"
#include "support/make_error.h"

namespace tenon::cpu {
namespace {

// [outer, size, inner] becomes [outer, inner].
struct Stage {
  int64_t outer = 1;
  int64_t size = 1;
  int64_t inner = 1;
  ScratchPlan::Part result = {};

  void Run(int threads, Reduction reduction, float divisor, const float* x, float* y) const {
    const RowRoutines& rows = Rows();
    if (inner == 1) {
      return ParallelFor(threads, outer, size, [&](int64_t first, int64_t end) {
        for (int64_t i = first; i < end; ++i)
          y[i] = rows.reduce(reduction, x + i * size, size) / divisor;
      });
    }
    constexpr int64_t kChunk = 64;
    const int64_t chunks = (inner + kChunk - 1) / kChunk;
    ParallelFor(threads, outer * chunks, size * std::min(inner, kChunk),
                [&](int64_t first, int64_t end) {
                  for (int64_t item = first; item < end; ++item) {
                    const int64_t slab = item / chunks, column = item % chunks * kChunk;
                    rows.reduce_columns(reduction, x + slab * size * inner + column, size, inner,
                                        std::min(kChunk, inner - column), divisor,
                                        y + slab * inner + column);
                  }
                });
  }

  template <typename T, typename Combine>
  void Fold(const void* x, void* y, Combine combine) const {
    const auto* from = static_cast<const T*>(x);
    auto* to = static_cast<T*>(y);
    for (int64_t slab = 0; slab < outer; ++slab, to += inner) {
      std::copy_n(from, inner, to);
      from += inner;
      for (int64_t term = 1; term < size; ++term) {
        for (int64_t i = 0; i < inner; ++i) to[i] = combine(to[i], *from++);
      }
    }
  }

  // Sums and products wrap around, as unsigned ones do.
  template <typename T>
  void RunOnIntegers(Reduction reduction, bool multiplies, const void* x, void* y) const {
    using Unsigned = std::make_unsigned_t<T>;
    if (multiplies) return Fold<Unsigned>(x, y, std::multiplies());
    if (reduction == Reduction::kMax) return Fold<T>(x, y, std::ranges::max);
    if (reduction == Reduction::kMin) return Fold<T>(x, y, std::ranges::min);
    Fold<Unsigned>(x, y, std::plus());
  }
};

Kernel Reduce(const KernelRequest& request, const std::vector<bool>& logical_axes) {
  const TensorSpec& x = request.inputs[0];
  Ints shape = PhysicalShape(x.shape, x.layout);
  std::vector<bool> reduced(shape.size());
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    reduced[PhysicalAxis(axis, x.rank(), x.layout)] = logical_axes[axis];
  }

  ScratchPlan scratch;
  std::vector<Stage> stages;
  for (int64_t end = std::ssize(shape); end > 0; --end) {
    int64_t first = end;
    // The rows of a large image are reduced apart, so that threads can share them.
    constexpr int64_t kLeastPixels = 1024, kLeastWidth = 16;
    const auto leaves_rows = [&] {
      const int64_t width = SizeBetween(shape, first, end);
      return SizeBetween(shape, end, std::ssize(shape)) > 1 && width >= kLeastWidth &&
             shape[first - 1] > 1 && width * shape[first - 1] >= kLeastPixels;
    };
    while (first > 0 && (reduced[first - 1] || shape[first - 1] == 1) && !leaves_rows()) --first;
    const int64_t size = SizeBetween(shape, first, end);
    if (size > 1) {
      if (!stages.empty())
        stages.back().result = scratch.Bytes(ElementCount(shape) * ByteWidth(x.dtype));
      stages.push_back(
          {SizeBetween(shape, 0, first), size, SizeBetween(shape, end, std::ssize(shape))});
      std::fill(shape.begin() + first, shape.begin() + end, 1);
    }
    end = std::min(end, first + 1);
  }
  if (stages.empty()) return Kernel::View();

  const std::string& op = request.node.op().id;
  const Reduction reduction = op.find("Max") != op.npos ? Reduction::kMax
                              : op == "ReduceMin"       ? Reduction::kMin
                                                        : Reduction::kSum;
  const bool averages = op == "ReduceMean" || op == "GlobalAveragePool";
  const bool multiplies = op == "ReduceProd";
  int64_t terms = 1;
  for (const Stage& stage : stages) terms *= averages ? stage.size : 1;
  // A product with the reciprocal would not make 1 of 41 ones.
  const auto divisor = static_cast<float>(terms);
  const auto run = [=, dtype = x.dtype, threads = request.threads](const Buffers& buffers) {
    const float* from = buffers.In(0);
    for (const Stage& stage : stages) {
      const bool is_last = &stage == &stages.back();
      float* to = is_last ? buffers.Out() : stage.result.In(buffers);
      if (dtype == DType::kFloat32) {
        stage.Run(threads, reduction, is_last ? divisor : 1, from, to);
      } else if (dtype == DType::kInt64) {
        stage.RunOnIntegers<int64_t>(reduction, multiplies, from, to);
      } else {
        stage.RunOnIntegers<int32_t>(reduction, multiplies, from, to);
      }
      from = to;
    }
  };
  return Kernel::Running(run, scratch.byte_size());
}

Verdict SupportsProduct(const Node& node) {
  if (node.input(0)->dtype() == DType::kFloat32) return Verdict::No("it multiplies floats");
  return OnIndicesOrFloat32(node);
}

Convention ReduceConvention(const Node& node, Layout hint) {
  return KeepsLayoutGiven({1})(node, node.Int("keepdims") != 0 ? hint : Layout::kPlain);
}

Kernel MakeReduce(const KernelRequest& request) {
  const TensorSpec& x = request.inputs[0];
  if (x.size() == 0) throw Unimplemented("there is nothing to reduce");
  const Ints axes = request.Has(1) ? request.inputs[1].contents.ToInts() : Ints();
  return Reduce(request, math::ReducedAxes(request.node, axes, x.rank()));
}

Kernel MakeGlobalPool(const KernelRequest& request) {
  std::vector<bool> spatial(request.inputs[0].rank(), true);
  spatial[0] = spatial[1] = false;
  return Reduce(request, spatial);
}

// NaN counts as the extreme.
Kernel MakeArgExtreme(const KernelRequest& request) {
  const TensorSpec& x = request.inputs[0];
  const int64_t axis = NormalizeAxis(request.node.Int("axis"), x.rank());
  const int64_t size = x.shape[axis], inner = SizeBetween(x.shape, axis + 1, x.rank());
  const float sign = request.node.Is("ArgMax") ? 1 : -1;
  const bool backwards = request.node.Int("select_last_index") != 0;
  return Kernel::Running(
      [=, lines = x.size() / size, threads = request.threads](const Buffers& buffers) {
        ParallelFor(threads, lines, 4 * size, [&](int64_t first, int64_t end) {
          for (int64_t line = first; line < end; ++line) {
            const float* values = buffers.In(0) + line / inner * size * inner + line % inner;
            int64_t best = backwards ? size - 1 : 0;
            float extreme = sign * values[best * inner];
            for (int64_t step = 1; step < size && !std::isnan(extreme); ++step) {
              const int64_t at = backwards ? size - 1 - step : step;
              if (sign * values[at * inner] <= extreme) continue;
              best = at;
              extreme = sign * values[at * inner];
            }
            buffers.Out<int64_t>()[line] = best;
          }
        });
      });
}

}  // namespace

void AddReduceKernels(KernelTable& table) {
  for (const char* op : {"ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum"}) {
    table[op] = {MakeReduce, OnIndicesOrFloat32, ReduceConvention, /*takes_empty_operands=*/true};
  }
  table["ReduceMean"].supports = FirstIsFloat32;
  table["ReduceProd"].supports = SupportsProduct;
  table["GlobalAveragePool"] = table["GlobalMaxPool"] = {MakeGlobalPool, OnFloat32, KeepsLayout};
  table["ArgMax"] = table["ArgMin"] = {MakeArgExtreme, FirstIsFloat32};
}

}  // namespace tenon::cpu
