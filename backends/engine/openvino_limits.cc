// What is kept from OpenVINO before it is asked.
#include <algorithm>
#include <utility>

#include "backends/engine/openvino_engine.h"
#include "ops/nn/window.h"
#include "ops/op_def.h"
#include "support/make_error.h"

namespace tenon {
namespace {

Verdict CanHold(const Value& value) {
  const DType dtype = value.dtype();
  if (!value.type().IsTensor() || dtype == DType::kUnknown)
    return Verdict::No(Format("'{}' is not known to be a tensor of numbers", value.name()));
  if (dtype == DType::kFloat64 || dtype == DType::kUInt32 || dtype == DType::kUInt64)
    return Verdict::No(Format("OpenVINO would compute {} in a narrower type", ToString(dtype)));
  if (!IsComputable(dtype) && !(value.constant() && IsNumeric(dtype)))
    return Verdict::No(Format("OpenVINO is given no {}", ToString(dtype)));
  return true;
}

bool IsWide(const Tensor& tensor) {
  return tensor.dtype() == DType::kInt64 &&
         !std::ranges::all_of(std::span(tensor.data<int64_t>(), tensor.size()),
                              [](int64_t value) { return std::in_range<int32_t>(value); });
}

bool Is(const Node& node, const char* attribute, const char* value) {
  return node.FindAttr(attribute) && node.String(attribute) == value;
}

bool FollowsFromSizes(const Value& value) {
  const std::optional<Dims>& elements = value.type().elements;
  return elements && std::ranges::all_of(*elements, &Dim::IsKnown);
}

// The forms in which OpenVINO accepts one of ONNX's own tests and gives other values; else null.
const char* WhatItGetsWrong(const Node& node) {
  const std::string& op = node.op().name;
  if (op == "DFT") return "the shapes of real transforms";
  if (op == "TopK") return "the order of equal values";
  if (op == "NonMaxSuppression") return "an overlap that equals the threshold";
  if (op == "LSTM" && node.input(7)) return "peepholes";
  if (op == "RoiAlign" && Is(node, "mode", "max")) return "the mode max";
  if (op == "Tile" && !FollowsFromSizes(*node.input(1))) return "repeats that come from data";
  if (op == "Attention" && node.input(4) && node.IntOr("is_causal", 0) != 0)
    return "a causal mask over a cache";
  if (op == "QuantizeLinear" && BitWidth(node.output()->dtype()) == 16) return "16-bit levels";
  if (op == "Resize" && (node.IntOr("antialias", 0) != 0 || node.IntOr("exclude_outside", 0) != 0 ||
                         Is(node, "keep_aspect_ratio_policy", "not_larger") ||
                         Is(node, "keep_aspect_ratio_policy", "not_smaller"))) {
    return "antialias, exclude_outside and keep_aspect_ratio_policy";
  }
  if (op.starts_with("Reduce") && node.input(0)->type().ElementCount() == 0)
    return "an empty operand";
  return LastWindowMayStartInPadding(node) ? "a window that starts in the padding" : nullptr;
}

}  // namespace

Verdict OpenVinoTakes(const Node& node) {
  if (Has(node, Trait::kOpaque))
    return Verdict::No(Format("the meaning of {} is not known", node.op().id));
  if (IsDisputed(node)) return Verdict::No("runtimes disagree on what it gives");
  if (const char* wrong = WhatItGetsWrong(node))
    return Verdict::No(Format("OpenVINO gets {} wrong", wrong));
  for (const Values& values : {node.inputs(), node.outputs()}) {
    for (const Value* value : values) {
      if (!value || value->use_count() == 0) continue;
      if (Verdict verdict = CanHold(*value); !verdict) return verdict;
      // A bound past the end is as good in 32 bits.
      const bool is_bound = node.Is("Slice") && value != node.input(0);
      if (value->constant() && !is_bound && IsWide(*value->constant()))
        return Verdict::No("OpenVINO would compute its integers in 32 bits");
    }
  }
  for (const std::unique_ptr<Graph>& body : node.bodies()) {
    for (const Node& inner : body->nodes()) {
      if (const Verdict verdict = OpenVinoTakes(inner); !verdict)
        return Verdict::No(Format("it holds {}: {}", Describe(inner), verdict.reason()));
    }
  }
  return true;
}

}  // namespace tenon
