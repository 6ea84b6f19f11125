// Brings a standard operator from the form it had in an old opset into its newest one.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "ops/graph_builder.h"

namespace tenon::onnx_format {

// The first opset whose operators broadcast as NumPy does, and have no hints about memory.
inline constexpr int64_t kFirstModernOpset = 7;

// A node that is about to be built.
struct Draft {
  std::string op;
  Values inputs = {};
  Attributes attributes = {};
  size_t output_count = 1;
  // Nothing reads the results from this position on.
  size_t read_outputs = 1;
};

// The operator that has replaced `op`, or else `op`.
std::string_view NewestName(std::string_view op);

// Whether that version of `op` differs from the newest in more than the types that it takes and the
// operands and attributes that have been added since.
bool NeedsUpgrade(std::string_view op, int64_t version);

// Makes constants, but no nodes. Returns false, with `draft` as it was, if no single node of the
// newest opset means the same.
bool Upgrade(Draft& draft, int64_t version, GraphBuilder& builder);

}  // namespace tenon::onnx_format
