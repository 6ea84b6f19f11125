// Integer and boolean operators on symbolic values, which is how exporters' shape arithmetic is
// understood. A truth value is 0, 1 or unknown.
#pragma once

#include <cstddef>
#include <optional>

#include "ops/type_context.h"

namespace tenon::math {

using UnaryValueRule = Dim (*)(const Dim&);
using BinaryValueRule = Dim (*)(const Dim&, const Dim&);

Dim Negated(const Dim& a);
Dim Magnitude(const Dim& a);
Dim Plus(const Dim& a, const Dim& b);
Dim Minus(const Dim& a, const Dim& b);
Dim Times(const Dim& a, const Dim& b);
// Rounds toward zero.
Dim Quotient(const Dim& a, const Dim& b);
// With the sign of `a`, and with that of `b`.
Dim Remainder(const Dim& a, const Dim& b);
Dim Modulo(const Dim& a, const Dim& b);

Dim IsEqual(const Dim& a, const Dim& b);
Dim IsLess(const Dim& a, const Dim& b);
Dim IsLessOrEqual(const Dim& a, const Dim& b);
Dim IsGreater(const Dim& a, const Dim& b);
Dim IsGreaterOrEqual(const Dim& a, const Dim& b);
Dim IsZero(const Dim& a);
Dim IsNonZero(const Dim& a);
Dim Both(const Dim& a, const Dim& b);
Dim Either(const Dim& a, const Dim& b);
Dim Differ(const Dim& a, const Dim& b);
Dim Select(const Dim& condition, const Dim& if_true, const Dim& if_false);

// The operand's tracked elements, broadcast to `shape`. Empty if either is not tracked.
std::optional<Dims> ValuesOf(const TypeContext& context, size_t input,
                             const std::optional<Dims>& shape);

// Records the first result's elements, less those that may have wrapped around in `dtype`.
void SetValues(TypeContext& context, DType dtype, Dims values);

}  // namespace tenon::math
