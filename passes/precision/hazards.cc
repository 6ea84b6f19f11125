#include "passes/precision/hazards.h"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <utility>

#include "ops/op_def.h"
#include "passes/precision/roles.h"
#include "support/errors.h"

namespace tenon::precision {
namespace {

// A constant as large as this is no measurement: it stands for infinity.
constexpr float kSmallestMask = 1e8F;
// An attention operator's masks follow q, k and v.
constexpr size_t kFirstMask = 3;

bool IsAttention(const Node& node) {
  return IsOneOf(node, {"Attention", "tenon.MultiHeadAttention"});
}

bool MakesSizes(const Node& node) {
  if (node.Is("Range")) return true;
  if (!node.Is("Cast") || !IsInteger(node.input(0)->dtype())) return false;
  const Type& numbers = node.input(0)->type();
  return numbers.elements || numbers.ElementCount() == 1 || node.input(0)->ProducedBy("Range");
}

// Whether the result is as far from ordinary sizes as that operand.
bool KeepsScaleOf(const Node& node, size_t operand) {
  if (IsOneOf(node, {"Mul", "Div"})) return node.input(1 - operand)->constant() != nullptr;
  return RoleOf(node) == Role::kMoves ||
         IsOneOf(node, {"Abs", "Add", "Cast", "Clip", "Max", "Min", "Neg", "ReduceMax",
                        "ReduceMean", "ReduceSum", "Sqrt", "Sub", "Sum"});
}

}  // namespace

Hazards::Hazards(std::span<Node* const> nodes, const SafeRange& range, std::optional<Peaks> peaks)
    : range_(range), peaks_(std::move(peaks)) {
  for (Node* node : nodes) FollowForwards(*node);
  for (const Node* node : llvm::reverse(nodes)) FollowBackwards(*node);
}

Hazards::Kind Hazards::KindOfConstant(const Tensor& tensor) const {
  if (tensor.dtype() != DType::kFloat32) return Kind::kNone;
  const float largest = LargestMagnitude(tensor);
  if (range_.Underflows(largest)) return Kind::kDelicate;
  if (!range_.Overflows(largest)) return Kind::kNone;
  return SmallestMagnitudeAbove(tensor, range_.high) >= kSmallestMask ? Kind::kMask : Kind::kHuge;
}

Hazards::Kind Hazards::KindAt(const Node& node, size_t operand) const {
  const Value* value = node.input(operand);
  const Kind kind = KindOf(value);
  if (!IsFloat32(value) || kind > Kind::kDelicate) return kind;
  const Role role = RoleOf(node);
  if (!value->constant()) {
    // A product has much to gain, so there a measurement overrules the suspicion.
    return role == Role::kProduct && peaks_ && peaks_->contains(value) ? Kind::kNone : kind;
  }
  // A layer does not miss a tiny bias, but one tiny divisor among many is enough.
  const bool is_bias = operand >= 2 && role != Role::kMoves && role != Role::kArithmetic;
  if (is_bias) return Kind::kNone;
  const bool divides = node.Is("Div") && operand == 1;
  return divides && range_.Underflows(SmallestMagnitudeAbove(*value->constant(), 0))
             ? Kind::kDelicate
             : kind;
}

Hazards::Kind Hazards::KindPassedOn(const Node& node, size_t operand) const {
  const Kind kind = KindAt(node, operand);
  if (kind == Kind::kNone || kind == Kind::kSize) return Kind::kNone;
  if (kind == Kind::kDelicate) return KeepsScaleOf(node, operand) ? kind : Kind::kNone;
  if (RoleOf(node) == Role::kBounds || IsOneOf(node, {"Log", "Sin", "Cos"})) return Kind::kNone;
  if (IsAttention(node) && operand >= kFirstMask) return Kind::kNone;
  if (node.Is("tenon.AttentionPool") && operand == 0) return Kind::kNone;
  // A huge bound is no bound, and a huge divisor or variance brings a value down.
  if (operand > 0 && IsOneOf(node, {"BatchNormalization", "Clip", "Div"})) return Kind::kNone;
  return kind;
}

Hazards::Kind Hazards::KindOfResults(const Node& node) const {
  if (MakesSizes(node)) return Kind::kSize;
  if (const Attribute* fill = node.Is("ConstantOfShape") ? node.FindAttr("value") : nullptr) {
    return KindOfConstant(fill->AsTensor());
  }
  Kind kind = RoleOf(node) == Role::kGrows ? Kind::kDelicate : Kind::kNone;
  bool reads_sizes = false, reads_data = false;
  for (size_t operand = 0; operand < node.inputs().size(); ++operand) {
    const Value* value = node.input(operand);
    if (!IsFloat32(value)) continue;
    kind = std::max(kind, KindPassedOn(node, operand));
    (KindOf(value) == Kind::kSize ? reads_sizes : reads_data) |= !value->constant();
  }
  for (const auto& body : node.bodies()) {
    for (const Value* output : body->outputs()) kind = std::max(kind, KindOf(output));
  }
  const bool bounded = RoleOf(node) == Role::kBounds || IsOneOf(node, {"Sin", "Cos"});
  return reads_sizes && !reads_data && !bounded ? std::max(kind, Kind::kSize) : kind;
}

void Hazards::NoteSource(const Value* value) {
  if (!value || value->producer() || kinds_.contains(value)) return;
  Kind kind = Kind::kNone;
  if (value->constant()) {
    kind = KindOfConstant(*value->constant());
  } else if (const Node* loop = value->graph()->parent()) {
    // A body's inputs line up with its node's operands.
    NoteSource(loop->input(value->index()));
    kind = KindOf(loop->input(value->index()));
  }
  kinds_[value] = kind;
}

void Hazards::FollowForwards(Node& node) {
  for (const Value* operand : node.inputs()) NoteSource(operand);
  for (const auto& body : node.bodies()) {
    for (const Value* output : body->outputs()) NoteSource(output);
  }
  const Kind kind = KindOfResults(node);
  for (const Value* result : node.outputs()) {
    if (kind != Kind::kNone && IsFloat32(result)) kinds_[result] = kind;
  }
}

bool Hazards::ToleratesSaturation(const Node& node) const {
  const auto is_mask = [&](const Value* value) { return KindOf(value) == Kind::kMask; };
  if (IsOneOf(node, {"Softmax", "Shape", "Size", "tenon.AttentionPool"})) return true;
  const auto masks = std::count_if(node.inputs().begin(), node.inputs().end(), is_mask);
  if (IsAttention(node)) {
    return masks <= 1 &&
           std::none_of(node.inputs().begin(), node.inputs().begin() + kFirstMask, is_mask);
  }
  // The sum of two saturated masks could overflow.
  if (RoleOf(node) != Role::kMoves && !(node.Is("Add") && masks <= 1)) return false;
  return llvm::all_of(node.outputs(), [&](const Value* y) { return OnlyDecidesSoftmax(*y); });
}

bool Hazards::OnlyDecidesSoftmax(const Value& value) const {
  for (const Use& use : value.uses()) {
    if (!saturating_.contains(&use.user())) return false;
    if (IsAttention(use.user()) && use.index() < kFirstMask) return false;
  }
  return true;
}

bool Hazards::IsMask(const Value& value) const {
  return KindOf(&value) == Kind::kMask || (value.IsInput() && OnlyDecidesSoftmax(value));
}

void Hazards::FollowBackwards(const Node& node) {
  if (ToleratesSaturation(node)) saturating_.insert(&node);
  const Role role = RoleOf(node);
  const bool passes_on =
      role != Role::kProduct && role != Role::kBounds && !Has(node, Trait::kReadsShapeOnly) &&
      llvm::any_of(node.outputs(), [&](const Value* result) { return exact_.contains(result); });
  for (size_t operand = 0; operand < node.inputs().size(); ++operand) {
    if (IsFloat32(node.input(operand)) && (passes_on || NeedsEveryDigit(node, operand))) {
      exact_.insert(node.input(operand));
    }
  }
}

bool Hazards::IsHazardAt(const Node& node, size_t operand) const {
  if (!FollowsNode(node, operand)) return false;
  const Kind kind = KindAt(node, operand);
  return kind != Kind::kNone && !(kind == Kind::kMask && saturating_.contains(&node));
}

Verdict Hazards::ConstantsFit(const Node& node) const {
  for (size_t operand = 0; operand < node.inputs().size(); ++operand) {
    const Value* value = node.input(operand);
    if (!IsHazardAt(node, operand) || !value->constant()) continue;
    const bool tiny = KindAt(node, operand) == Kind::kDelicate;
    return Verdict::No(Format(
        "{} holds a magnitude of {:g}, too {} for {}", Describe(*value),
        tiny ? SmallestMagnitudeAbove(*value->constant(), 0) : LargestMagnitude(*value->constant()),
        tiny ? "small" : "large", ToString(range_.dtype)));
  }
  return true;
}

Verdict Hazards::OperandsFit(const Node& node) const {
  for (size_t operand = 0; operand < node.inputs().size(); ++operand) {
    if (!IsHazardAt(node, operand)) continue;
    const Kind kind = KindAt(node, operand);
    return Verdict::No(Format("{} comes from {}", Describe(*node.input(operand)),
                              kind == Kind::kSize       ? "sizes or positions"
                              : kind == Kind::kDelicate ? "a power, a long sum or a tiny constant"
                                                        : "a constant that is too large"));
  }
  return true;
}

Verdict Hazards::IsNotIndexArithmetic(const Node& node) const {
  if (RoleOf(node) == Role::kProduct) return true;
  for (const Value* result : node.outputs()) {
    if (!exact_.contains(result)) continue;
    return Verdict::No(Format("'{}' goes into a size, a position or an angle", result->name()));
  }
  return true;
}

Verdict Hazards::FitsCalibration(const Node& node) const {
  if (!peaks_) return true;
  if (node.graph().parent()) return Verdict::No("values in a nested graph are not measured");
  for (const Values* values : {&node.inputs(), &node.outputs()}) {
    for (const Value* value : *values) {
      const float peak = peaks_->lookup(value);
      if (!range_.Underflows(peak) && (!range_.Overflows(peak) || IsMask(*value))) continue;
      return Verdict::No(Format("'{}' peaks at {:g}, but {} is safe only from {:g} to {:g}",
                                value->name(), peak, ToString(range_.dtype), range_.low,
                                range_.high));
    }
  }
  return true;
}

}  // namespace tenon::precision
