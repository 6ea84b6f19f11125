// Spells a standard operator's newest form as one node of an older opset.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "support/verdict.h"

namespace tenon::onnx_format {

struct Spelling {
  // A value of the graph, a constant that only this spelling needs, or neither if it is left out.
  struct Operand {
    const Value* value = nullptr;
    Tensor literal = {};

    bool present() const { return value || literal.defined(); }
  };

  std::string op;
  std::vector<Operand> inputs = {};
  Attributes attributes = {};
  // The results to write; null for one that is left out.
  std::vector<const Value*> outputs = {};
};

// Sets `spelling` to that of `node` at `opset`, or says why there is none.
Verdict Downgrade(const Node& node, int64_t opset, Spelling& spelling);

// As Downgrade, for a node of which only these are known. Its other operands are taken to suit.
Verdict CanDowngrade(std::string_view op, DType dtype, const Attributes& attributes, int64_t opset);

// The contents of `value`, if they are the same on every run; else an undefined tensor.
Tensor KnownContents(const Value* value);

}  // namespace tenon::onnx_format
