// With many queries, a thread packs one head's keys and values, then takes its queries a tile at a
// time from scores to result, so the scores never leave the cache.
//
// A few queries take as long as reading the keys and values does. These are then read once, in
// place, for all the heads that share them, and are split into parts for the threads. With m the
// largest score of a part, s the sum of exp(score - m), and o that of exp(score - m) v:
//
//   y = sum o exp(m - max m) / sum s exp(m - max m)

#include "backends/cpu/kernels/attention_core.h"

#include <llvm/Support/MathExtras.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "backends/cpu/kernels/narrow_floats.h"
#include "backends/cpu/kernels/parallel.h"
#include "backends/cpu/simd/gemm.h"
#include "backends/cpu/simd/rows.h"

namespace tenon::cpu {
namespace {

using llvm::divideCeilSigned;

constexpr int64_t kLineFloats = 16;
// Fewer rows would not repay packing.
constexpr int64_t kLeastRows = 24;

// An odd number of cache lines, so that the rows do not compete for one set.
int64_t RowStep(int64_t floats) {
  return (divideCeilSigned(floats, kLineFloats) | 1) * kLineFloats;
}

// A part's result for one query is o, then m and s.
int64_t PartFloats(int64_t value_depth) { return value_depth + 2; }

}  // namespace

AttentionCore::AttentionCore(const Sizes& sizes, float scale, Zeroed zeroed, int threads)
    : sizes_(sizes), scales_{scale}, zeroed_(zeroed), threads_(threads) {
  constexpr int64_t kTileFloats = 8192, kPartFloats = 4096, kRowUnit = 6;
  const int64_t rows = sizes.queries * sizes.group;
  const int64_t widened_row = sizes.is_float16 ? std::max(sizes.depth, sizes.value_depth) : 0;
  if (sizes.has_plain_keys && sizes.has_plain_values &&
      (sizes.queries == 1 || (rows < kLeastRows && sizes.keys >= 4 * rows))) {
    // A part's keys stay in the first-level cache from one query to the next.
    const int64_t most_keys = std::max(kPartFloats / sizes.depth, 2 * kLineFloats);
    parts_ = divideCeilSigned(sizes.keys, most_keys);
    tile_rows_ = rows;
    scores_step_ = RowStep(std::max(divideCeilSigned(sizes.keys, parts_), parts_ + 1));
    widened_floats_ = most_keys * widened_row;
    return;
  }
  scales_.resize(sizes.keys, scale);
  widened_floats_ = sizes.keys * widened_row;
  tile_rows_ =
      std::min(sizes.queries, std::max(kLeastRows, kTileFloats / sizes.keys / kRowUnit * kRowUnit));
  tiles_ = divideCeilSigned(sizes.queries, tile_rows_);
  // With room for a sink.
  scores_step_ = RowStep(sizes.keys + 1);
  key_floats_ = PackedSize(sizes.depth, sizes.keys);
  if (sizes.queries >= kLeastRows || !sizes.has_plain_values || sizes.is_float16)
    value_floats_ = PackedSize(sizes.keys, sizes.value_depth);
}

int64_t AttentionCore::floats_per_thread() const {
  return key_floats_ + value_floats_ + tile_rows_ * scores_step_ + widened_floats_;
}

size_t AttentionCore::scratch_bytes() const {
  const int64_t parts = sizes_.batch * sizes_.heads * sizes_.queries * parts_;
  return (threads_ * floats_per_thread() + parts * PartFloats(sizes_.value_depth)) * sizeof(float);
}

const std::byte* AttentionCore::Address(const std::byte* array, int64_t offset) const {
  return array + offset * (sizes_.is_float16 ? 2 : 4);
}

AttentionCore::FloatRows AttentionCore::Read(const std::byte* first, int64_t rows, int64_t depth,
                                             int64_t step, float* scratch) const {
  if (!sizes_.is_float16) return {reinterpret_cast<const float*>(first), step};
  const int64_t runs = step == depth ? 1 : rows;
  for (int64_t run = 0; run < runs; ++run)
    WidenFloat16(Address(first, run * step), rows / runs * depth, scratch + run * depth);
  return {scratch, depth};
}

IndexRange AttentionCore::Visible(const Operands& operands, int64_t batch,
                                  IndexRange queries) const {
  return operands.visible ? operands.visible(batch, queries) : IndexRange{0, sizes_.keys};
}

void AttentionCore::Run(const Operands& operands, float* scratch) const {
  const auto own = [&] { return scratch + PartNumber() * floats_per_thread(); };
  const int64_t heads = sizes_.batch * sizes_.heads, width = sizes_.depth + sizes_.value_depth;
  if (parts_ == 0) {
    const int64_t cost = (tile_rows_ + 8) * sizes_.keys * (width + 32) / 16;
    return ParallelInPieces(
        threads_, heads * tiles_, cost, /*unit=*/tiles_,
        [&](int64_t first, int64_t end) { RunTiles(operands, first, end, own()); });
  }
  float* parts = scratch + threads_ * floats_per_thread();
  ParallelFor(threads_, heads / sizes_.group * parts_,
              (tile_rows_ + 4) * sizes_.keys / parts_ * width / 2, [&](int64_t first, int64_t end) {
                for (int64_t item = first; item < end; ++item)
                  RunPart(operands, item, own(), parts);
              });
  ParallelFor(threads_, heads * sizes_.queries, (parts_ + 4) * sizes_.value_depth,
              [&](int64_t first, int64_t end) {
                for (int64_t row = first; row < end; ++row) MergeParts(operands, row, own(), parts);
              });
}

void AttentionCore::RunTiles(const Operands& o, int64_t first, int64_t end, float* scratch) const {
  float* packed_keys = scratch;
  float* packed_values = packed_keys + key_floats_;
  float* scores = packed_values + value_floats_;
  const int64_t depth = sizes_.depth, width = PanelWidth();
  float* widened = scores + tile_rows_ * scores_step_;
  const std::byte *last_k = nullptr, *last_v = nullptr;
  for (int64_t tile = first; tile < end; ++tile) {
    const int64_t batch = tile / tiles_ / sizes_.heads, head = tile / tiles_ % sizes_.heads;
    const int64_t row = tile % tiles_ * tile_rows_;
    const IndexRange queries = {row, std::min(row + tile_rows_, sizes_.queries)};
    const int64_t packed = Visible(o, batch, {0, sizes_.queries}).end;
    IndexRange keys = Visible(o, batch, queries);
    keys.first = keys.first / width * width;
    const std::byte* k = Address(o.k, o.k_heads.Offset(batch, head));
    const std::byte* v = Address(o.v, o.v_heads.Offset(batch, head));
    const int64_t v_step = o.v_heads.row_step();
    if (std::exchange(last_k, k) != k) {
      const FloatRows rows = Read(k, packed, depth, o.k_heads.row_step(), widened);
      PackPanels(rows.data, depth, packed, o.k_heads.column_step(), rows.step, packed_keys);
    }
    if (std::exchange(last_v, v) != v && value_floats_ > 0) {
      const FloatRows rows = Read(v, packed, sizes_.value_depth, v_step, widened);
      PackPanels(rows.data, packed, sizes_.value_depth, rows.step, o.v_heads.column_step(),
                 packed_values);
    }
    Multiply({.rows = queries.size(),
              .columns = keys.size(),
              .depth = depth,
              .a = o.q + o.q_heads.Offset(batch, head, row),
              .a_step = o.q_heads.row_step(),
              .b = Panels::Packed(packed_keys + keys.first * depth, depth),
              .c = scores,
              .c_step = scores_step_,
              .scales = scales_.data()});
    o.adjust({batch, head, queries, keys, {scores, scores_step_, 1}});
    for (float* line = scores; line < scores + queries.size() * scores_step_;
         line += scores_step_) {
      if (o.sinks) line[keys.size()] = o.sinks[head];
      const bool may_zero =
          zeroed_ == Zeroed::kAll ||
          (zeroed_ == Zeroed::kWhollyMasked &&
           std::all_of(line, line + keys.size(), [](float score) { return score == -INFINITY; }));
      Rows().softmax(line, line, keys.size() + (o.sinks ? 1 : 0));
      // One NaN among the scores makes every weight NaN.
      if (may_zero && std::isnan(*line)) std::fill_n(line, keys.size(), 0.f);
    }
    Multiply(
        {queries.size(), sizes_.value_depth, keys.size(), scores, scores_step_,
         value_floats_ > 0
             ? Panels::Packed(packed_values + keys.first * width, packed)
             : Panels::InPlace(reinterpret_cast<const float*>(v) + keys.first * v_step, v_step),
         o.y + o.y_heads.Offset(batch, head, row), o.y_heads.row_step()});
  }
}

void AttentionCore::RunPart(const Operands& o, int64_t item, float* scores, float* parts) const {
  const int64_t part = item % parts_, first_head = item / parts_ * sizes_.group;
  const int64_t batch = first_head / sizes_.heads, head = first_head % sizes_.heads;
  const IndexRange queries = {0, sizes_.queries}, all = Visible(o, batch, queries);
  const IndexRange keys = {all.first + all.size() * part / parts_,
                           all.first + all.size() * (part + 1) / parts_};
  const int64_t value_depth = sizes_.value_depth, step = parts_ * PartFloats(value_depth);
  float* results = parts + first_head * sizes_.queries * step + part * PartFloats(value_depth);
  if (keys.size() == 0) {
    for (float* to = results; to < results + tile_rows_ * step; to += step) {
      std::fill_n(to, PartFloats(value_depth), 0.f);
      to[value_depth] = -INFINITY;
    }
    return;
  }

  float* widened = scores + tile_rows_ * scores_step_;
  const FloatRows k = Read(Address(o.k, o.k_heads.Offset(batch, head, keys.first)), keys.size(),
                           sizes_.depth, o.k_heads.row_step(), widened);
  const std::byte* values = Address(o.v, o.v_heads.Offset(batch, head, keys.first));
  const std::byte* next_keys = Address(o.k, o.k_heads.Offset(batch, head, keys.end));
  for (int64_t row = 0; row < tile_rows_; ++row) {
    const int64_t own_head = head + row / sizes_.queries, query = row % sizes_.queries;
    // The second query fetches the keys that come next, and the others the values.
    Rows().dot_rows({.rows = k.data,
                     .count = keys.size(),
                     .depth = sizes_.depth,
                     .step = k.step,
                     .upcoming = reinterpret_cast<const float*>(row == 1 ? next_keys : values)},
                    o.q + o.q_heads.Offset(batch, own_head, query), scales_[0],
                    scores + row * scores_step_);
    if (query + 1 == sizes_.queries)
      o.adjust({batch,
                own_head,
                queries,
                keys,
                {scores + (row - query) * scores_step_, scores_step_, 1}});
  }
  for (int64_t row = 0; row < tile_rows_; ++row) {
    const Exponentials sums = Rows().exponentiate(scores + row * scores_step_, keys.size());
    results[row * step + value_depth] = sums.peak;
    results[row * step + value_depth + 1] = sums.sum;
  }
  const FloatRows v = Read(values, keys.size(), value_depth, o.v_heads.row_step(), widened);
  Multiply({tile_rows_, value_depth, keys.size(), scores, scores_step_,
            Panels::InPlace(v.data, v.step), results, step});
}

void AttentionCore::MergeParts(const Operands& o, int64_t row, float* weights,
                               const float* parts) const {
  const int64_t value_depth = sizes_.value_depth, step = PartFloats(value_depth);
  const int64_t head = row / sizes_.queries % sizes_.heads;
  float* y =
      o.y + o.y_heads.Offset(row / sizes_.queries / sizes_.heads, head, row % sizes_.queries);
  parts += row * parts_ * step;
  for (int64_t part = 0; part < parts_; ++part) weights[part] = parts[part * step + value_depth];
  weights[parts_] = o.sinks ? o.sinks[head] : -INFINITY;
  Rows().exponentiate(weights, parts_ + 1);
  float total = weights[parts_];
  for (int64_t part = 0; part < parts_; ++part)
    total += weights[part] * parts[part * step + value_depth + 1];
  if (zeroed_ == Zeroed::kAll ? !(total > 0) : zeroed_ == Zeroed::kWhollyMasked && total == 0) {
    std::fill_n(y, value_depth, 0.f);
    return;
  }
  for (int64_t part = 0; part < parts_; ++part) weights[part] /= total;
  Multiply({1, value_depth, parts_, weights, parts_, Panels::InPlace(parts, step), y, value_depth});
}

}  // namespace tenon::cpu
