#include "ops/nn/definitions.h"

#include <algorithm>
#include <string>
#include <vector>

#include "support/make_error.h"
#include "support/text.h"

namespace tenon::nn {

DType FloatDType(const TypeContext& context, std::initializer_list<size_t> inputs) {
  const DType dtype = CommonDType(context, inputs);
  if (dtype != DType::kUnknown && !IsFloat(dtype)) {
    throw InvalidArgument("expected a float type, not {}", ToString(dtype));
  }
  return dtype;
}

Dims MatchShape(const TypeContext& context, size_t input, const char* what, Dims expected) {
  if (!context.Has(input) || !context.In(input).HasRank()) return expected;
  const Dims& actual = *context.In(input).shape;
  const auto may_match = [](const Dim& a, const Dim& b) { return !ProvablyDifferent(a, b); };
  if (!std::equal(actual.begin(), actual.end(), expected.begin(), expected.end(), may_match)) {
    throw InvalidArgument("{} must have shape {}, not {}", what, ToString(expected),
                          ToString(actual));
  }
  for (size_t axis = 0; axis < actual.size(); ++axis) {
    expected[axis] = MergeDims(expected[axis], actual[axis], what);
  }
  return expected;
}

void CheckBroadcastsTo(const Dims& operand, const char* what, const Dims& shape) {
  const auto may_stretch = [](const Dim& from, const Dim& to) {
    return !ProvablyDifferent(from, 1) || !ProvablyDifferent(from, to);
  };
  if (operand.size() > shape.size() ||
      !std::equal(operand.rbegin(), operand.rend(), shape.rbegin(), may_stretch)) {
    throw InvalidArgument("{}, of shape {}, does not broadcast to {}", what, ToString(operand),
                          ToString(shape));
  }
}

void CheckSizes(const Dims& sizes, const char* what) {
  for (const Dim& size : sizes) {
    if (ProvablyLess(size, 0)) throw InvalidArgument("{} cannot be {}", what, ToString(sizes));
  }
}

void CheckScalar(const TypeContext& context, size_t input, const char* what) {
  if (context.Has(input) && ProvablyDifferent(context.In(input).ElementCount(), 1)) {
    throw InvalidArgument("{} must be one number, not {}", what, ToString(context.In(input)));
  }
}

void CheckDType(const TypeContext& context, size_t input, const char* what,
                std::initializer_list<DType> allowed) {
  if (!context.Has(input)) return;
  const DType dtype = context.In(input).dtype;
  if (dtype == DType::kUnknown) return;
  if (std::find(allowed.begin(), allowed.end(), dtype) != allowed.end()) return;
  std::vector<std::string> names;
  for (const DType option : allowed) names.emplace_back(ToString(option));
  throw InvalidArgument("{} must be {}, not {}", what, Join(names, " or "), ToString(dtype));
}

int64_t KnownRank(const TypeContext& context, std::initializer_list<size_t> inputs, int64_t least) {
  for (const size_t input : inputs) {
    if (!context.Has(input) || !context.In(input).HasRank()) continue;
    const Type& type = context.In(input);
    if (type.rank() < least) {
      throw InvalidArgument("operand {} must have rank {} or more, but is {}", input, least,
                            ToString(type));
    }
    return type.rank();
  }
  return -1;
}

Dim Divided(const Dim& total, const char* what, const Dim& parts) {
  if (parts == 0 || ProvablyDifferent(Mod(total, parts), 0)) {
    throw InvalidArgument("{}, {}, is not a multiple of {}", what, ToString(total),
                          ToString(parts));
  }
  return FloorDiv(total, parts);
}

int64_t BoundedInt(const Node& node, const char* name, int64_t least, int64_t most) {
  const int64_t value = node.Int(name);
  if (value < least || value > most) {
    throw InvalidArgument("'{}' must be from {} to {}, not {}", name, least, most, value);
  }
  return value;
}

size_t Choice(const Node& node, const char* name, std::initializer_list<std::string_view> choices) {
  const std::string& value = node.String(name);
  const auto* found = std::find(choices.begin(), choices.end(), value);
  if (found == choices.end()) {
    throw InvalidArgument("'{}' must be one of {}, not '{}'", name,
                          Join(std::vector<std::string>(choices.begin(), choices.end())), value);
  }
  return static_cast<size_t>(found - choices.begin());
}

Dims ImageShape(const Dim& batch, const Dim& channels, const Dims& spatial) {
  Dims shape = {batch, channels};
  shape.insert(shape.end(), spatial.begin(), spatial.end());
  return shape;
}

int64_t RankToDecompose(const Value& value) {
  if (value.rank() < 0) {
    throw Unimplemented("cannot be decomposed while the rank of {} is unknown", Describe(value));
  }
  return value.rank();
}

DType KnownDType(const Value& value) {
  if (value.dtype() == DType::kUnknown) {
    throw Unimplemented("cannot be decomposed while the type of {} is unknown", Describe(value));
  }
  return value.dtype();
}

}  // namespace tenon::nn
