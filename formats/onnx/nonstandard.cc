#include "formats/onnx/nonstandard.h"

#include <algorithm>
#include <string_view>
#include <utility>

namespace tenon::onnx_format {
namespace {

const Attribute* Find(const Draft& draft, std::string_view name, Attribute::Kind kind) {
  const Attribute* attribute = draft.attributes.Find(name);
  return attribute && attribute->kind() == kind ? attribute : nullptr;
}

int64_t RankOf(const Draft& draft, size_t operand) {
  return operand < draft.inputs.size() && draft.inputs[operand] ? draft.inputs[operand]->rank()
                                                                : -1;
}

// A window is periodic unless that flag is 0. The others are on only if they are 1.
void SettleFlags(Draft& draft) {
  if (const Attribute* periodic = Find(draft, "periodic", Attribute::Kind::kInt)) {
    draft.attributes.Set("periodic", periodic->AsInt() != 0 ? 1 : 0);
  }
  for (const char* name : {"allowzero", "ceil_mode", "interleaved", "is_causal", "keepdims",
                           "largest", "noop_with_empty_axes", "sorted"}) {
    const Attribute* flag = Find(draft, name, Attribute::Kind::kInt);
    if (flag && flag->AsInt() != 1 && draft.op != "SplitToSequence") draft.attributes.Set(name, 0);
  }
}

// These operands are read as lists, whatever their shapes.
void FlattenLists(Draft& draft, GraphBuilder& builder) {
  constexpr std::pair<std::string_view, size_t> kLists[] = {{"Compress", 1},
                                                            {"ConstantOfShape", 0},
                                                            {"Expand", 1},
                                                            {"GroupNormalization", 1},
                                                            {"GroupNormalization", 2},
                                                            {"Pad", 1},
                                                            {"Resize", 1},
                                                            {"Resize", 2},
                                                            {"Resize", 3},
                                                            {"STFT", 2}};
  for (const auto& [op, operand] : kLists) {
    if (op != draft.op || RankOf(draft, operand) < 2) continue;
    Value*& list = draft.inputs[operand];
    const Tensor* constant = list->constant();
    list = constant ? builder.Constant(constant->Reshaped({constant->size()}), list->name())
                    : builder.Emit("Reshape", {list, builder.IntList({-1})});
  }
}

// A convolution reads as many values of each list as it has spatial axes.
void DropSpareSteps(Draft& draft) {
  if (draft.op != "Conv" && draft.op != "ConvInteger" && draft.op != "QLinearConv") return;
  const Attribute* kernel = Find(draft, "kernel_shape", Attribute::Kind::kInts);
  const int64_t axes =
      kernel ? std::ssize(kernel->AsInts()) : RankOf(draft, draft.op == "QLinearConv" ? 3 : 1) - 2;
  for (const auto& [name, count] :
       {std::pair{"dilations", axes}, {"pads", 2 * axes}, {"strides", axes}}) {
    const Attribute* list = Find(draft, name, Attribute::Kind::kInts);
    if (!list || count < 1 || std::ssize(list->AsInts()) <= count) continue;
    draft.attributes.Set(name, Ints(list->AsInts().begin(), list->AsInts().begin() + count));
  }
}

// A scatter overwrites unless it knows the reduction.
void DropUnknownReduction(Draft& draft) {
  constexpr std::string_view kKnown[] = {"none", "add", "mul", "max", "min"};
  const Attribute* reduction = Find(draft, "reduction", Attribute::Kind::kString);
  if (draft.op.starts_with("Scatter") && reduction &&
      std::ranges::count(kKnown, reduction->AsString()) == 0) {
    draft.attributes.Erase("reduction");
  }
}

}  // namespace

void Standardize(Draft& draft, GraphBuilder& builder) {
  SettleFlags(draft);
  FlattenLists(draft, builder);
  DropSpareSteps(draft);
  DropUnknownReduction(draft);
}

}  // namespace tenon::onnx_format
