#include "ops/tensor/operand_view.h"

#include <numeric>
#include <utility>

#include "support/make_error.h"

namespace tenon {

OperandView::OperandView(const TypeContext& context)
    : node_(context.node()), operands_(context.input_count()) {
  for (size_t i = 0; i < operands_.size(); ++i) {
    if (context.Has(i)) operands_[i] = {&context.In(i), context.Constant(i)};
  }
}

OperandView::OperandView(const Node& node) : node_(node), operands_(OperandsOf(node)) {}

OperandView::OperandView(const Node& node, std::vector<Operand> operands)
    : node_(node), operands_(std::move(operands)) {}

bool OperandView::Has(size_t input) const {
  return input < operands_.size() && (operands_[input].type || operands_[input].constant);
}

const Operand& OperandView::Get(size_t input) const {
  if (!Has(input)) throw InvalidArgument("operand {} is left out", input);
  return operands_[input];
}

std::optional<Dims> OperandView::Shape(size_t input) const {
  const Operand& operand = Get(input);
  if (operand.constant) return ToDims(operand.constant->shape());
  return operand.type->shape;
}

std::optional<Dims> OperandView::List(size_t input, const char* what) const {
  const auto [type, constant] = Get(input);
  const DType dtype = constant ? constant->dtype() : type->dtype;
  const int64_t rank = constant ? constant->rank() : type->rank();
  if ((dtype != DType::kUnknown && !IsInteger(dtype)) || rank > 1) {
    throw InvalidArgument("{} must be a list of integers, not {}", what,
                          ToString(constant ? Type::Of(*constant) : *type));
  }
  if (constant) return ToDims(constant->ToInts());
  if (type->elements) return type->elements;
  const Dim length = type->ElementCount();
  if (!length.IsNumber() || length.number() > kMaxTrackedElements) return std::nullopt;
  return Dims(length.number());
}

Dims OperandView::ListOfLength(size_t input, size_t length, const char* what) const {
  std::optional<Dims> list = List(input, what);
  if (!list) return Dims(length);
  if (list->size() != length) {
    throw InvalidArgument("{} must have {} entries, not {}", what, length, list->size());
  }
  return std::move(*list);
}

std::optional<Ints> OperandView::Axes(size_t input, int64_t rank) const {
  const std::optional<Dims> list = List(input, "axes");
  std::optional<Ints> axes = list ? ToNumbers(*list) : std::nullopt;
  if (!axes) return std::nullopt;
  return DistinctAxes(std::move(*axes), rank);
}

Ints DistinctAxes(Ints axes, int64_t rank) {
  std::vector<bool> seen(rank);
  for (int64_t& axis : axes) {
    axis = NormalizeAxis(axis, rank);
    if (seen[axis]) throw InvalidArgument("axis {} is given twice", axis);
    seen[axis] = true;
  }
  return axes;
}

Ints FirstAxes(int64_t count) {
  Ints axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

}  // namespace tenon
