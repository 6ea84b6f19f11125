// Runs or types one operator, with no model around it.
#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "eval/datum.h"
#include "ir/attribute.h"
#include "ir/type.h"

namespace tenon::testing {

// On the reference evaluator. `{}` leaves an operand out.
std::vector<Datum> RunOpResults(std::string_view op, const std::vector<Datum>& inputs,
                                const Attributes& attributes, size_t output_count);
Tensor RunOp(std::string_view op, const std::vector<Datum>& inputs,
             const Attributes& attributes = {});

// Parses what ToString(Type) prints, with sizes that are numbers, symbols or "?":
// "float32[batch, 3, ?]", "int64[2] = [batch, -1]", "float32[*]".
Type ParseType(std::string_view text);

// An operand of TypeOp: a type as text ("" leaves it out), or a constant.
using TypedOperand = std::variant<const char*, Tensor>;

// The results' types as text, joined by "; ".
std::string TypeOp(std::string_view op, const std::vector<TypedOperand>& inputs,
                   const Attributes& attributes = {}, size_t output_count = 1);

}  // namespace tenon::testing
