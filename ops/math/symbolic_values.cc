#include "ops/math/symbolic_values.h"

#include <string>
#include <utility>

namespace tenon::math {
namespace {

Dim Decide(bool surely_true, bool surely_false) {
  return surely_true || surely_false ? Dim(surely_true ? 1 : 0) : Dim();
}

// Dim's arithmetic is on whole numbers, which agrees with `dtype`'s only within its range. Sizes
// are taken to be small enough for any 32-bit formula that has room for a size of 1.
bool MayWrap(const Dim& value, DType dtype) {
  if (BitWidth(dtype) == 64) return false;
  const Dim sample = value.Substitute([](const std::string&) { return Dim(1); });
  if (!sample.IsNumber()) return false;
  const auto number = static_cast<double>(sample.number());
  return number < Lowest(dtype) || number > Highest(dtype);
}

// Where the element at `position` of a tensor of shape `to` lies in one that is broadcast to it.
int64_t SourceOffset(int64_t position, const Ints& from, const Ints& to) {
  int64_t offset = 0;
  int64_t stride = 1;
  for (size_t back = 1; back <= from.size() && back <= to.size(); ++back) {
    const int64_t size = from[from.size() - back];
    const int64_t full_size = to[to.size() - back];
    offset += position % full_size % size * stride;
    position /= full_size;
    stride *= size;
  }
  return offset;
}

}  // namespace

Dim Negated(const Dim& a) { return -a; }
Dim Magnitude(const Dim& a) { return Max(a, -a); }
Dim Plus(const Dim& a, const Dim& b) { return a + b; }
Dim Minus(const Dim& a, const Dim& b) { return a - b; }
Dim Times(const Dim& a, const Dim& b) { return a * b; }

Dim Quotient(const Dim& a, const Dim& b) {
  if (b.LowerBound() < 0) {
    const Dim divisor = -b;
    return divisor.LowerBound() >= 0 ? -Quotient(a, divisor) : Dim();
  }
  Dim floor = FloorDiv(a, b);
  if (a.LowerBound() >= 0 || floor * b == a) return floor;
  // At most one of the two terms is not zero.
  return FloorDiv(Max(a, 0), b) - FloorDiv(Max(-a, 0), b);
}

Dim Remainder(const Dim& a, const Dim& b) { return b == 0 ? Dim() : a - b * Quotient(a, b); }
Dim Modulo(const Dim& a, const Dim& b) { return b == 0 ? Dim() : Mod(a, b); }

Dim IsEqual(const Dim& a, const Dim& b) { return Decide(a == b, ProvablyDifferent(a, b)); }
Dim IsLess(const Dim& a, const Dim& b) {
  return Decide(ProvablyLess(a, b), ProvablyLessEqual(b, a));
}
Dim IsLessOrEqual(const Dim& a, const Dim& b) { return IsZero(IsLess(b, a)); }
Dim IsGreater(const Dim& a, const Dim& b) { return IsLess(b, a); }
Dim IsGreaterOrEqual(const Dim& a, const Dim& b) { return IsZero(IsLess(a, b)); }
Dim IsZero(const Dim& a) { return IsEqual(a, 0); }
Dim IsNonZero(const Dim& a) { return Differ(a, 0); }
Dim Both(const Dim& a, const Dim& b) { return Decide(a == 1 && b == 1, a == 0 || b == 0); }
Dim Either(const Dim& a, const Dim& b) { return Decide(a == 1 || b == 1, a == 0 && b == 0); }
Dim Differ(const Dim& a, const Dim& b) { return IsZero(IsEqual(a, b)); }

Dim Select(const Dim& condition, const Dim& if_true, const Dim& if_false) {
  if (condition == 0) return if_false;
  return condition == 1 || if_true == if_false ? if_true : Dim();
}

std::optional<Dims> ValuesOf(const TypeContext& context, size_t input,
                             const std::optional<Dims>& shape) {
  const Type& type = context.In(input);
  if (!shape || (!IsInteger(type.dtype) && type.dtype != DType::kBool)) return std::nullopt;
  const Dim count = Product(*shape);
  if (!count.IsNumber() || count.number() > kMaxTrackedElements) return std::nullopt;
  const std::optional<Ints> from = type.FixedShape();
  const std::optional<Ints> to = ToNumbers(*shape);
  if (!from || !to) return std::nullopt;
  const std::optional<Dims> elements = context.Elements(input);
  if (!elements) return std::nullopt;

  Dims values;
  for (int64_t position = 0; position < count.number(); ++position) {
    values.push_back((*elements)[SourceOffset(position, *from, *to)]);
  }
  return values;
}

void SetValues(TypeContext& context, DType dtype, Dims values) {
  if (!IsInteger(dtype) && dtype != DType::kBool) return;
  for (Dim& value : values) {
    if (MayWrap(value, dtype)) value = Dim();
  }
  context.SetElements(0, std::move(values));
}

}  // namespace tenon::math
