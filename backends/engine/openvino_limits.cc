#include <llvm/ADT/STLExtras.h>

#include <algorithm>

#include "backends/engine/engine_limits.h"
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

bool FollowsFromSizes(const Value& value) {
  const std::optional<Dims>& elements = value.type().elements;
  return elements && std::ranges::all_of(*elements, &Dim::IsKnown);
}

bool IsModelInput(const Value& value) { return value.IsInput() && !value.graph()->parent(); }

// Whether the caller chooses that size, or the model has fixed it.
bool IsGiven(const Dim& size, const Graph& graph) {
  return size.IsNumber() || llvm::any_of(graph.model().graph().inputs(), [&](const Value* input) {
           return input->type().HasRank() && llvm::is_contained(*input->type().shape, size);
         });
}

// A Concat skips an empty operand, whatever its other sizes are. OpenVINO takes the result's sizes
// from it, and writes past the end. Only an input is likely to be such a placeholder.
bool MayJoinPlaceholder(const Node& concat) {
  const int64_t rank = concat.output()->rank();
  if (rank <= 0) return false;
  const int64_t joined = (concat.Int("axis") + rank) % rank;
  for (const Value* operand : concat.inputs()) {
    if (!IsModelInput(*operand) || ProvablyLess(0, operand->dim(joined))) continue;
    for (int64_t axis = 0; axis < rank; ++axis) {
      const auto differs = [&](const Value* other) {
        return other != operand && other->dim(axis) != operand->dim(axis) &&
               IsGiven(other->dim(axis), concat.graph());
      };
      if (axis != joined && llvm::any_of(concat.inputs(), differs)) return true;
    }
  }
  return false;
}

// OpenVINO computes 16-bit floats in 32 bits, so it drops both Casts.
bool EndsRoundTrip(const Node& cast) {
  const Value& narrow = *cast.input(0);
  return IsFloat(narrow.dtype()) && BitWidth(narrow.dtype()) == 16 && narrow.producer() &&
         narrow.producer()->Is("Cast");
}

// The form of the node in words, or null.
const char* WhatItGetsWrong(const Node& node) {
  if (const char* wrong = WhatBothEnginesGetWrong(node)) return wrong;
  const std::string& op = node.op().name;
  if (op == "DFT") return "the shapes of real transforms";
  if (op == "TopK") return "the order of equal values";
  if (op == "NonMaxSuppression") return "an overlap that equals the threshold";
  if (op == "Unique") return "an empty operand";
  if (op == "Concat" && MayJoinPlaceholder(node)) return "an empty operand of another shape";
  if (op == "Cast" && EndsRoundTrip(node)) return "rounding to 16 bits and back";
  if (op == "LSTM" && node.input(7)) return "peepholes";
  if (op == "RoiAlign" && HasString(node, "mode", "max")) return "the mode max";
  if (op == "Tile" && !FollowsFromSizes(*node.input(1))) return "repeats that come from data";
  if (op == "Attention" && node.input(4) && node.IntOr("is_causal", 0) != 0)
    return "a causal mask over a cache";
  if (op == "QuantizeLinear" && BitWidth(node.output()->dtype()) == 16) return "16-bit levels";
  if (op == "Resize" && (node.IntOr("antialias", 0) != 0 || node.IntOr("exclude_outside", 0) != 0 ||
                         HasString(node, "keep_aspect_ratio_policy", "not_larger") ||
                         HasString(node, "keep_aspect_ratio_policy", "not_smaller"))) {
    return "antialias, exclude_outside and keep_aspect_ratio_policy";
  }
  if (op.starts_with("Reduce") && node.input(0)->type().ElementCount() == 0)
    return "an empty operand";
  return LastWindowMayStartInPadding(node) ? "a window that starts in the padding" : nullptr;
}

Verdict Takes(const Node& node) {
  if (Has(node, Trait::kOpaque))
    return Verdict::No(Format("the meaning of {} is not known", node.op().id));
  if (IsDisputed(node)) return Verdict::No("runtimes disagree on what it gives");
  if (const char* wrong = WhatItGetsWrong(node))
    return Verdict::No(Format("OpenVINO gets {} wrong", wrong));
  for (const Values& values : {node.inputs(), node.outputs()}) {
    for (const Value* value : values) {
      if (!value || value->use_count() == 0) continue;
      if (Verdict verdict = CanHold(*value); !verdict) return verdict;
    }
  }
  return true;
}

}  // namespace

NodeJudge OpenVinoJudge() {
  return WithNestedNodes([integers = OpenVinoIntegerJudge()](const Node& node) {
    const Verdict verdict = Takes(node);
    return verdict ? integers(node) : verdict;
  });
}

}  // namespace tenon
