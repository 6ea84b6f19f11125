// Patterns for arithmetic, each in every spelling that exporters use.
#pragma once

#include <string>
#include <vector>

#include "rewrite/conditions.h"

namespace tenon::recognition {

// A rule that can spell arithmetic, and remembers what each number in it must be.
class Formula : public Rule {
 public:
  explicit Formula(std::string name);

  // A constant that must hold `value`. Unless that is a multiple of 1/2, five digits of it will do.
  Var Number(double value);
  // A constant that holds any one number, which the rule reads with SplatValue.
  Var Parameter(std::string name);

  Var Plus(Var v, double addend);
  // The factors, in any order and association.
  Var Product(const std::vector<Var>& factors);
  // The same, with the coefficient anywhere among them, as a factor or as a divisor.
  Var Product(double coefficient, const std::vector<Var>& factors);
  Var Power(Var v, double exponent);
  Var Square(Var v);
  Var Reciprocal(Var v);

  // Adds the conditions on every Number and Parameter made so far: "constant_values", and
  // "constants_keep_shape" for one that would broadcast `x` to something larger.
  void RequireNumbers(Var x);

 private:
  // With a coefficient, `factors[0]` is that, and `divisor` points to its reciprocal.
  Var Associations(const std::vector<Var>& factors, const Var* divisor);

  std::vector<Var> numbers_;
  std::vector<Condition> number_checks_;
};

// Whether `op` on `x`'s type can be written, and then runs on the target.
Verdict CanRun(const Match& m, const std::string& op, Var x);

// Adds that as the condition "target_has_operator".
void RequireOperator(Rule& rule, const std::string& op, Var x);

}  // namespace tenon::recognition
