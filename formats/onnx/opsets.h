// What the standard's operator sets hold, and what a node becomes in each.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.h"
#include "support/verdict.h"

namespace tenon {

// The opsets at which tenon writes every operator that they have.
int64_t OldestOnnxOpset();
int64_t NewestOnnxOpset();

// The IR version of the ONNX release that brought `opset`; at least 4, so that an initializer need
// not be an input.
int64_t IrVersionOf(int64_t opset);

// Of every opset, in order of name.
std::vector<std::string> OnnxOperators();

// The first opset that has `op`; 0 if it is not a standard operator.
int64_t FirstOpsetOf(std::string_view op);

// Of the newest form of a standard operator.
std::map<std::string, Attribute::Kind> OnnxAttributes(std::string_view op);

// Whether export at `opset` writes `node` as one node that calls no local function. If so, `op` is
// its operator: "Upsample" for a Resize at opset 9, "domain.Name" outside the standard domain.
Verdict WritesAsOneNode(const Node& node, int64_t opset, std::string& op);

}  // namespace tenon
