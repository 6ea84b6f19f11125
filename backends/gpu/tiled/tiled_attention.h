// softmax(scale * q k^T) v for each head, whatever the operands are read from.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "backends/gpu/tiled/ranges.h"

namespace tenon::gpu {

// A query, a key or a value. The head is always a query's.
struct HeadRow {
  Index batch;
  Index head;
  Index row;
};

// Its functions are given indices that are in range, and work in ForLanes.
struct TiledAttention {
  struct Operand {
    std::function<std::string(KernelWriter&, const HeadRow&, const Index& column)> read;
    // Otherwise neighbouring rows lie side by side in memory.
    bool along_columns = true;
  };
  // Expressions of the index type.
  struct KeyRange {
    std::string first;
    std::string end;
  };

  Size batch, heads, queries, keys, depth, value_depth;
  // This many heads in a row have the same keys and values.
  int64_t group = 1;
  float scale = 1;
  Operand q, k, v;
  std::function<void(KernelWriter&, const HeadRow&, const Index& column, const std::string& y)>
      write;

  // What becomes of a score before the softmax. It must be monotonic in the score.
  std::function<std::string(KernelWriter&, const HeadRow&, const Index& key, std::string score)>
      adjust = {};
  // Whether `adjust` may hide keys, so that it pays to look for tiles that it hides wholly.
  bool has_mask = false;
  // The keys that a query sees, if not all. Neither end goes down from one query to the next.
  std::function<KeyRange(KernelWriter&, const Index& batch, const Index& query)> visible = {};
  // The score of one more key, whose value is zeros.
  std::function<std::string(KernelWriter&, const Index& head)> sink = {};
  bool nans_to_zero = false;
  bool keeps_nans = false;
  // If given, tiles that have no such query are left as they were, and the keys are never split.
  std::function<std::string(KernelWriter&, const HeadRow&)> wanted = {};
};

// Adds one launch or two, and the scratch space that they need.
void AddAttention(GeneratedKernel& kernel, const KernelRequest& request,
                  const TiledAttention& attention);

}  // namespace tenon::gpu
