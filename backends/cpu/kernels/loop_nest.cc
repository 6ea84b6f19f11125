#include "backends/cpu/kernels/loop_nest.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "backends/cpu/kernels/parallel.h"
#include "backends/cpu/simd/levels.h"
#include "backends/cpu/simd/pointwise.h"
#include "support/make_error.h"

namespace tenon::cpu {
namespace {

template <typename T>
void CopyElements(const Plane& plane) {
  const Plane::Operand to = plane.operands[0], from = plane.operands[1];
  const int64_t columns = plane.columns;
  for (int64_t row = 0; row < plane.rows; ++row) {
    T* out = to.Row<T>(row);
    const T* in = from.Row<T>(row);
    if (to.column_step == 1 && from.column_step == 0) {
      std::fill_n(out, columns, *in);
    } else if (to.column_step == 1 && from.column_step == 1 && columns >= 8) {
      std::memcpy(out, in, columns * sizeof(T));
    } else {
      for (int64_t j = 0; j < columns; ++j) out[j * to.column_step] = in[j * from.column_step];
    }
  }
}

PlaneRoutine CopyRoutine(size_t width) {
  if (width == 1) return CopyElements<uint8_t>;
  if (width == 2) return CopyElements<uint16_t>;
  if (width == 4) return CopyElements<uint32_t>;
  TENON_CHECK(width == 8);
  return CopyElements<uint64_t>;
}

}  // namespace

LoopNest::LoopNest(const Ints& shape, const std::vector<View>& views) : size_(ElementCount(shape)) {
  TENON_CHECK(views.size() <= Plane::kMaxOperands);
  std::vector<Axis> axes;
  for (size_t index = 0; index < shape.size(); ++index) {
    if (shape[index] == 1) continue;
    axes.push_back({shape[index]});
    for (size_t view = 0; view < views.size(); ++view) {
      axes.back().steps[view] = views[view].strides[index];
    }
  }
  for (size_t view = 0; view < views.size(); ++view) {
    widths_[view] = static_cast<int64_t>(views[view].width);
    offsets_[view] = views[view].offset;
  }
  std::stable_sort(axes.begin(), axes.end(), [](const Axis& a, const Axis& b) {
    return std::abs(a.steps[0]) > std::abs(b.steps[0]);
  });
  for (const Axis& axis : axes) {
    PerOperand spans = axis.steps;
    for (int64_t& span : spans) span *= axis.size;
    if (!outer_.empty() && outer_.back().steps == spans) {
      outer_.back() = {outer_.back().size * axis.size, axis.steps};
    } else {
      outer_.push_back(axis);
    }
  }
}

LoopNest::LoopNest(const Ints& shape, const std::vector<View>& views, PlaneOp op)
    : LoopNest(shape, views) {
  op_ = op;
  columns_ =
      !outer_.empty() && outer_.back().steps[0] == 1 ? TakeInnermost() : Axis{1, {1, 1, 1, 1}};
  rows_ = TakeInnermost();
}

LoopNest LoopNest::Copy(const Ints& shape, const View& to, const View& from) {
  LoopNest nest(shape, {to, from});
  nest.op_ = {CopyRoutine(to.width)};
  nest.columns_ = nest.TakeInnermost();
  const auto along = std::find_if(nest.outer_.begin(), nest.outer_.end(),
                                  [](const Axis& axis) { return axis.steps[1] == 1; });
  const bool transposes =
      nest.columns_.steps[0] == 1 && nest.columns_.steps[1] > 1 && along != nest.outer_.end();
  nest.rows_ = transposes ? nest.TakeAxis(along - nest.outer_.begin()) : nest.TakeInnermost();
  const bool interleaves_three = nest.columns_.size == 3 && nest.rows_.steps[0] == 3;
  if (transposes && to.width == 4 && nest.rows_.size >= 4 &&
      (nest.columns_.size >= 4 || interleaves_three)) {
    nest.op_ = {TransposeRoutine()};
  } else if (transposes && to.width == 1 && nest.columns_.size < 4 &&
             nest.rows_.steps[0] == nest.columns_.size) {
    nest.op_ = {Levels().interleave};
  } else if (nest.columns_.size < 4 && nest.rows_.size > nest.columns_.size) {
    std::swap(nest.rows_, nest.columns_);
  }
  return nest;
}

LoopNest::Axis LoopNest::TakeAxis(size_t index) {
  const Axis axis = outer_[index];
  outer_.erase(outer_.begin() + static_cast<ptrdiff_t>(index));
  return axis;
}

LoopNest::Axis LoopNest::TakeInnermost() {
  return outer_.empty() ? Axis() : TakeAxis(outer_.size() - 1);
}

void LoopNest::Run(int threads, void* result, std::initializer_list<const void*> operands) const {
  if (size_ == 0) return;
  Addresses bases = {static_cast<std::byte*>(result)};
  std::transform(operands.begin(), operands.end(), bases.begin() + 1, [](const void* operand) {
    return static_cast<std::byte*>(const_cast<void*>(operand));
  });
  const int64_t columns = columns_.size, rows = size_ / columns;
  if (rows >= int64_t{8} * threads || threads == 1) {
    return ParallelFor(threads, rows, columns,
                       [&](int64_t first, int64_t end) { RunPart(bases, first, end, 0, columns); });
  }
  constexpr int64_t kChunk = 64;
  ParallelFor(threads, (columns + kChunk - 1) / kChunk, rows * kChunk,
              [&](int64_t first, int64_t end) {
                RunPart(bases, 0, rows, first * kChunk, std::min(end * kChunk, columns));
              });
}

void LoopNest::RunPart(const Addresses& bases, int64_t first_row, int64_t end_row,
                       int64_t first_column, int64_t end_column) const {
  Plane plane = {.columns = end_column - first_column, .alpha = op_.alpha, .beta = op_.beta};
  for (int64_t row = first_row; row < end_row; row += plane.rows) {
    const int64_t inner = row % rows_.size;
    plane.rows = std::min(rows_.size - inner, end_row - row);
    PerOperand offsets = offsets_;
    int64_t rest = row / rows_.size;
    for (auto axis = outer_.rbegin(); rest > 0; rest /= (axis++)->size) {
      for (size_t i = 0; i < offsets.size(); ++i) offsets[i] += rest % axis->size * axis->steps[i];
    }
    for (size_t i = 0; i < offsets.size(); ++i) {
      const int64_t offset = offsets[i] + inner * rows_.steps[i] + first_column * columns_.steps[i];
      plane.operands[i] = {bases[i] + offset * widths_[i], rows_.steps[i], columns_.steps[i]};
    }
    op_.routine(plane);
  }
}

}  // namespace tenon::cpu
