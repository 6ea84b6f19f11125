// What the type rules of the tensor and sequence operators share. The checks throw InvalidArgument,
// naming `what`, for an operand that is provably wrong.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string_view>

#include "ops/rule_checks.h"
#include "ops/type_context.h"

namespace tenon {

// The type of an operand that must be a tensor.
const Type& TensorOperand(const TypeContext& context, size_t input);
// The same, of integers.
const Type& IndexOperand(const TypeContext& context, size_t input, const char* what);
// The value of an operand that must have one element; unknown unless that is a known integer.
Dim LoneElement(const TypeContext& context, size_t input, const char* what);

void CheckNoNegativeSize(const Dims& sizes, const char* what);
void CheckAttrIsOneOf(const Node& node, std::string_view attribute,
                      std::initializer_list<std::string_view> choices);

// Sets a result to `type`, and each of its elements, if they can be tracked, to `at(position)`.
void SetWithElements(TypeContext& context, size_t output, const Type& type,
                     const std::function<Dim(const Ints& position)>& at);

// Sets a result whose every element is one of operand 0's. `to_source` turns a position in the
// result into that element's position, and is called only if the elements are tracked.
void SetMoved(TypeContext& context, size_t output, std::optional<Dims> shape,
              const std::function<void(Ints& position)>& to_source);

// Unknown unless `type` has elements, and `position` is among them.
Dim ElementAt(const Type& type, const Ints& position);

}  // namespace tenon
