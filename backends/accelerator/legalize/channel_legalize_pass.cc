// Pads channels up to the number that a chip needs, and slices them off the result:
//   Conv(x, w) = Slice(Conv(Pad(x), Pad(w)))
// The new weights are 0, so the new channels of x may hold any finite numbers. A reader therefore
// takes the wide tensor itself, and a node that treats each channel alone hands it on. Along a
// chain of layers, only the first Pad and the last Slice remain.
#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/STLExtras.h>

#include <algorithm>

#include "backends/accelerator/legalize/legalizer.h"
#include "backends/accelerator/legalize/qdq_emitter.h"
#include "backends/accelerator/measures.h"
#include "eval/indexing.h"
#include "ops/type_context.h"
#include "support/make_error.h"

namespace tenon::legalize {
namespace {

using accelerator::DequantizerOf, accelerator::Grid, accelerator::GridOf,
    accelerator::IsRealOperand, accelerator::QdqGroup;

// More would cost more than the chip gains.
constexpr int64_t kMaxNewChannels = 4096;

// The size that each of some axes is to have.
using Sizes = std::vector<std::pair<int64_t, int64_t>>;

bool IsDepthwise(const Node& node) {
  return node.Is("Conv") && node.Int("group") > 1 && node.input(0)->dim(1) == node.Int("group") &&
         node.output()->dim(1) == node.Int("group");
}

bool IsProduct(const Node& node) {
  if (node.Is("MatMul")) return node.input(0)->rank() >= 2 && node.input(1)->rank() >= 2;
  return node.Is("Gemm") || (node.IsOneOf({"Conv", "ConvTranspose"}) && node.Int("group") == 1);
}

// Whether each channel of its result depends on that channel alone, and is finite if that is.
bool IsChannelwise(const Node& node) {
  if (node.Is("MaxPool")) return accelerator::Selects(node);
  return IsDepthwise(node) || node.IsOneOf({"Abs",
                                            "Add",
                                            "AveragePool",
                                            "Clip",
                                            "Elu",
                                            "Gelu",
                                            "GlobalAveragePool",
                                            "GlobalMaxPool",
                                            "HardSigmoid",
                                            "HardSwish",
                                            "LeakyRelu",
                                            "Max",
                                            "Min",
                                            "Mul",
                                            "Neg",
                                            "PRelu",
                                            "Relu",
                                            "Sigmoid",
                                            "Sub",
                                            "Swish",
                                            "Tanh"});
}

bool IsOnChannels(const Breach& breach) {
  return breach.aspect == Aspect::kChannels || breach.aspect == Aspect::kOutputChannels;
}

bool Allows(const Limits& limits, Aspect aspect, int64_t size) {
  return llvm::all_of(limits, [&](const Limit& limit) {
    if (limit.aspect == aspect) return accelerator::Allows(limit, size);
    return limit.aspect != Aspect::kEither ||
           llvm::any_of(limit.alternatives,
                        [&](const Limits& some) { return Allows(some, aspect, size); });
  });
}

// The least from `least` on that is allowed; 0 if there is none.
int64_t FirstSize(int64_t least, llvm::function_ref<bool(int64_t)> is_allowed) {
  for (int64_t size = least; size <= least + kMaxNewChannels; ++size) {
    if (is_allowed(size)) return size;
  }
  return 0;
}

// `tensor` at the start of a larger one, which `fill` is broadcast to.
Tensor Embedded(const Tensor& tensor, const Ints& shape, const Tensor& fill) {
  Tensor wide = BroadcastTo(fill, shape).Copy();
  CopyStrided(tensor.shape(), ByteWidth(tensor.dtype()), tensor.bytes(),
              RowMajorStrides(tensor.shape()), wide.mutable_bytes(), RowMajorStrides(shape));
  return wide;
}

// With its last number repeated, so that a bias's scale stays the product of the other two.
Tensor Lengthened(const Tensor& list, int64_t size) {
  return Embedded(list, {size}, Tensor::Scalar(list.dtype(), list.DoubleAt(list.size() - 1)));
}

class Aligner {
 public:
  Aligner(PassContext& context, const Accelerator& accelerator)
      : context_(context),
        rewriter_(context.rewriter()),
        accelerator_(accelerator),
        profile_(*accelerator.profile) {}

  void Visit(Node& node) {
    if (accelerator::IsQdq(node) || !IsFloat(node.output()->dtype())) return;
    const QdqGroup group = profile_.quantized ? accelerator::GroupOf(node) : QdqGroup{{}, {&node}};
    if (group.unquantized || group.body.back() != &node) return;
    const std::optional<bool> misaligned = IsMisaligned(group);
    if (!misaligned || (!*misaligned && !ReadsWide(group))) return;
    Plan plan;
    const auto require = [&](const char* condition, const Verdict& verdict) {
      return *misaligned ? context_.Require(*group.body[0], condition, verdict) : bool(verdict);
    };
    if (!require("plain_channels", HasPlainChannels(group)) ||
        !require("allowed_size", MakePlan(group, plan)))
      return;
    Node& last = group.quantizes.empty() ? node : *accelerator::QuantizerOf(*node.output());
    rewriter_.Replace(last, [&] { return Values{Widen(group, plan)}; });
  }

 private:
  struct Plan {
    // Of the result.
    int64_t axis = 1;
    int64_t size = 0;
    int64_t wide_size = 0;
    // What a product's sums are lengthened to.
    int64_t wide_depth = 0;
  };

  // A tensor that holds a slice's elements, and then others along `axis`.
  struct Wide {
    Value* value = nullptr;
    int64_t axis = 0;
  };

  // Empty if it stays on the host whatever its channels.
  std::optional<bool> IsMisaligned(const QdqGroup& group) const {
    bool misaligned = false;
    for (const Node* node : group.body) {
      if (!MayGoToDevice(*node, accelerator_)) return std::nullopt;
      for (const Breach& breach : Judge(profile_, *node).breaches) {
        if (IsOnChannels(breach)) {
          misaligned = true;
        } else if (breach.certain) {
          return std::nullopt;
        }
      }
    }
    return misaligned;
  }

  // For a quantised operand, the wide levels.
  Wide WideOf(const Value* operand) const {
    const Node* source = profile_.quantized ? DequantizerOf(operand) : nullptr;
    return wide_.lookup(source ? source->input(0) : operand);
  }

  bool ReadsWide(const QdqGroup& group) const {
    const Node& head = *group.body[0];
    if (IsProduct(head)) return WideSize(head.input(0), accelerator::ChannelAxis(head)) > 0;
    return llvm::any_of(head.inputs(), [&](const Value* input) { return WideOf(input).value; });
  }

  // 0 if the operand is no slice along that axis.
  int64_t WideSize(const Value* operand, int64_t axis) const {
    const Wide wide = WideOf(operand);
    return wide.value && wide.axis == axis ? wide.value->dim(axis).number() : 0;
  }

  Verdict HasPlainChannels(const QdqGroup& group) const {
    const Value& result = *group.body.back()->output();
    for (const Node* node : group.body) {
      const bool is_head = node == group.body[0];
      if (!IsChannelwise(*node) && !(is_head && IsProduct(*node)))
        return Verdict::No(Format("the channels of {} cannot be padded", Describe(*node)));
      if (node->output()->rank() != result.rank() || result.rank() < 2 ||
          llvm::any_of(node->inputs(), [](const Value* x) { return x && x->rank() < 0; }))
        return Verdict::No("a rank is not known, or changes");
    }
    const auto can_pad = [](const Node* qdq) {
      return GridOf(qdq) || (qdq->input(0)->constant() && qdq->Int("block_size") == 0 &&
                             IsInteger(qdq->input(0)->dtype()));
    };
    if (llvm::all_of(group.dequantizes, can_pad) && llvm::all_of(group.quantizes, can_pad))
      return true;
    return Verdict::No("its scales cannot be lengthened");
  }

  bool Takes(const Node& node, Aspect aspect, int64_t size) const {
    const auto row = profile_.operators.find(ListedName(node));
    return row == profile_.operators.end() || Allows(row->second, aspect, size);
  }

  // Whether all of the group's nodes take a result with `size` channels along `axis`.
  bool TakesResult(const QdqGroup& group, int64_t axis, int64_t size) const {
    return llvm::all_of(group.body, [&](const Node* node) {
      return axis != accelerator::OutputChannelAxis(*node) ||
             (Takes(*node, Aspect::kOutputChannels, size) &&
              (IsProduct(*node) || Takes(*node, Aspect::kChannels, size)));
    });
  }

  Verdict MakePlan(const QdqGroup& group, Plan& plan) const {
    const Node& head = *group.body[0];
    plan.axis = accelerator::OutputChannelAxis(head);
    const int64_t summed = accelerator::ChannelAxis(head);
    const Dim size = head.output()->dim(plan.axis);
    const Dim depth = IsProduct(head) ? head.input(0)->dim(summed) : size;
    if (!size.IsNumber() || !depth.IsNumber() || size == 0 || depth == 0 ||
        group.body.back()->output()->dim(plan.axis) != size)
      return Verdict::No("its channels are not one fixed number");
    int64_t least = plan.size = size.number();
    for (const Node* node : llvm::drop_begin(group.body, IsProduct(head) ? 1 : 0)) {
      for (const Value* input : node->inputs()) least = std::max(least, WideSize(input, plan.axis));
    }
    plan.wide_size = plan.wide_depth =
        FirstSize(least, [&](int64_t n) { return TakesResult(group, plan.axis, n); });
    if (IsProduct(head)) {
      plan.wide_depth = FirstSize(std::max(depth.number(), WideSize(head.input(0), summed)),
                                  [&](int64_t n) { return Takes(head, Aspect::kChannels, n); });
    }
    const bool grows = plan.wide_size > plan.size || plan.wide_depth > depth.number();
    if (plan.wide_size != 0 && plan.wide_depth != 0 && grows) return true;
    return Verdict::No("no larger number of channels is allowed");
  }

  Sizes OperandSizes(const Node& node, size_t index, const Plan& plan) const {
    const Value& operand = *node.input(index);
    if (IsProduct(node) && index == 0) return {{accelerator::ChannelAxis(node), plan.wide_depth}};
    if (IsProduct(node) && index == 1) {
      const int64_t outputs = accelerator::OutputAxisOfWeights(node);
      return {{outputs, plan.wide_size},
              {node.Is("MatMul") ? outputs - 1 : 1 - outputs, plan.wide_depth}};
    }
    if (node.IsOneOf({"Conv", "ConvTranspose"}) && index > 0) return {{0, plan.wide_size}};
    const int64_t axis = plan.axis - (node.output()->rank() - operand.rank());
    if (axis < 0 || (operand.dim(axis) == 1 && plan.size != 1)) return {};
    return {{axis, plan.wide_size}};
  }

  Value* PadConstant(const Value& value, const Sizes& sizes, const Tensor& fill) {
    Ints shape = value.constant()->shape();
    for (const auto& [axis, size] : sizes) shape[axis] = size;
    return rewriter_.Constant(Embedded(*value.constant(), shape, fill), value.name());
  }

  // The new levels are their channel's zero point.
  Value* PadWeights(const Node& dequantize, const Sizes& sizes) {
    Values operands = dequantize.inputs();
    const Value& levels = *operands[0];
    Tensor zeros = ZeroPointsOf(dequantize);
    Ints along(levels.rank(), 1);
    if (!accelerator::IsPerTensor(dequantize)) {
      const int64_t channels = NormalizeAxis(dequantize.Int("axis"), levels.rank());
      for (const auto& [axis, size] : sizes) {
        if (axis != channels) continue;
        zeros = Lengthened(zeros, size);
        for (Value*& list : llvm::drop_begin(operands)) {
          if (list) list = rewriter_.Constant(Lengthened(*list->constant(), size), list->name());
        }
      }
      along[channels] = zeros.size();
    }
    operands[0] = PadConstant(levels, sizes, zeros.Reshaped(along));
    return rewriter_.Clone(dequantize, operands).output();
  }

  // `needs_zeros` is for the factor that makes a product's new terms vanish.
  Value* Pad(Value* x, Sizes sizes, bool needs_zeros) {
    std::erase_if(sizes, [&](const auto& entry) { return x->dim(entry.first) == entry.second; });
    if (sizes.empty()) return x;
    if (x->constant()) return PadConstant(*x, sizes, Tensor::Scalar(x->dtype(), 0));
    const Node* source = DequantizerOf(x);
    if (source && ReadsOnlyConstants(*source) && source->Int("block_size") == 0 &&
        IsInteger(source->input(0)->dtype()))
      return PadWeights(*source, sizes);
    const std::optional<Grid> grid = GridOf(source);
    if (!needs_zeros && WideSize(x, sizes[0].first) == sizes[0].second) {
      Value* wide = WideOf(x).value;
      return profile_.quantized && grid ? Dequantize(rewriter_, wide, *grid) : wide;
    }
    Ints pads(2 * x->rank());
    for (const auto& [axis, size] : sizes) pads[x->rank() + axis] = size - x->dim(axis).number();
    Value* padded = rewriter_.Emit("Pad", {x, rewriter_.IntList(pads)});
    return grid ? RoundTo(rewriter_, padded, *grid) : padded;
  }

  Value* Widen(const QdqGroup& group, const Plan& plan) {
    const Value* before = nullptr;
    Value* wide = nullptr;
    for (const Node* node : group.body) {
      Values operands = node->inputs();
      for (size_t index = 0; index < operands.size(); ++index) {
        if (!IsRealOperand(*node, index) || IsSetting(*node, index)) continue;
        operands[index] = operands[index] == before
                              ? wide
                              : Pad(operands[index], OperandSizes(*node, index, plan),
                                    /*needs_zeros=*/IsProduct(*node) && index == 1);
      }
      const Attributes changes =
          IsDepthwise(*node) ? Attributes{{"group", plan.wide_size}} : Attributes();
      wide = rewriter_.Clone(*node, operands, changes).output();
      before = node->output();
    }
    const std::optional<Grid> grid = GridOf(group.quantizes.empty() ? nullptr : group.quantizes[0]);
    if (grid) wide = Quantize(rewriter_, wide, *grid);
    if (plan.wide_size == plan.size) return wide;
    Value* narrow = rewriter_.Emit(
        "Slice", {grid ? Dequantize(rewriter_, wide, *grid) : wide, rewriter_.IntList({0}),
                  rewriter_.IntList({plan.size}), rewriter_.IntList({plan.axis})});
    if (grid) narrow = Quantize(rewriter_, narrow, *grid);
    wide_[narrow] = {wide, plan.axis};
    return narrow;
  }

  PassContext& context_;
  Rewriter& rewriter_;
  const Accelerator& accelerator_;
  const Profile& profile_;
  // By the slices that this run of the pass has made.
  llvm::DenseMap<const Value*, Wide> wide_;
};

bool LimitsChannels(const Profile& profile) {
  return llvm::any_of(profile.operators, [&](const auto& row) {
    return profile.Find(row.first, Aspect::kChannels) ||
           profile.Find(row.first, Aspect::kOutputChannels);
  });
}

}  // namespace

PassDef ChannelLegalizePass() {
  return PassDef("channel_legalize_pass",
                 "Pads the channels of convolutions and matrix products up to a chip's alignment.")
      .Example("Conv(x[1, 3, H, W], w)", "Conv(Pad(x)[1, 4, H, W], w_padded)")
      .Runs(Numerics::kReassociates, {"plain_channels", "allowed_size"}, [](PassContext& context) {
        const Accelerator accelerator = AcceleratorOf(context.environment());
        if (!accelerator.profile || !LimitsChannels(*accelerator.profile)) return;
        Aligner aligner(context, accelerator);
        context.rewriter().ForEachNode([&](Node& node) { aligner.Visit(node); });
      });
}

}  // namespace tenon::legalize
