// tenon.MultiHeadAttention at known sizes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "ops/transformer/attention.h"
#include "runtime/backend.h"

namespace tenon {

// A tensor seen in place as [batch, heads, rows, columns]. Element (b, h, r, c) lies at
//   first + b * strides[0] + h / repeats * strides[1] + r * strides[2] + c * strides[3]
struct HeadTensor {
  // Among the node's operands, or its results for y.
  size_t index = 0;
  DType dtype = DType::kUnknown;
  // Its own, repeats included. An axis of size 1 broadcasts, and has a stride of 0.
  std::array<int64_t, 4> sizes = {};
  std::array<int64_t, 4> strides = {};
  int64_t first = 0;
  int64_t repeats = 1;
};

struct AttentionProblem {
  // A ScoreStep, whose operands are [batch, heads, queries, keys].
  struct Step {
    std::string op;
    std::vector<HeadTensor> operands;
  };

  DType dtype;
  int64_t batch;
  int64_t heads;
  int64_t queries;
  int64_t keys;
  // Each is [batch, heads, sequence, depth].
  HeadTensor q, k, v, y;
  float scale;
  std::vector<Step> steps;
  bool nans_to_zero;
};

AttentionProblem ReadAttention(const KernelRequest& request);

}  // namespace tenon
