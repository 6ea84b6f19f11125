// The formulas give what the evaluator's do for NaN and the infinities, and integers wrap around.
#include "ops/properties/properties.h"

namespace tenon::properties {

void AddFormulas(OpRegistry& ops) {
  Give(ops, "Abs", PointwiseFormula{"fabs({0})", "{0} < 0 ? 0 - (u64){0} : (u64){0}"});
  Give(ops, "Add", PointwiseFormula{"{0} + {1}", "(u64){0} + (u64){1}"});
  Give(ops, "And", PointwiseFormula{{}, "{0} && {1}"});
  Give(ops, "BitwiseAnd", PointwiseFormula{{}, "{0} & {1}"});
  Give(ops, "BitwiseNot", PointwiseFormula{{}, "~{0}"});
  Give(ops, "BitwiseOr", PointwiseFormula{{}, "{0} | {1}"});
  Give(ops, "BitwiseXor", PointwiseFormula{{}, "{0} ^ {1}"});
  Give(ops, "Ceil", PointwiseFormula{"ceil({0})"});
  Give(ops, "Equal", PointwiseFormula{"{0} == {1}", "{0} == {1}"});
  Give(ops, "Floor", PointwiseFormula{"floor({0})"});
  Give(ops, "Greater", PointwiseFormula{"{0} > {1}", "{0} > {1}"});
  Give(ops, "GreaterOrEqual", PointwiseFormula{"{0} >= {1}", "{0} >= {1}"});
  Give(ops, "IsInf",
       PointwiseFormula{"({0} == -INFINITY && {2} != 0) || ({0} == INFINITY && {3} != 0)",
                        {},
                        {"detect_negative", "detect_positive"}});
  Give(ops, "IsNaN", PointwiseFormula{"{0} != {0}"});
  Give(ops, "Less", PointwiseFormula{"{0} < {1}", "{0} < {1}"});
  Give(ops, "LessOrEqual", PointwiseFormula{"{0} <= {1}", "{0} <= {1}"});
  Give(ops, "Max", PointwiseFormula{"max_nan({0}, {1})", "{0} > {1} ? {0} : {1}"});
  Give(ops, "Min", PointwiseFormula{"min_nan({0}, {1})", "{0} < {1} ? {0} : {1}"});
  Give(ops, "Mul", PointwiseFormula{"mul_rn({0}, {1})", "(u64){0} * (u64){1}"});
  Give(ops, "Neg", PointwiseFormula{"-{0}", "0 - (u64){0}"});
  Give(ops, "Not", PointwiseFormula{{}, "!{0}"});
  Give(ops, "Or", PointwiseFormula{{}, "{0} || {1}"});
  Give(ops, "Round", PointwiseFormula{"rint({0})"});
  Give(ops, "Sign",
       PointwiseFormula{"{0} > 0.0f ? 1.0f : {0} < 0.0f ? -1.0f : {0}",
                        "{0} > 0 ? 1 : {0} < 0 ? -1 : 0"});
  Give(ops, "Sub", PointwiseFormula{"{0} - {1}", "(u64){0} - (u64){1}"});
  Give(ops, "Sum", PointwiseFormula{"{0} + {1}", "(u64){0} + (u64){1}"});
  Give(ops, "Xor", PointwiseFormula{{}, "{0} != {1}"});

  Give(ops, "Acos", PointwiseFormula{.real = "acos({0})", .costly = true});
  Give(ops, "Acosh", PointwiseFormula{.real = "acosh({0})", .costly = true});
  Give(ops, "Asin", PointwiseFormula{.real = "asin({0})", .costly = true});
  Give(ops, "Asinh", PointwiseFormula{.real = "asinh({0})", .costly = true});
  Give(ops, "Atan", PointwiseFormula{.real = "atan({0})", .costly = true});
  Give(ops, "Atanh", PointwiseFormula{.real = "atanh({0})", .costly = true});
  Give(ops, "Cos", PointwiseFormula{.real = "cos({0})", .costly = true});
  Give(ops, "Cosh", PointwiseFormula{.real = "cosh({0})", .costly = true});
  Give(ops, "Erf", PointwiseFormula{.real = "erf({0})", .costly = true});
  Give(ops, "Exp", PointwiseFormula{.real = "exp({0})", .costly = true});
  Give(ops, "Log", PointwiseFormula{.real = "log({0})", .costly = true});
  Give(ops, "Reciprocal", PointwiseFormula{.real = "1.0f / {0}", .costly = true});
  Give(ops, "Sin", PointwiseFormula{.real = "sin({0})", .costly = true});
  Give(ops, "Sinh", PointwiseFormula{.real = "sinh({0})", .costly = true});
  Give(ops, "Sqrt", PointwiseFormula{.real = "sqrt({0})", .costly = true});
  Give(ops, "Tan", PointwiseFormula{.real = "tan({0})", .costly = true});
}

}  // namespace tenon::properties
