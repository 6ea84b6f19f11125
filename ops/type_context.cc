#include "ops/type_context.h"

#include <algorithm>
#include <utility>

#include "support/make_error.h"

namespace tenon {
namespace {

bool IsIntegral(DType dtype) { return IsInteger(dtype) || dtype == DType::kBool; }

// The element count of an integer or boolean tensor of fixed shape; else -1.
int64_t TrackableCount(const Type& type) {
  const Dim count = type.ElementCount();
  const bool fixed = type.IsTensor() && IsIntegral(type.dtype) && count.IsNumber();
  return fixed && count.number() <= kMaxTrackedElements ? count.number() : -1;
}

}  // namespace

std::vector<Operand> OperandsOf(const Node& node) {
  std::vector<Operand> operands;
  operands.reserve(node.inputs().size());
  for (const Value* input : node.inputs()) {
    operands.push_back(input ? Operand{&input->type(), input->constant()} : Operand{});
  }
  return operands;
}

TypeContext::TypeContext(const Node& node, std::span<const Operand> operands)
    : node_(node), operands_(operands), results_(node.outputs().size()) {}

const Type& TypeContext::In(size_t input) const {
  if (!Has(input)) throw InvalidArgument("operand {} is missing", input);
  return *operands_[input].type;
}

std::vector<Operand> TypeContext::FirstOperands(size_t count) const {
  std::vector<Operand> first(operands_.begin(), operands_.end());
  first.resize(count);
  return first;
}

const Tensor* TypeContext::Constant(size_t input) const {
  return Has(input) ? operands_[input].constant : nullptr;
}

std::optional<Ints> TypeContext::Numbers(size_t input) const {
  if (const Tensor* constant = Constant(input); constant && IsIntegral(constant->dtype())) {
    return constant->ToInts();
  }
  const std::optional<Dims> elements = Elements(input);
  return elements ? ToNumbers(*elements) : std::nullopt;
}

std::optional<Dims> TypeContext::Elements(size_t input) const {
  if (!Has(input)) return std::nullopt;
  if (In(input).elements) return In(input).elements;
  const int64_t count = TrackableCount(In(input));
  if (count < 0) return std::nullopt;
  return Constant(input) ? Type::Of(*Constant(input)).elements : Dims(count);
}

void TypeContext::Set(size_t output, Type type) {
  // Gather nearly doubles a rank, so without a limit a few dozen nodes would fill any memory.
  if (type.shape) CheckRankLimit(type.shape->size());
  if (output >= results_.size()) return;
  results_[output] = std::move(type);
}

void TypeContext::SetTensor(size_t output, DType dtype, std::optional<Dims> shape) {
  Set(output, Type::OfTensor(dtype, std::move(shape)));
}

void TypeContext::SetElements(size_t output, Dims elements) {
  if (output >= results_.size() || TrackableCount(results_[output]) != std::ssize(elements)) return;
  const DType dtype = results_[output].dtype;
  for (Dim& element : elements) {
    const auto low = static_cast<double>(element.LowerBound());
    const bool fits = element.IsNumber() ? low >= Lowest(dtype) && low <= Highest(dtype)
                                         : BitWidth(dtype) >= 32 && (IsSigned(dtype) || low >= 0);
    if (!fits) element = Dim();
  }
  const auto known = [](const Dim& element) { return element.IsKnown(); };
  if (elements.empty() || std::any_of(elements.begin(), elements.end(), known)) {
    results_[output].elements = std::move(elements);
  }
}

void SameAsInput(TypeContext& context) {
  context.SetTensor(0, context.In(0).dtype, context.In(0).shape);
}

int64_t NormalizeAxis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) {
    throw InvalidArgument("axis {} is out of range for rank {}", axis, rank);
  }
  return axis < 0 ? axis + rank : axis;
}

std::optional<Dims> BroadcastShapes(const std::optional<Dims>& a, const std::optional<Dims>& b) {
  if (!a || !b) return std::nullopt;
  Dims result = a->size() >= b->size() ? *a : *b;
  const Dims& shorter = a->size() >= b->size() ? *b : *a;
  for (size_t i = 0; i < shorter.size(); ++i) {
    Dim& size = result[result.size() - shorter.size() + i];
    if (size == shorter[i] || shorter[i] == 1) continue;
    if (ProvablyDifferent(size, 1) && ProvablyDifferent(shorter[i], 1) &&
        ProvablyDifferent(size, shorter[i])) {
      throw InvalidArgument("shapes {} and {} do not broadcast", ToString(*a), ToString(*b));
    }
    size = Broadcast(size, shorter[i]);
  }
  return result;
}

Dim MergeDims(const Dim& a, const Dim& b, const char* what) {
  if (ProvablyDifferent(a, b)) {
    throw InvalidArgument("{} must agree, but are {} and {}", what, ToString(a), ToString(b));
  }
  return !a.IsKnown() || b.IsNumber() ? b : a;
}

DType CommonDType(const TypeContext& context, std::initializer_list<size_t> inputs) {
  DType common = DType::kUnknown;
  for (const size_t input : inputs) {
    const DType dtype = context.Has(input) ? context.In(input).dtype : DType::kUnknown;
    if (common == DType::kUnknown) common = dtype;
    if (dtype != DType::kUnknown && dtype != common) {
      throw InvalidArgument("operands must have one element type, but are {} and {}",
                            ToString(common), ToString(dtype));
    }
  }
  return common;
}

}  // namespace tenon
