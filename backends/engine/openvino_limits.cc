// What is kept from OpenVINO before it is asked.
#include <algorithm>
#include <utility>

#include "backends/engine/openvino_engine.h"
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

}  // namespace

Verdict OpenVinoTakes(const Node& node) {
  if (Has(node, Trait::kOpaque))
    return Verdict::No(Format("the meaning of {} is not known", node.op().id));
  if (IsDisputed(node)) return Verdict::No("runtimes disagree on what it gives");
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
