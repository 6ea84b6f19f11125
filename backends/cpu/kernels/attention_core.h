// softmax(scores(q, k)) v for each batch entry and head, which every attention operator comes to.
#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "backends/cpu/simd/plane.h"

namespace tenon::cpu {

// An array seen as a matrix for each batch entry and head.
struct HeadMatrices {
  // In elements, of the batch, the heads, the rows and the columns.
  std::array<int64_t, 4> strides = {};
  int64_t first = 0;
  // Each matrix stands for this many heads in a row.
  int64_t repeats = 1;

  int64_t Offset(int64_t batch, int64_t head, int64_t row = 0) const {
    return first + batch * strides[0] + head / repeats * strides[1] + row * row_step();
  }
  int64_t row_step() const { return strides[2]; }
  int64_t column_step() const { return strides[3]; }
};

struct IndexRange {
  int64_t first = 0;
  int64_t end = 0;

  int64_t size() const { return end - first; }
};

// The scaled scores of some queries of one head, for some keys.
struct ScoreTile {
  int64_t batch = 0;
  int64_t head = 0;
  IndexRange queries = {};
  IndexRange keys = {};
  Plane::Operand scores = {};
};

class AttentionCore {
 public:
  // None is zero.
  struct Sizes {
    int64_t batch, heads, queries, keys, depth, value_depth;
    // So many heads in a row have the same keys and values.
    int64_t group;
    // Whether the columns of the keys, and of the values, are contiguous.
    bool has_plain_keys = true, has_plain_values = true;
    // Of the keys and the values, which must then be plain. All else is float32.
    bool is_float16 = false;
  };

  // Of one run. The columns of q and y are contiguous.
  struct Operands {
    const float* q;
    const std::byte *k, *v;
    float* y;
    HeadMatrices q_heads, k_heads, v_heads, y_heads;
    // Masks the scores, or changes them in any other way.
    llvm::function_ref<void(const ScoreTile&)> adjust;
    // The keys outside which those queries have no weights; at least one. If empty, all of them.
    llvm::function_ref<IndexRange(int64_t batch, IndexRange queries)> visible = {};
    // Null, or for each head one more score, whose value is zero.
    const float* sinks = nullptr;
  };

  // Which queries give zeros, where their weights would be NaN.
  enum class Zeroed : std::uint8_t { kNone, kWhollyMasked, kAll };

  AttentionCore(const Sizes& sizes, float scale, Zeroed zeroed, int threads);

  size_t scratch_bytes() const;
  void Run(const Operands& operands, float* scratch) const;

 private:
  // Some keys or values of one head, in float32.
  struct FloatRows {
    const float* data;
    int64_t step;
  };

  const std::byte* Address(const std::byte* array, int64_t offset) const;
  // They are widened into `scratch` if need be.
  FloatRows Read(const std::byte* first, int64_t rows, int64_t depth, int64_t step,
                 float* scratch) const;
  IndexRange Visible(const Operands& operands, int64_t batch, IndexRange queries) const;
  int64_t floats_per_thread() const;
  void RunTiles(const Operands& operands, int64_t first, int64_t end, float* scratch) const;
  void RunPart(const Operands& operands, int64_t item, float* scores, float* parts) const;
  void MergeParts(const Operands& operands, int64_t row, float* weights, const float* parts) const;

  Sizes sizes_;
  // Once for each key, if the work is in tiles of queries.
  std::vector<float> scales_;
  Zeroed zeroed_;
  int threads_;
  // Into how many parts the keys are split; 0 if the work is in tiles of queries.
  int64_t parts_ = 0;
  int64_t tile_rows_ = 0, tiles_ = 0, scores_step_ = 0, key_floats_ = 0, value_floats_ = 0;
  int64_t widened_floats_ = 0;
};

}  // namespace tenon::cpu
