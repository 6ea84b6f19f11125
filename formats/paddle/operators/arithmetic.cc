// Arithmetic, comparisons and logic between tensors, and matrix products.
#include <llvm/ADT/STLExtras.h>

#include <utility>

#include "formats/paddle/operators/families.h"
#include "formats/paddle/translator.h"
#include "support/make_error.h"

namespace tenon::paddle {
namespace {

// A float wins over an integer, then a tensor over a scalar, then the wider type.
DType Promoted(const Expr& x, const Expr& y) {
  const auto strength = [](const Expr& e) {
    return std::tuple(IsFloat(e.dtype()), e.dtype() != DType::kBool, e.value()->rank() != 0,
                      BitWidth(e.dtype()));
  };
  return strength(x) < strength(y) ? y.dtype() : x.dtype();
}

// With an `axis`, the operand of lower rank starts at that axis of the other.
std::pair<Expr, Expr> Operands(const Call& op) {
  Expr x = op.In("X"), y = op.In("Y");
  const DType dtype = Promoted(x, y);
  x = x.Cast(dtype);
  y = y.Cast(dtype);
  const int64_t axis = op.Int("axis", -1);
  if (axis == -1 || x.rank() == y.rank()) return {x, y};
  const Expr& higher = x.rank() > y.rank() ? x : y;
  Expr& lower = x.rank() > y.rank() ? y : x;
  if (lower.rank() == 0) return {x, y};
  const int64_t rank = higher.rank() - higher.Axis(axis);
  // Paddle 1 ignores trailing sizes of 1.
  while (lower.rank() > rank) lower = lower.Squeeze({-1});
  lower = lower.PadRank(rank);
  return {x, y};
}

Translation Binary(std::string_view legacy, std::string_view pir, Expr (*formula)(Expr, Expr)) {
  return {legacy, pir, "X Y", [formula](Call& op) { return std::apply(formula, Operands(op)); }};
}

Translation Same(std::string_view legacy, std::string_view pir, const char* onnx) {
  return {legacy, pir, "X Y", [onnx](Call& op) {
            const auto [x, y] = Operands(op);
            return x.Apply(onnx, {y});
          }};
}

Translation Logical(std::string_view legacy, std::string_view pir, const char* onnx) {
  return {legacy, pir, "X Y", [onnx](Call& op) {
            const Expr x = op.In("X"), y = op.Optional("Y");
            if (op.type().starts_with("bitwise") && x.dtype() != DType::kBool) {
              throw Unimplemented("its operands would have to be boolean");
            }
            return x.Cast(DType::kBool).Apply(onnx, y ? Exprs{y.Cast(DType::kBool)} : Exprs{});
          }};
}

// Integers are truncated, unless the result is declared to be a float.
Expr Divide(Call& op) {
  const auto [x, y] = Operands(op);
  const DType declared = op.translator().Declared(op.operation().Name()).dtype;
  if (!op.is_pir() || IsFloat(x.dtype()) || !IsFloat(declared)) return x / y;
  return x.Cast(declared).Apply("Div", {y.Cast(declared)});
}

// With the sign of the divisor.
Expr Remainder(Expr x, Expr y) {
  if (!IsFloat(x.dtype())) return x.Apply("Mod", {y});
  const Expr rest = x.Apply("Mod", {y}, {{"fmod", 1}});
  const Expr wrapped = rest + y;
  return Where(rest * y.Apply("Sign") < 0, wrapped, rest);
}

bool IsNatural(const Expr& x) {
  const std::optional<Dims>& elements = x.value()->type().elements;
  return elements && llvm::all_of(*elements, [](const Dim& e) { return e.LowerBound() >= 0; });
}

Expr FloorDivide(Expr x, Expr y) {
  if (IsNatural(x) && IsNatural(y)) return x / y;
  const Expr quotient = (x - Remainder(x, y)) / y;
  return IsFloat(x.dtype()) ? quotient.Apply("Round") : quotient;
}

bool Is(const Expr& x, double number) {
  const Tensor known = x.Known();
  return known.size() == 1 && known.DoubleAt(0) == number;
}

Expr Scale(Call& op) {
  Expr y = op.In("X");
  const Expr scale = op.Scalar("ScaleTensor|scale", y.dtype(), 1);
  const Expr bias = op.Scalar("bias", y.dtype(), 0);
  const bool bias_last = op.Flag("bias_after_scale", true);
  if (!bias_last && !Is(bias, 0)) y = y + bias;
  if (!Is(scale, 1)) y = y * scale;
  return bias_last && !Is(bias, 0) ? y + bias : y;
}

Expr AddAll(Call& op) {
  Expr sum;
  for (const Expr& term : op.All("X")) sum = sum ? sum + term : term;
  return sum;
}

Expr Times(const Expr& x, double factor) { return factor == 1 ? x : x * factor; }

Expr MatMul(Call& op) {
  const auto operand = [&](const char* name, const char* transposed) {
    const Expr x = op.In(name);
    return op.Flag(transposed) && x.rank() > 1 ? x.MoveAxis(-1, -2) : x;
  };
  const Expr x = operand("X", "transpose_X|trans_x|transpose_x");
  const Expr y = operand("Y", "transpose_Y|trans_y|transpose_y");
  return Times(x.Apply("MatMul", {y}), op.Real("alpha", 1));
}

// The axes of `x` from `split` on, taken as one, times the matrix `w`.
Expr FlatProduct(const Expr& x, int64_t split, const Expr& w) {
  if (x.Axis(split) == x.rank() - 1) return x.Apply("MatMul", {w});
  Exprs sizes(x.Axis(split), 0);
  sizes.emplace_back(w.Size(0));
  return x.Reshape(sizes).Apply("MatMul", {w});
}

Expr Mul(Call& op) {
  const Expr x = op.In("X"), y = op.In("Y");
  const int64_t x_split = op.Count("x_num_col_dims", 1), y_split = op.Count("y_num_col_dims", 1);
  if (y.rank() == 2) return FlatProduct(x, x_split, y);
  const Expr product = FlatProduct(x, x_split, y.Apply("Flatten", {}, {{"axis", y_split}}));
  return product.Reshape({x.Sizes(0, x_split), y.Sizes(y_split)});
}

Expr FullyConnected(Call& op) {
  Expr w = op.In("W");
  if (op.Flag("padding_weights")) w = w.Slice(0, 0, -4).Slice(1, 0, -4);
  Expr y = FlatProduct(op.In("Input"), op.Count("in_num_col_dims", 1), w);
  if (const Expr bias = op.Optional("Bias")) y = y + bias.Reshape({-1});
  const std::string activation = op.Text("activation_type", "");
  if (activation.empty()) return y;
  if (activation != "relu") throw Unimplemented("its activation is '{}'", activation);
  return y.Apply("Relu");
}

Expr AddMatMul(Call& op) {
  const Attributes factors = {{"alpha", op.Real("Alpha|alpha", 1)},
                              {"beta", op.Real("Beta|beta", 1)}};
  return op.In("X").Apply("Gemm", {op.In("Y"), op.In("Input")}, factors);
}

}  // namespace

Translations Arithmetic() {
  return {
      Same("elementwise_add", "add", "Add"),
      Same("elementwise_sub", "subtract", "Sub"),
      Same("elementwise_mul", "multiply", "Mul"),
      Same("elementwise_pow", "elementwise_pow", "Pow"),
      Same("elementwise_max", "maximum", "Max"),
      Same("elementwise_min", "minimum", "Min"),
      Same("equal", "equal", "Equal"),
      Same("less_than", "less_than", "Less"),
      Same("less_equal", "less_equal", "LessOrEqual"),
      Same("greater_than", "greater_than", "Greater"),
      Same("greater_equal", "greater_equal", "GreaterOrEqual"),
      Binary("not_equal", "not_equal",
             [](Expr x, Expr y) { return x.Apply("Equal", {y}).Apply("Not"); }),
      Binary("elementwise_mod", "remainder", Remainder),
      Binary("elementwise_floordiv", "floor_divide", FloorDivide),
      Logical("logical_and bitwise_and", "logical_and bitwise_and", "And"),
      Logical("logical_or bitwise_or", "logical_or bitwise_or", "Or"),
      Logical("logical_xor bitwise_xor", "logical_xor bitwise_xor", "Xor"),
      Logical("logical_not bitwise_not", "logical_not bitwise_not", "Not"),
      {"elementwise_div", "divide", "X Y", Divide},
      {"scale", "scale", "X ScaleTensor", Scale},
      {"sum", "add_n", "X", AddAll},
      {"increment", "increment", "X",
       [](Call& op) { return op.In("X") + op.Real("step|value", 1); }},
      {"pow", "pow", "X",
       [](Call& op) {
         const Expr x = op.In("X");
         return x.Apply("Pow", {op.Scalar("FactorTensor|factor|y", x.dtype(), 1)});
       }},
      {"where", "where", "Condition X Y",
       [](Call& op) { return Where(op.In("Condition"), op.In("X"), op.In("Y")); }},
      {"masked_fill", "masked_fill", "x mask value",
       [](Call& op) {
         const Expr x = op.In("x");
         return Where(op.In("mask"), op.In("value").Cast(x.dtype()), x);
       },
       "out"},
      {"matmul matmul_v2 bmm", "matmul bmm", "X Y", MatMul},
      Binary("dot", "dot", [](Expr x, Expr y) { return (x * y).Reduce("ReduceSum", {-1}); }),
      {"mul", "", "", Mul},
      {"fc", "", "", FullyConnected},
      {"addmm", "addmm", "Input X Y", AddMatMul},
      {"einsum", "einsum", "Operands",
       [](Call& op) {
         const Attributes equation = {{"equation", op.Text("equation", "")}};
         return op.emitter().Emit("Einsum", op.All("Operands"), equation, 1)[0];
       }},
  };
}

}  // namespace tenon::paddle
