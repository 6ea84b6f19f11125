// tenon.MultiHeadAttention. A thread packs one head's keys and values, then takes its queries a
// tile at a time from scores to result, so the scores never leave the cache.

#include "ops/transformer/attention.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>
#include <vector>

#include "backends/cpu/kernels/kernel_table.h"
#include "backends/cpu/kernels/operands.h"
#include "backends/cpu/kernels/parallel.h"
#include "backends/cpu/simd/gemm.h"
#include "backends/cpu/simd/pointwise.h"
#include "backends/cpu/simd/rows.h"
#include "eval/indexing.h"

namespace tenon::cpu {
namespace {

// A tensor seen as a matrix for each batch entry and head. An axis of size 1 has a stride of 0.
struct Matrices {
  Matrices(const HeadLayout& layout, const TensorSpec& spec)
      : sizes(Numbers(HeadShape(layout, Type::OfTensor(spec.dtype, ToDims(spec.shape))))),
        first(layout.columns.first),
        repeats(layout.repeats) {
    const Ints own = RowMajorStrides(spec.shape);
    for (size_t axis = 0; axis < own.size(); ++axis) {
      strides[kHeadAxes.find(layout.axes[axis])] = spec.shape[axis] == 1 ? 0 : own[axis];
    }
    if (layout.columns.heads > 1) strides[1] = layout.columns.step;
  }

  int64_t Offset(int64_t batch, int64_t head, int64_t row = 0) const {
    return first + batch * strides[0] + head / repeats * strides[1] + row * row_step();
  }
  int64_t row_step() const { return strides[2]; }
  int64_t column_step() const { return strides[3]; }

  Ints sizes;
  std::array<int64_t, 4> strides = {};
  int64_t first;
  int64_t repeats;
};

// The scores of some queries of one head.
struct Tile {
  int64_t batch, head, first_row, rows, keys;
  Plane::Operand scores;
};

// One of the node's steps.
class Step {
 public:
  Step(const ScoreStep& step, const KernelRequest& request)
      : routine_(FloatRoutine(step.op)),
        hides_(step.op == "Drop"),
        first_operand_(step.first_operand) {
    for (size_t i = 0; i < step.operand_count; ++i) {
      TensorSpec spec = request.inputs[step.first_operand + i];
      spec.shape.insert(spec.shape.begin(), kHeadAxes.size() - spec.shape.size(), 1);
      operands_.emplace_back(HeadLayout{std::string(kHeadAxes)}, spec);
    }
  }

  void Apply(const Buffers& buffers, const Tile& tile) const {
    const Plane::Operand other =
        operands_.empty() ? Plane::Operand{} : Part<float>(buffers, tile, operands_.size() - 1);
    if (routine_) return routine_({tile.rows, tile.keys, {tile.scores, tile.scores, other}});
    const Plane::Operand flags = Part<uint8_t>(buffers, tile, 0);
    for (int64_t row = 0; row < tile.rows; ++row) {
      Rows().mask(flags.Row<uint8_t>(row), flags.column_step, hides_, other.Row<float>(row),
                  other.column_step, tile.scores.Row<float>(row), tile.keys);
    }
  }

 private:
  template <typename T>
  Plane::Operand Part(const Buffers& buffers, const Tile& tile, size_t operand) const {
    const Matrices& matrices = operands_[operand];
    const T* data = buffers.In<T>(first_operand_ + operand) +
                    matrices.Offset(tile.batch, tile.head, tile.first_row);
    return {const_cast<T*>(data), matrices.row_step(), matrices.column_step()};
  }

  // Null for Keep and Drop.
  PlaneRoutine routine_;
  bool hides_;
  size_t first_operand_;
  std::vector<Matrices> operands_;
};

class Attention {
 public:
  explicit Attention(const KernelRequest& request)
      : q_(LayoutOfOperand(request.node, kQueries), request.inputs[kQueries]),
        k_(LayoutOfOperand(request.node, kKeys), request.inputs[kKeys]),
        v_(LayoutOfOperand(request.node, kValues), request.inputs[kValues]),
        y_(ResultLayout(request, v_.sizes[3]), request.outputs[0]),
        scales_(keys(), request.node.Float("scale")),
        nans_to_zero_(request.node.Int("nans_to_zero") != 0),
        threads_(request.threads) {
    for (const ScoreStep& step : ScoreSteps(request.node)) steps_.emplace_back(step, request);
    constexpr int64_t kTileFloats = 8192, kLeastRows = 24, kRowUnit = 6, kLineFloats = 16;
    tile_rows_ =
        std::min(queries(), std::max(kLeastRows, kTileFloats / keys() / kRowUnit * kRowUnit));
    tiles_ = (queries() + tile_rows_ - 1) / tile_rows_;
    // An odd number of cache lines, so that the rows do not compete for one set.
    scores_step_ = ((keys() + kLineFloats - 1) / kLineFloats | 1) * kLineFloats;
    // A few queries would not repay packing the values.
    packs_values_ = queries() >= kLeastRows || v_.column_step() != 1;
    key_floats_ = PackedSize(q_.sizes[3], keys());
    value_floats_ = packs_values_ ? PackedSize(keys(), v_.sizes[3]) : 0;
  }

  size_t scratch_bytes() const { return threads_ * floats_per_thread() * sizeof(float); }

  void operator()(const Buffers& buffers) const {
    const int64_t cost = (tile_rows_ + 8) * keys() * (q_.sizes[3] + v_.sizes[3] + 32) / 16;
    ParallelInPieces(threads_, y_.sizes[0] * y_.sizes[1] * tiles_, cost, /*unit=*/tiles_,
                     [&](int64_t first, int64_t end) { RunTiles(buffers, first, end); });
  }

 private:
  static HeadLayout ResultLayout(const KernelRequest& request, int64_t depth) {
    HeadLayout layout = {ResultAxes(request.node)};
    if (layout.axes.find('h') == std::string::npos) {
      layout.columns = {0, depth, request.outputs[0].shape.back() / depth, depth};
    }
    return layout;
  }

  int64_t queries() const { return y_.sizes[2]; }
  int64_t keys() const { return v_.sizes[2]; }
  int64_t floats_per_thread() const {
    return key_floats_ + value_floats_ + tile_rows_ * scores_step_;
  }

  void RunTiles(const Buffers& buffers, int64_t first, int64_t end) const {
    float* packed_keys = buffers.Scratch() + PartNumber() * floats_per_thread();
    float* packed_values = packed_keys + key_floats_;
    float* scores = packed_values + value_floats_;
    const int64_t depth = q_.sizes[3], value_depth = v_.sizes[3];
    const float *last_k = nullptr, *last_v = nullptr;
    for (int64_t tile = first; tile < end; ++tile) {
      const int64_t batch = tile / tiles_ / y_.sizes[1], head = tile / tiles_ % y_.sizes[1];
      const int64_t row = tile % tiles_ * tile_rows_, rows = std::min(tile_rows_, queries() - row);
      const float* k = buffers.In(kKeys) + k_.Offset(batch, head);
      const float* v = buffers.In(kValues) + v_.Offset(batch, head);
      if (std::exchange(last_k, k) != k) {
        PackPanels(k, depth, keys(), k_.column_step(), k_.row_step(), packed_keys);
      }
      if (std::exchange(last_v, v) != v && packs_values_) {
        PackPanels(v, keys(), value_depth, v_.row_step(), v_.column_step(), packed_values);
      }
      Multiply({.rows = rows,
                .columns = keys(),
                .depth = depth,
                .a = buffers.In(kQueries) + q_.Offset(batch, head, row),
                .a_step = q_.row_step(),
                .b = Panels::Packed(packed_keys, depth),
                .c = scores,
                .c_step = scores_step_,
                .scales = scales_.data()});
      for (const Step& step : steps_)
        step.Apply(buffers, {batch, head, row, rows, keys(), {scores, scores_step_, 1}});
      for (float* line = scores; line < scores + rows * scores_step_; line += scores_step_) {
        Rows().softmax(line, line, keys());
        // One NaN among the scores makes every weight NaN.
        if (nans_to_zero_ && std::isnan(*line)) std::fill_n(line, keys(), 0.f);
      }
      Multiply({rows, value_depth, keys(), scores, scores_step_,
                packs_values_ ? Panels::Packed(packed_values, keys())
                              : Panels::InPlace(v, v_.row_step()),
                buffers.Out() + y_.Offset(batch, head, row), y_.row_step()});
    }
  }

  Matrices q_, k_, v_, y_;
  std::vector<Step> steps_;
  // The node's scale, once for each key.
  std::vector<float> scales_;
  bool nans_to_zero_;
  int threads_;
  bool packs_values_;
  int64_t tile_rows_, tiles_, scores_step_, key_floats_, value_floats_;
};

Verdict SupportsAttention(const Node& node) {
  if (node.output()->dtype() != DType::kFloat32) return Verdict::No("it is not in float32");
  if (LayoutOfOperand(node, kQueries).axes.back() == 'd') return true;
  return Verdict::No("its queries are not contiguous");
}

Kernel MakeAttention(const KernelRequest& request) {
  const Attention attention(request);
  return Kernel::Running(attention, attention.scratch_bytes());
}

}  // namespace

void AddAttentionKernel(KernelTable& table) {
  table[std::string(kMultiHeadAttention)] = {MakeAttention, SupportsAttention};
}

}  // namespace tenon::cpu
