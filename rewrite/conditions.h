// Conditions that many rules share. Each holds for a Var that is not bound.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "rewrite/rule.h"

namespace tenon {

Condition IsConstant(std::vector<Var> vars);

// A constant whose every element is `number`, to within its type's rounding and `tolerance`, which
// is relative. Its shape is not looked at.
Condition IsSplatOf(Var var, double number, double tolerance = 0);

// The attribute, or the operator's default for it, equals `expected`.
Condition AttrIs(Var node, std::string attribute, Attribute expected);

Condition HasRank(Var var, int64_t rank);
Condition HasFloatType(Var var);
Condition HasSameShape(Var a, Var b);

// No result of the node but the first is read.
Condition OnlyFirstResultUsed(Var node);

// The target can write `op` on the element type of `like`.
Condition TargetHas(std::string op, Var like);

Condition AllOf(std::vector<Condition> conditions);

// The one value of a non-empty constant whose elements are all equal.
std::optional<double> SplatValue(const Value* value);

// An integer or boolean value's contents, as far as they are tracked.
std::optional<Dims> KnownElements(const Value* value);

// Whether a list attribute is unset, or holds nothing but `number`.
bool AllAre(const Node& node, const char* attribute, int64_t number);

// Whether broadcasting `operand` against `x` surely leaves x's shape as it is.
bool BroadcastsInto(const Type& operand, const Type& x);

}  // namespace tenon
