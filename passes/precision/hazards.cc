#include "passes/precision/hazards.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/SmallSet.h>

#include <algorithm>
#include <cmath>

#include "ops/op_def.h"
#include "passes/precision/roles.h"
#include "support/make_error.h"

namespace tenon::precision {
namespace {

// A constant as large as this is no measurement: it stands for infinity.
constexpr float kSmallestMask = 1e8F;
// An attention operator's masks follow q, k and v.
constexpr size_t kFirstMask = 3;

bool IsAttention(const Node& node) {
  return IsOneOf(node, {"Attention", "tenon.MultiHeadAttention"});
}

// Of any size: both 16-bit types hold every byte.
bool MakesWholeNumbers(const Node& node) {
  if (!node.Is("Cast")) return IsOneOf(node, {"Ceil", "Floor", "Range", "Round"});
  const DType from = node.input(0)->dtype();
  return IsInteger(from) && BitWidth(from) > 8;
}

// A table of whole numbers, not all of which `half` holds. A mask has just two.
bool IsTableOfWholeNumbers(const Tensor& tensor, DType half) {
  llvm::SmallSet<float, 3> seen;
  for (const float number : std::span(tensor.data<float>(), tensor.size())) {
    if (number != std::trunc(number)) return false;
    if (seen.size() < 3) seen.insert(number);
  }
  return seen.size() == 3 && tensor.Cast(half).Cast(DType::kFloat32) != tensor;
}

// (1 - mask) * -10000, whose digits no longer matter.
bool MakesMask(const Node& node) {
  constexpr double kHides = -1e4;
  return node.Is("Mul") && llvm::any_of(node.inputs(), [](const Value* factor) {
           const Tensor* constant = factor->constant();
           return constant && constant->size() == 1 && constant->DoubleAt(0) <= kHides;
         });
}

// Whether the result is as far from ordinary sizes as that operand.
bool KeepsScaleOf(const Node& node, size_t operand) {
  if (IsOneOf(node, {"Mul", "Div"})) return node.input(1 - operand)->constant() != nullptr;
  return RoleOf(node) == PrecisionRole::kMoves ||
         IsOneOf(node, {"Abs", "Add", "Cast", "Clip", "Max", "Min", "Neg", "ReduceMax",
                        "ReduceMean", "ReduceSum", "Sqrt", "Sub", "Sum"});
}

}  // namespace

Hazards::Hazards(const Graph& graph, std::span<Node* const> nodes, const SafeRange& range,
                 const Observations* observations)
    : range_(range), observations_(observations), sensitivity_(graph, RoundingChange::kNarrowing) {
  for (Node* node : nodes) FollowForwards(*node);
  for (const Node* node : llvm::reverse(nodes)) {
    if (!ToleratesSaturation(*node)) continue;
    saturating_.insert(node);
    if (LeadsToNanGuard(*node)) guarded_.insert(node);
  }
}

Hazards::Kind Hazards::KindOfConstant(const Tensor& tensor) const {
  if (tensor.dtype() != DType::kFloat32) return Kind::kNone;
  const float largest = LargestMagnitude(tensor);
  if (range_.Underflows(largest)) return Kind::kDelicate;
  if (!range_.Overflows(largest))
    return IsTableOfWholeNumbers(tensor, range_.dtype) ? Kind::kWhole : Kind::kNone;
  return SmallestMagnitudeAbove(tensor, range_.high) >= kSmallestMask ? Kind::kMask : Kind::kHuge;
}

Hazards::Kind Hazards::KindAt(const Node& node, size_t operand) const {
  const Value* value = node.input(operand);
  const Kind kind = KindOf(value);
  if (!IsFloat32(value) || kind > Kind::kDelicate) return kind;
  const PrecisionRole role = RoleOf(node);
  if (!value->constant()) {
    // A product has much to gain, so there a measurement overrules the suspicion.
    const bool is_measured = observations_ && observations_->PeakWithPieces(*value);
    return role == PrecisionRole::kProduct && is_measured ? Kind::kNone : kind;
  }
  // A layer does not miss a tiny bias, but one tiny divisor among many is enough.
  const bool is_bias =
      operand >= 2 && role != PrecisionRole::kMoves && role != PrecisionRole::kArithmetic;
  if (is_bias) return Kind::kNone;
  const bool divides = node.Is("Div") && operand == 1;
  return divides && range_.Underflows(SmallestMagnitudeAbove(*value->constant(), 0))
             ? Kind::kDelicate
             : kind;
}

Hazards::Kind Hazards::KindPassedOn(const Node& node, size_t operand) const {
  const Kind kind = KindAt(node, operand);
  if (kind == Kind::kNone) return kind;
  // Whole numbers are still there after they are moved among other data, or added to it.
  if (kind == Kind::kWhole) {
    const bool stay = RoleOf(node) == PrecisionRole::kMoves || IsOneOf(node, {"Add", "Sub", "Sum"});
    return stay ? kind : Kind::kNone;
  }
  if (kind == Kind::kDelicate) return KeepsScaleOf(node, operand) ? kind : Kind::kNone;
  if (RoleOf(node) == PrecisionRole::kBounds || IsOneOf(node, {"Log", "Sin", "Cos"}))
    return Kind::kNone;
  if (IsAttention(node) && operand >= kFirstMask) return Kind::kNone;
  if (node.Is("tenon.AttentionPool") && operand == 0) return Kind::kNone;
  // A huge bound is no bound, and a huge divisor or variance brings a value down.
  if (operand > 0 && IsOneOf(node, {"BatchNormalization", "Clip", "Div"})) return Kind::kNone;
  return kind;
}

Hazards::Kind Hazards::KindOfResults(const Node& node) const {
  if (const Attribute* fill = node.Is("ConstantOfShape") ? node.FindAttr("value") : nullptr) {
    return KindOfConstant(fill->AsTensor());
  }
  Kind kind = RoleOf(node) == PrecisionRole::kGrows ? Kind::kDelicate : Kind::kNone;
  if (MakesWholeNumbers(node)) kind = Kind::kWhole;
  bool reads_whole = false, reads_data = false;
  for (size_t operand = 0; operand < node.inputs().size(); ++operand) {
    const Value* value = node.input(operand);
    if (!IsFloat32(value)) continue;
    kind = std::max(kind, KindPassedOn(node, operand));
    reads_whole |= KindOf(value) == Kind::kWhole;
    reads_data |= KindOf(value) != Kind::kWhole && !value->constant();
  }
  for (const auto& body : node.bodies()) {
    for (const Value* output : body->outputs()) kind = std::max(kind, KindOf(output));
  }
  const bool bounded = RoleOf(node) == PrecisionRole::kBounds || IsOneOf(node, {"Sin", "Cos"});
  if (!reads_whole || reads_data || bounded || MakesMask(node)) return kind;
  // A layer's sums are whole no longer, but may be large.
  return std::max(kind, RoleOf(node) == PrecisionRole::kProduct ? Kind::kDelicate : Kind::kWhole);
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
  if (RoleOf(node) != PrecisionRole::kMoves && !(node.Is("Add") && masks <= 1)) return false;
  return llvm::all_of(node.outputs(), [&](const Value* y) { return OnlyDecidesSoftmax(*y); });
}

bool Hazards::LeadsToNanGuard(const Node& node) const {
  if (IsAttention(node)) return node.IntOr("nans_to_zero", 0) != 0;
  if (node.Is("Softmax")) {
    return llvm::any_of(node.output()->uses(),
                        [](const Use& use) { return use.user().Is("IsNaN"); });
  }
  return llvm::any_of(node.outputs(), [&](const Value* y) { return MeetsNanGuard(*y); });
}

bool Hazards::MeetsNanGuard(const Value& mask) const {
  return llvm::any_of(mask.uses(), [&](const Use& use) { return guarded_.contains(&use.user()); });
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

bool Hazards::IsHazardAt(const Node& node, size_t operand) const {
  if (!FollowsNode(node, operand)) return false;
  const Kind kind = KindAt(node, operand);
  return kind != Kind::kNone && !(kind == Kind::kMask && saturating_.contains(&node));
}

Verdict Hazards::ConstantsFit(const Node& node) const {
  for (size_t operand = 0; operand < node.inputs().size(); ++operand) {
    const Value* value = node.input(operand);
    if (!IsHazardAt(node, operand) || !value->constant()) continue;
    if (KindAt(node, operand) == Kind::kWhole) {
      return Verdict::No(Format("{} holds whole numbers that {} would round", Describe(*value),
                                ToString(range_.dtype)));
    }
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
                              kind == Kind::kWhole      ? "sizes, positions or other whole numbers"
                              : kind == Kind::kDelicate ? "a power, a long sum or a tiny constant"
                                                        : "a constant that is too large"));
  }
  return true;
}

Verdict Hazards::FitsCalibration(const Node& node) const {
  if (!observations_) return true;
  if (node.graph().parent()) return Verdict::No("values in a nested graph are not measured");
  for (const Values* values : {&node.inputs(), &node.outputs()}) {
    for (const Value* value : *values) {
      if (!value) continue;
      const auto peak = static_cast<float>(observations_->PeakWithPieces(*value).value_or(0));
      if (!range_.Underflows(peak) && (!range_.Overflows(peak) || IsMask(*value))) continue;
      return Verdict::No(Format("'{}' peaks at {:g}, but {} is safe only from {:g} to {:g}",
                                value->name(), peak, ToString(range_.dtype), range_.low,
                                range_.high));
    }
  }
  return true;
}

}  // namespace tenon::precision
