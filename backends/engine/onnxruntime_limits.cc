// ONNX Runtime's kernels check some of their operands only when they run.
#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/MathExtras.h>

#include "backends/engine/engine_limits.h"
#include "ops/op_def.h"
#include "support/make_error.h"

namespace tenon {
namespace {

bool HasSeveralElements(const Value* value) {
  return value && value->rank() > 0 && value->type().ElementCount() != 1;
}

// Unknown unless the operand is a constant.
Dim NumberIn(const Value& value) {
  return value.constant() && value.constant()->size() == 1 ? Dim(value.constant()->IntAt(0))
                                                           : Dim();
}

// Of a DFT or an STFT.
Dim TransformLength(const Node& node) {
  if (node.Is("STFT")) {
    if (node.input(3)) return NumberIn(*node.input(3));
    return node.input(2) ? node.input(2)->dim(0) : Dim();
  }
  if (node.input(1)) return NumberIn(*node.input(1));
  const Dim axis = node.input(2) ? NumberIn(*node.input(2)) : Dim(-2);
  if (!axis.IsNumber()) return {};
  const Dim size = node.input(0)->dim(axis.number());
  const bool restores_half = node.IntOr("inverse", 0) != 0 && node.IntOr("onesided", 0) != 0;
  return restores_half ? 2 * (size - 1) : size;
}

bool IsPowerOfTwo(const Dim& size) { return size.IsNumber() && llvm::isPowerOf2_64(size.number()); }

bool ReflectsMoreThanOnce(const Node& pad) {
  const Value& x = *pad.input(0);
  const Tensor* const pads = pad.input(1)->constant();
  const Tensor* const axes = pad.input(3) ? pad.input(3)->constant() : nullptr;
  if (!HasString(pad, "mode", "reflect") || !pads || (pad.input(3) && !axes)) return false;
  for (int64_t index = 0; index < pads->size(); ++index) {
    const int64_t place = index % (pads->size() / 2), width = pads->IntAt(index);
    if (width > 0 && ProvablyLessEqual(x.dim(axes ? axes->IntAt(place) : place), width))
      return true;
  }
  return false;
}

bool IsDilatedWithSamePadding(const Node& node) {
  const Attribute* const dilations = node.FindAttr("dilations");
  return dilations && llvm::any_of(dilations->AsInts(), [](int64_t step) { return step > 1; }) &&
         (HasString(node, "auto_pad", "SAME_UPPER") || HasString(node, "auto_pad", "SAME_LOWER"));
}

const char* WhatItGetsWrongOfAttention(const Node& node) {
  const Value* const mask = node.input(3);
  const Dim queries = node.input(0)->dim(-2);
  if (mask && (mask->rank() == 1 || (mask->dim(-2) == 1 && queries != 1)))
    return "a mask that all queries share";
  const bool gives_scores = node.outputs().size() > 3 && node.output(3)->use_count() > 0;
  return gives_scores && (mask || node.IntOr("is_causal", 0) != 0) ? "masked scores" : nullptr;
}

// The form of the node in words, or null.
const char* WhatItGetsWrong(const Node& node) {
  if (Has(node, Trait::kOpaque) || !node.input(0)) return nullptr;
  if (const char* wrong = WhatBothEnginesGetWrong(node)) return wrong;
  const std::string& op = node.op().id;
  const int64_t rank = node.input(0)->rank();
  if (op == "Attention") return WhatItGetsWrongOfAttention(node);
  if (op == "ConvInteger" && HasSeveralElements(node.input(3)))
    return "a zero point for each channel";
  if ((op == "MatMulInteger" || op == "QLinearMatMul") && HasSeveralElements(node.input(2)))
    return "a zero point for each row";
  if ((op == "Conv" || op == "ConvInteger" || op == "QLinearConv") &&
      IsDilatedWithSamePadding(node)) {
    return "dilations with automatic padding";
  }
  if ((op == "MaxPool" || op == "AveragePool" || op == "LpPool") && rank > 5)
    return "more than three spatial axes";
  if (op == "LRN" && rank >= 0 && rank != 4) return "other than two spatial axes";
  if (op == "GridSample" &&
      (rank == 3 || rank > 5 || (rank == 5 && HasString(node, "mode", "cubic")))) {
    return "that number of spatial axes";
  }
  if (op == "Pad" && ReflectsMoreThanOnce(node)) return "a reflection that is wider than the axis";
  // Its rewrites work the result's size out in another way than its kernel does.
  if (op == "Resize" && IsDisputed(node)) return "the size that these scales give";
  // Its error is a hundred times as large as for a power of two.
  if ((op == "DFT" || op == "STFT") && !IsPowerOfTwo(TransformLength(node)))
    return "the last digits of a transform whose length may be no power of two";
  return nullptr;
}

}  // namespace

NodeJudge OnnxRuntimeJudge() {
  return WithNestedNodes([](const Node& node) {
    const char* const wrong = WhatItGetsWrong(node);
    return wrong ? Verdict::No(Format("ONNX Runtime gets {} wrong", wrong)) : Verdict(true);
  });
}

}  // namespace tenon
