#include "backends/cpu/kernels/products.h"

#include <algorithm>

#include "backends/cpu/kernels/parallel.h"
#include "support/errors.h"

namespace tenon::cpu {
namespace {

// Multiply-adds that take about as long as touching one element.
constexpr int64_t kProductsPerElement = 8;

// Calls `body(first, end)` on pieces of [0, count), of `products` multiply-adds an item. Cores
// differ in speed from moment to moment, so a long job is cut finer than one piece a thread, for as
// long as a piece keeps `least` items.
void InPieces(int threads, int64_t count, int64_t products, int64_t least,
              llvm::function_ref<void(int64_t, int64_t)> body) {
  constexpr int64_t kLeastProducts = 2 << 20, kMostPerThread = 8;
  least = std::max(least, kLeastProducts / products);
  const int64_t cost = products / kProductsPerElement + 1;
  const int64_t pieces = threads * std::min(count / threads / least, kMostPerThread);
  if (threads == 1 || pieces <= threads) return ParallelFor(threads, count, cost, body);
  ParallelForEach(threads, pieces, cost * least, [&](int64_t piece) {
    body(count * piece / pieces, count * (piece + 1) / pieces);
  });
}

}  // namespace

void MultiplyInParallel(int threads, const MatrixProduct& product) {
  const int64_t width = PanelWidth(), panels = (product.columns + width - 1) / width;
  // Each piece reads the whole of one factor, which had better be the smaller.
  constexpr int64_t kLeastRows = 96, kLeastColumns = 96;
  if (product.rows > product.columns || (panels < threads * 4 && product.rows >= threads * 12)) {
    return InPieces(threads, product.rows, product.columns * product.depth, kLeastRows,
                    [&](int64_t first, int64_t end) {
                      MatrixProduct part = product;
                      part.rows = end - first;
                      part.a += first * part.a_step;
                      if (part.row_offsets) part.row_offsets += first;
                      part.c += first * part.c_step;
                      if (part.addend) part.addend += first * part.c_step;
                      Multiply(part);
                    });
  }
  InPieces(threads, panels, width * product.depth * (product.rows + 2),
           (kLeastColumns + width - 1) / width, [&](int64_t first, int64_t end) {
             MatrixProduct part = product;
             part.columns = std::min(end * width, product.columns) - first * width;
             part.b.data += first * part.b.panel_step;
             part.c += first * width;
             if (part.bias) part.bias += first * width;
             if (part.addend) part.addend += first * width;
             Multiply(part);
           });
}

PackedOperand PackedMatrices(const KernelRequest& request, size_t input, int64_t count,
                             int64_t depth, int64_t columns, bool transposed,
                             ScratchPlan& scratch) {
  const int64_t width = PanelWidth(), panels = (columns + width - 1) / width;
  const int64_t row_step = transposed ? 1 : columns, column_step = transposed ? depth : 1;
  const auto pack = [=, threads = request.threads](const std::byte* from, float* to) {
    ParallelFor(threads, count * panels, depth * width, [&](int64_t first, int64_t end) {
      for (int64_t item = first; item < end; ++item) {
        const int64_t column = item % panels * width;
        const float* matrix =
            reinterpret_cast<const float*>(from) + item / panels * depth * columns;
        PackPanels(matrix + column * column_step, depth, std::min(width, columns - column),
                   row_step, column_step, to + item * depth * width);
      }
    });
  };
  return {request,
          input,
          Format("panels {} {} {}", depth, columns, transposed),
          count * PackedSize(depth, columns),
          pack,
          scratch};
}

}  // namespace tenon::cpu
