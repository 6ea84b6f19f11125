// Checks that the type rules share. Each throws InvalidArgument for what is provably wrong, and
// lets pass what is unknown. `what` names the operand in the message.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string_view>

#include "ops/op_def.h"
#include "ops/rule_checks.h"
#include "ops/type_context.h"

namespace tenon::math {

// A class of element types. Narrow and carried types belong to every class, so that a model
// that has them can be rewritten around them.
struct DTypes {
  const char* name;
  bool floats = false;
  bool signed_integers = false;
  bool unsigned_integers = false;
  bool booleans = false;
};

inline constexpr DTypes kFloats = {"floats", true};
inline constexpr DTypes kSignedNumbers = {"signed numbers", true, true};
inline constexpr DTypes kNumbers = {"numbers", true, true, true};
inline constexpr DTypes kAnyDType = {"values", true, true, true, true};
inline constexpr DTypes kIntegers = {"integers", false, true, true};
inline constexpr DTypes kUnsignedIntegers = {"unsigned integers", false, false, true};
inline constexpr DTypes kBooleans = {"booleans", false, false, false, true};

// An operand that must be a tensor of one of `dtypes`.
const Type& TensorOperand(const TypeContext& context, size_t input, const DTypes& dtypes);

// The element type, one of `dtypes`, that all operands from `first` on must share.
DType SharedDType(const TypeContext& context, const DTypes& dtypes, size_t first = 0);

// The element type, one of `dtypes`, that an attribute names.
DType DTypeAttribute(const Node& node, std::string_view name, const DTypes& dtypes);

// An optional operand that must hold exactly one element.
void ExpectScalar(const TypeContext& context, size_t input, const DTypes& dtypes, const char* what);

// The value of an integer operand that must hold one element, no less than `minimum`.
Dim IntegerScalar(const TypeContext& context, size_t input, int64_t minimum, const char* what);

// `from` must broadcast to `to` without enlarging it.
void ExpectBroadcastsTo(const std::optional<Dims>& from, const std::optional<Dims>& to,
                        const char* what);

void ExpectOneOf(const Node& node, std::string_view attribute,
                 std::initializer_list<std::string_view> choices);

// The rule of an operator whose result has the type and shape of its operand, one of `dtypes`.
OpDef::TypeRule Unary(const DTypes& dtypes);

}  // namespace tenon::math
