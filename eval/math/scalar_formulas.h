// What each elementwise operator does to one element.
#pragma once

#include <array>
#include <functional>
#include <span>
#include <string_view>

#include "eval/math/numbers.h"
#include "ir/graph.h"

namespace tenon::math {

// The values of the attributes that a formula names, in its order.
struct Coefficients {
  double a = 0;
  double b = 0;
};

// Integers and booleans go through `integer` where there is one, and else through `real`.
struct UnaryFormula {
  std::string_view op;
  double (*real)(double x, Coefficients k);
  Wide (*integer)(Wide x) = nullptr;
  std::array<const char*, 2> attributes = {};
};

// A variadic operator folds it over its operands from the left.
struct BinaryFormula {
  std::string_view op;
  double (*real)(double x, double y);
  Wide (*integer)(Wide x, Wide y) = nullptr;
};

std::span<const UnaryFormula> UnaryFormulas();
std::span<const BinaryFormula> BinaryFormulas();

// The formula with the node's attributes filled in.
std::function<double(double)> Bind(const UnaryFormula& formula, const Node& node);

// These are for the operators whose formula an attribute chooses.
BinaryFormula ModFormula(const Node& node);
BinaryFormula BitShiftFormula(const Node& node);

}  // namespace tenon::math
