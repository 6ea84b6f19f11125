#include "backends/cpu/kernels/products.h"

#include <algorithm>

#include "backends/cpu/kernels/parallel.h"
#include "support/make_error.h"

namespace tenon::cpu {
namespace {

// Multiply-adds that take about as long as touching one element.
constexpr int64_t kProductsPerElement = 8;

// Each piece of a product reads the whole of one factor, so pieces are larger if that one does not
// stay in the second-level cache. `unit` is a whole number of any tiles.
int64_t PieceFor(int64_t unit, int64_t shared_floats) {
  const int64_t cached_floats = PanelWidth() == 16 ? 128 << 10 : 64 << 10;
  return shared_floats <= cached_floats ? unit : 2 * unit;
}

}  // namespace

void MultiplyInParallel(int threads, const MatrixProduct& p) {
  constexpr int64_t kFewWeights = 64 << 10;
  const int64_t width = PanelWidth(), panels = (p.columns + width - 1) / width;
  if (p.rows > p.columns || (panels < threads * 6 && p.rows >= threads * 12)) {
    return ParallelInPieces(
        threads, p.rows, p.columns * p.depth / kProductsPerElement + 1,
        p.columns * p.depth <= kFewWeights ? 12 : PieceFor(24, p.columns * p.depth),
        [&](int64_t first, int64_t end) { Multiply(p.Rows(first, end)); });
  }
  // With enough rows for each thread, it keeps to a band of them: most likely the one that it
  // wrote.
  constexpr int64_t kLeastBandRows = 72;
  const int64_t bands = p.rows >= threads * kLeastBandRows ? threads : 1, rows = p.rows / bands;
  ParallelInPieces(threads, bands * panels, width * p.depth * (rows + 2) / kProductsPerElement + 1,
                   PieceFor(width == 16 ? 4 : 6, rows * p.depth), [&](int64_t first, int64_t end) {
                     for (int64_t band = first / panels; band * panels < end; ++band) {
                       Multiply(p.Rows(p.rows * band / bands, p.rows * (band + 1) / bands)
                                    .Columns(std::max<int64_t>(first - band * panels, 0),
                                             std::min(end - band * panels, panels)));
                     }
                   });
}

// Shares the strips of columns among threads, for as many rows at a time as stay in cache.
void MultiplyInParallel(int threads, const BlockedProduct& p, std::byte* scratch) {
  constexpr int64_t kStrip = BlockedProduct::kStripColumns, kCachedBytes = 384 << 10;
  constexpr int64_t kLeastRows = 48, kLeastFloatRows = 144, kRowUnit = 6;
  // A few rows are bound by memory. Their shares must be even, and long enough to stream.
  constexpr int64_t kPanel = BlockedMatrix::kPanelColumns, kStreamedPanels = 64;
  if (p.rows <= kRowUnit) {
    return ParallelInPieces(
        threads, (p.columns + kPanel - 1) / kPanel, kPanel * p.depth * (p.rows + 2) / 8,
        kStreamedPanels, [&](int64_t first, int64_t end) {
          Multiply(p, {0, p.rows, first * kPanel, std::min(end * kPanel, p.columns)},
                   scratch + PartNumber() * p.scratch_bytes());
        });
  }
  const int64_t strips = (p.columns + kStrip - 1) / kStrip;
  const int64_t most_rows = p.rounded ? std::max(kCachedBytes / p.rounded_row_bytes(), kLeastRows)
                                      : std::max(kCachedBytes / 4 / p.depth, kLeastFloatRows);
  int64_t bands = (p.rows + most_rows - 1) / most_rows;
  // A few strips do not come out even.
  if (strips < 8 * threads && strips * bands % threads != 0 && p.rows >= kLeastRows * threads)
    bands = (bands + threads - 1) / threads * threads;
  const int64_t rows = ((p.rows + bands - 1) / bands + kRowUnit - 1) / kRowUnit * kRowUnit;
  bands = (p.rows + rows - 1) / rows;
  const int64_t cost = kStrip * p.depth * (std::min(rows, p.rows) + 2) / (p.rounded ? 16 : 8);
  ParallelInPieces(threads, bands * strips, cost, /*unit=*/1, [&](int64_t first, int64_t end) {
    while (first < end) {
      const int64_t row = first / strips * rows, strip = first % strips;
      const int64_t taken = std::min(strips - strip, end - first);
      Multiply(p,
               {row, std::min(row + rows, p.rows), strip * kStrip,
                std::min((strip + taken) * kStrip, p.columns)},
               scratch + PartNumber() * p.scratch_bytes());
      first += taken;
    }
  });
}

void PackMatrices(int threads, const float* from, int64_t count, int64_t depth, int64_t columns,
                  bool transposed, float* to) {
  const int64_t width = PanelWidth(), panels = (columns + width - 1) / width;
  const int64_t row_step = transposed ? 1 : columns, column_step = transposed ? depth : 1;
  // Enough neighbours at a time to read a row by whole cache lines.
  constexpr int64_t kPanels = 16;
  ParallelFor(threads, count * panels, depth * width, [&](int64_t first, int64_t end) {
    while (first < end) {
      const int64_t panel = first % panels,
                    taken = std::min({kPanels, panels - panel, end - first});
      const int64_t column = panel * width;
      PackPanels(from + first / panels * depth * columns + column * column_step, depth,
                 std::min(taken * width, columns - column), row_step, column_step,
                 to + first * depth * width);
      first += taken;
    }
  });
}

PackedOperand PackedMatrices(const KernelRequest& request, size_t input, int64_t count,
                             int64_t depth, int64_t columns, bool transposed,
                             ScratchPlan& scratch) {
  const auto pack = [=, threads = request.threads](const std::byte* from, float* to) {
    PackMatrices(threads, reinterpret_cast<const float*>(from), count, depth, columns, transposed,
                 to);
  };
  return {request,
          input,
          Format("panels {} {} {}", depth, columns, transposed),
          count * PackedSize(depth, columns),
          pack,
          scratch};
}

}  // namespace tenon::cpu
