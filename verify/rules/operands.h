// Guesses at operands and attributes that suit an operator. A wrong guess costs only time, since
// the operator's type rule refuses it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/attribute.h"
#include "verify/rules/choices.h"

namespace tenon::rule_testing {

// A node that is being built.
struct Site {
  std::string op;
  Attributes attributes = {};
  // Of each operand so far; empty for one that is left out or still to come.
  std::vector<std::optional<Ints>> shapes = {};
  // The shape that the others go by: the first operand's, if that is known.
  Ints like = {};
  size_t results = 1;
};

// Whether its first operand has a batch, channels and pixels.
bool TakesImages(const std::string& op);
// The element type that the operator demands there; kUnknown if it is like the others'. kUInt8
// stands for quantised levels of either sign.
DType DemandedType(const std::string& op, size_t operand);
// Whether the operand's shape says nothing of the data's, as that of axes or of a scale.
bool IsParameter(const std::string& op, size_t operand);
// Whether it makes sense only as a positive constant, as a variance does.
bool IsPositive(const std::string& op, size_t operand);

Ints GuessSizes(Choices& choices, const std::string& key, int64_t rank, const Ints& like);
Ints GuessShape(Choices& choices, const std::string& key, const Site& site, size_t operand);
// For an operand that holds axes, sizes, factors of sizes or indices; empty for any other.
std::optional<Tensor> GuessIndices(Choices& choices, const std::string& key, const Site& site,
                                   size_t operand);
// Empty to leave it unset. `numbers` are the candidates for a float.
std::optional<Attribute> GuessAttribute(Choices& choices, const std::string& key, const Site& site,
                                        const std::string& name, Attribute::Kind kind,
                                        const std::vector<double>& numbers);

}  // namespace tenon::rule_testing
