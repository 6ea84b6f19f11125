// Conditions that many rules share. Each holds for a Var that is not bound, and for a list if it
// holds for each of its values.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "rewrite/rule.h"

namespace tenon {

// What a condition asks of one Var. The rule tester cannot read a function, so it builds its graphs
// by these. They have no say in whether the condition holds.
struct Demand {
  Var var;
  bool is_constant = false;
  // If it is set, the value is a constant whose elements all equal one number: that one, or any.
  bool is_splat = false;
  std::optional<double> number = {};
  std::optional<int64_t> rank = {};
  std::optional<Var> same_shape = {};
  // Of the value's node.
  Attributes attributes = {};
};

// `condition`, together with what it asks. The conditions below come with theirs.
Condition Demanding(std::vector<Demand> demands, Condition condition);
std::vector<Demand> DemandsOf(const Condition& condition);

// The condition that `check(match, var, value)` holds for each value that one of `vars` binds.
Condition ForEachBound(std::vector<Var> vars,
                       std::function<Verdict(const Match&, Var, const Value&)> check);

// A refusal that gives the type of a Var's value, and then what was `expected`, if anything.
Verdict WrongType(const Match& m, Var var, const Value& value, const std::string& expected = {});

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
