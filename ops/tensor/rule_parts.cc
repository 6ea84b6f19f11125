#include "ops/tensor/rule_parts.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "support/make_error.h"
#include "support/text.h"

namespace tenon {
namespace {

// The shape of a tensor whose elements can be tracked; else empty.
std::optional<Ints> TrackableShape(const Type& type) {
  if (!IsInteger(type.dtype) && type.dtype != DType::kBool) return std::nullopt;
  const Dim count = type.ElementCount();
  if (!count.IsNumber() || count.number() > kMaxTrackedElements) return std::nullopt;
  return type.FixedShape();
}

}  // namespace

const Type& TensorOperand(const TypeContext& context, size_t input) {
  const Type& type = context.In(input);
  if (type.kind == Type::Kind::kSequence) {
    throw InvalidArgument("operand {} must be a tensor, not {}", input, ToString(type));
  }
  return type;
}

const Type& IndexOperand(const TypeContext& context, size_t input, const char* what) {
  const Type& type = TensorOperand(context, input);
  if (type.dtype != DType::kUnknown && !IsInteger(type.dtype)) {
    throw InvalidArgument("{} must hold integers, not {}", what, ToString(type.dtype));
  }
  return type;
}

Dim LoneElement(const TypeContext& context, size_t input, const char* what) {
  const Type& type = TensorOperand(context, input);
  if (ProvablyDifferent(type.ElementCount(), 1)) {
    throw InvalidArgument("{} must have one element, but is {}", what, ToString(type));
  }
  const std::optional<Dims> elements = context.Elements(input);
  return elements ? elements->front() : Dim();
}

void CheckNoNegativeSize(const Dims& sizes, const char* what) {
  for (const Dim& size : sizes) {
    if (size.UpperBound() < 0) {
      throw InvalidArgument("{} must not be negative, but is {}", what, ToString(sizes));
    }
  }
}

void CheckAttrIsOneOf(const Node& node, std::string_view attribute,
                      std::initializer_list<std::string_view> choices) {
  const std::string& value = node.String(attribute);
  if (std::find(choices.begin(), choices.end(), value) != choices.end()) return;
  throw InvalidArgument("{} '{}' is not one of {}", attribute, value,
                        Join(std::vector<std::string>(choices.begin(), choices.end())));
}

void SetWithElements(TypeContext& context, size_t output, const Type& type,
                     const std::function<Dim(const Ints& position)>& at) {
  context.Set(output, type);
  const std::optional<Ints> shape = TrackableShape(type);
  if (!shape) return;
  Dims elements(ElementCount(*shape));
  Ints position(shape->size());
  for (size_t i = 0; i < elements.size(); ++i) {
    auto rest = static_cast<int64_t>(i);
    for (size_t axis = position.size(); axis-- > 0; rest /= (*shape)[axis]) {
      position[axis] = rest % (*shape)[axis];
    }
    elements[i] = at(position);
  }
  context.SetElements(output, std::move(elements));
}

void SetMoved(TypeContext& context, size_t output, std::optional<Dims> shape,
              const std::function<void(Ints& position)>& to_source) {
  const Type& source = TensorOperand(context, 0);
  if (!source.elements) return context.SetTensor(output, source.dtype, std::move(shape));
  const Type result = Type::OfTensor(source.dtype, std::move(shape));
  SetWithElements(context, output, result, [&](Ints position) {
    to_source(position);
    return ElementAt(source, position);
  });
}

Dim ElementAt(const Type& type, const Ints& position) {
  if (!type.elements) return {};
  int64_t offset = 0;
  for (size_t axis = 0; axis < position.size(); ++axis) {
    const int64_t size = (*type.shape)[axis].number();
    if (position[axis] < 0 || position[axis] >= size) return {};
    offset = offset * size + position[axis];
  }
  return (*type.elements)[offset];
}

}  // namespace tenon
