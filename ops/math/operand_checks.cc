#include "ops/math/operand_checks.h"

#include <string>
#include <vector>

#include "support/make_error.h"
#include "support/text.h"

namespace tenon::math {
namespace {

bool Contains(const DTypes& dtypes, DType dtype) {
  if (IsFloat(dtype)) return dtypes.floats;
  if (IsInteger(dtype)) return IsSigned(dtype) ? dtypes.signed_integers : dtypes.unsigned_integers;
  return dtype != DType::kBool || dtypes.booleans;
}

}  // namespace

const Type& TensorOperand(const TypeContext& context, size_t input, const DTypes& dtypes) {
  const Type& type = context.In(input);
  if (type.kind == Type::Kind::kSequence || !Contains(dtypes, type.dtype)) {
    throw InvalidArgument("operand {} must be a tensor of {}, but is {}", input, dtypes.name,
                          ToString(type));
  }
  return type;
}

DType SharedDType(const TypeContext& context, const DTypes& dtypes, size_t first) {
  DType shared = DType::kUnknown;
  for (size_t input = first; input < context.input_count(); ++input) {
    if (!context.Has(input)) continue;
    const DType dtype = TensorOperand(context, input, dtypes).dtype;
    if (shared == DType::kUnknown) shared = dtype;
    if (dtype != DType::kUnknown && dtype != shared) {
      throw InvalidArgument("operands must have one element type, but have {} and {}",
                            ToString(shared), ToString(dtype));
    }
  }
  return shared;
}

DType DTypeAttribute(const Node& node, std::string_view name, const DTypes& dtypes) {
  const DType dtype = DTypeFromNumber(node.Int(name));
  if (dtype == DType::kUnknown || !Contains(dtypes, dtype)) {
    throw InvalidArgument("attribute '{}' must name a type of {}, but names {}", name, dtypes.name,
                          ToString(dtype));
  }
  return dtype;
}

void ExpectScalar(const TypeContext& context, size_t input, const DTypes& dtypes,
                  const char* what) {
  if (!context.Has(input)) return;
  const Type& type = TensorOperand(context, input, dtypes);
  if (ProvablyDifferent(type.ElementCount(), 1)) {
    throw InvalidArgument("{} must be a single value, but is {}", what, ToString(type));
  }
}

Dim IntegerScalar(const TypeContext& context, size_t input, int64_t minimum, const char* what) {
  ExpectScalar(context, input, kIntegers, what);
  const std::optional<Dims> elements = context.Elements(input);
  if (!elements) return {};
  const Dim& value = elements->front();
  if (ProvablyLess(value, minimum)) {
    throw InvalidArgument("{} must be at least {}, but is {}", what, minimum, ToString(value));
  }
  return value;
}

void ExpectBroadcastsTo(const std::optional<Dims>& from, const std::optional<Dims>& to,
                        const char* what) {
  if (!from || !to) return;
  bool fits = from->size() <= to->size();
  for (size_t back = 1; fits && back <= from->size(); ++back) {
    const Dim& size = (*from)[from->size() - back];
    fits = !ProvablyDifferent(size, 1) || !ProvablyDifferent(size, (*to)[to->size() - back]);
  }
  if (!fits) {
    throw InvalidArgument("{} has shape {}, which does not broadcast to {}", what, ToString(*from),
                          ToString(*to));
  }
}

void ExpectOneOf(const Node& node, std::string_view attribute,
                 std::initializer_list<std::string_view> choices) {
  const std::string& value = node.String(attribute);
  for (const std::string_view choice : choices) {
    if (value == choice) return;
  }
  throw InvalidArgument("attribute '{}' must be one of {}, but is '{}'", attribute,
                        Join(std::vector<std::string>(choices.begin(), choices.end())), value);
}

OpDef::TypeRule Unary(const DTypes& dtypes) {
  return [dtypes](TypeContext& context) {
    const Type& x = TensorOperand(context, 0, dtypes);
    context.SetTensor(0, x.dtype, x.shape);
  };
}

}  // namespace tenon::math
