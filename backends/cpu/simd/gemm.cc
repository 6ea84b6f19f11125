#include "backends/cpu/simd/gemm.h"

#include <algorithm>

#include "backends/cpu/simd/isa.h"
#include "backends/cpu/simd/pointwise.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/gemm.cc"
#include <hwy/foreach_target.h>
// This comes after foreach_target.h.
#include "backends/cpu/simd/gemm_tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

struct Floats {
  static constexpr int kSums = kLanes == 16 ? 24 : 12;
  static constexpr int kVectors = kLanes == 16 ? 4 : 2;

  static HWY_INLINE Vec MulAdd(Vec a, Vec b, Vec sum) { return Accumulate(a, b, sum); }
};

// `kRows` elements of the result's one column, from `first` on.
template <int kRows>
void MultiplyByColumn(const MatrixProduct& p, int64_t first) {
  const int64_t length = p.depth / p.run_count;
  const float* a[kRows];
  Vec sums[kRows];
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
    a[r] = RowOf(p, first + r);
    sums[r] = Splat(0);
  }
  for (int64_t run = 0; run < p.run_count; ++run) {
    const int64_t offset = p.run_offsets ? p.run_offsets[run] : 0;
    const auto add = [&](int64_t k, int64_t count) HWY_ATTR {
      const Vec b = LoadUpTo(p.b.data + run * length + k, count);
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r)
        sums[r] = hn::MulAdd(LoadUpTo(a[r] + offset + k, count), b, sums[r]);
    };
    int64_t k = 0;
    for (; k + kLanes <= length; k += kLanes) add(k, kLanes);
    if (k < length) add(k, length - k);
  }
  HWY_ALIGN float results[std::max<int64_t>(kRows, kLanes)];
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
    float sum = hn::ReduceSum(kTag, sums[r]);
    if (p.scales) sum *= *p.scales;
    if (p.bias) sum += *p.bias;
    if (p.addend) sum += p.addend[(first + r) * p.c_step];
    results[r] = std::min(std::max(sum, p.activation.low), p.activation.high);
  }
  p.activation.then.InPlace(results, 1, kRows, 0);
  for (int r = 0; r < kRows; ++r) p.c[(first + r) * p.c_step] = results[r];
}

}  // namespace

void MultiplyFloats(const MatrixProduct& p) {
  if (p.columns == 1 && p.b.row_step == 1) {
    int64_t row = 0;
    for (; row + 8 <= p.rows; row += 8) MultiplyByColumn<8>(p, row);
    for (; row < p.rows; ++row) MultiplyByColumn<1>(p, row);
  } else if (p.b.is_packed) {
    MultiplyBlocks<Floats, /*kPacked=*/true>(p);
  } else {
    MultiplyBlocks<Floats, /*kPacked=*/false>(p);
  }
}

// PackPanels, for contiguous rows. A few rows at a time, so that both sides move by whole lines.
void PackRows(const float* from, int64_t depth, int64_t columns, int64_t row_step, float* to) {
  constexpr int64_t kRows = 8;
  for (int64_t first = 0; first < depth; first += kRows) {
    for (int64_t j = 0; j < columns; j += kLanes) {
      for (int64_t k = first; k < std::min(first + kRows, depth); ++k) {
        hn::StoreU(LoadUpTo(from + k * row_step + j, columns - j), kTag,
                   to + j * depth + k * kLanes);
      }
    }
  }
}

int64_t GetPanelWidth() { return kLanes; }

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {

HWY_EXPORT(MultiplyFloats);
HWY_EXPORT(GetPanelWidth);
HWY_EXPORT(PackRows);

int64_t PanelWidth() {
  static const int64_t kWidth = HWY_DISPATCH_TABLE(GetPanelWidth)[DispatchIndex()]();
  return kWidth;
}

int64_t PackedSize(int64_t depth, int64_t columns) {
  return depth * hwy::DivCeil(columns, PanelWidth()) * PanelWidth();
}

void PackPanels(const float* from, int64_t depth, int64_t columns, int64_t row_step,
                int64_t column_step, float* to) {
  static const PlaneRoutine kTranspose = TransposeRoutine();
  static const auto kPackRows = HWY_DISPATCH_TABLE(PackRows)[DispatchIndex()];
  if (column_step == 1) return kPackRows(from, depth, columns, row_step, to);
  const int64_t panel = PanelWidth();
  for (int64_t first = 0; first < columns; first += panel, to += depth * panel) {
    const int64_t width = std::min(panel, columns - first);
    const float* source = from + first * column_step;
    if (width < panel) std::fill_n(to, depth * panel, 0.f);
    if (row_step == 1) {
      kTranspose({depth, width, {{to, panel, 1}, {const_cast<float*>(source), 1, column_step}}});
      continue;
    }
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t j = 0; j < width; ++j)
        to[k * panel + j] = source[k * row_step + j * column_step];
    }
  }
}

MatrixProduct MatrixProduct::Rows(int64_t first, int64_t end) const {
  MatrixProduct part = *this;
  part.rows = end - first;
  part.a += first * a_step;
  part.row_starts.first += first;
  part.c += first * c_step;
  if (addend) part.addend += first * c_step;
  return part;
}

MatrixProduct MatrixProduct::Columns(int64_t first_panel, int64_t end_panel) const {
  const int64_t first = first_panel * PanelWidth();
  MatrixProduct part = *this;
  part.columns = std::min(end_panel * PanelWidth(), columns) - first;
  part.b.data += first_panel * b.panel_step;
  part.c += first;
  if (bias) part.bias += first;
  if (scales) part.scales += first;
  if (addend) part.addend += first;
  return part;
}

void ListOffsets(const Grid& grid, std::span<int64_t> offsets) {
  const int64_t width = grid.sizes.back(), step = grid.steps.back();
  for (int64_t done = 0; done < std::ssize(offsets);) {
    int64_t offset = 0, rest = grid.first + done;
    const int64_t end = std::min(done + width - rest % width, std::ssize(offsets));
    for (size_t axis = grid.sizes.size(); axis-- > 0; rest /= grid.sizes[axis])
      offset += rest % grid.sizes[axis] * grid.steps[axis];
    for (; done < end; ++done, offset += step) offsets[done] = offset;
  }
}

namespace {

void MultiplyListed(const MatrixProduct& product) {
  static const auto kMultiply = HWY_DISPATCH_TABLE(MultiplyFloats)[DispatchIndex()];
  product.arithmetic == Arithmetic::kFloat32 ? kMultiply(product) : MultiplyPairs(product);
}

}  // namespace

void Multiply(const MatrixProduct& product) {
  if (product.row_starts.sizes.empty()) return MultiplyListed(product);
  // A whole number of any blocks of rows.
  constexpr int64_t kListedRows = 1152;
  int64_t offsets[kListedRows];
  for (int64_t first = 0; first < product.rows; first += kListedRows) {
    MatrixProduct part = product.Rows(first, std::min(first + kListedRows, product.rows));
    ListOffsets(part.row_starts, std::span(offsets).first(part.rows));
    part.row_offsets = offsets;
    MultiplyListed(part);
  }
}

}  // namespace tenon::cpu
#endif
