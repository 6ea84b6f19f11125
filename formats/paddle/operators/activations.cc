// Functions of one tensor, element by element.
#include <limits>
#include <numbers>

#include "formats/paddle/operators/families.h"
#include "support/make_error.h"

namespace tenon::paddle {
namespace {

// For an operator whose only operand is "X".
Translation Unary(std::string_view legacy, std::string_view pir, Expr (*formula)(Call&, Expr)) {
  return {legacy, pir, "X", [formula](Call& op) { return formula(op, op.In("X")); }};
}

// For one that is the ONNX operator `onnx`.
Translation Same(std::string_view legacy, std::string_view pir, const char* onnx) {
  return {legacy, pir, "X", [onnx](Call& op) { return op.In("X").Apply(onnx); }};
}

Expr Rounded(Call& op, Expr x) {
  if (!IsFloat(x.dtype())) return x;
  if (op.type() != "round") return x.Apply(op.type() == "floor" ? "Floor" : "Ceil");
  if (op.Int("decimals", 0) != 0) throw Unimplemented("it would have to round to whole numbers");
  return x.Apply("Round");
}

Expr HardSwish(Call& op, Expr x) {
  const double offset = op.Real("offset", 3), top = op.Real("threshold", 6);
  const double scale = op.Real("scale", 6);
  if (offset == 3 && top == 6 && scale == 6) return x.Apply("HardSwish");
  return x * (x + offset).Apply("Clip", {0, top}) / scale;
}

Expr Swish(Call& op, Expr x) {
  const double beta = op.Real("beta", 1);
  return x * (beta == 1 ? x : x * beta).Apply("Sigmoid");
}

Expr Softplus(Call& op, Expr x) {
  const double beta = op.Real("beta", 1), threshold = op.Real("threshold", 20);
  // From there on, the function is its argument to within rounding.
  if (beta == 1 && threshold >= 20) return x.Apply("Softplus");
  const Expr scaled = x * beta;
  const Expr smooth = scaled.Apply("Softplus") / beta;
  return Where(scaled > threshold, x, smooth);
}

Expr Clip(Call& op) {
  const Expr x = op.In("X");
  const auto bound = [&](const char* key) {
    // An absent bound is written as the extreme of a float, which an integer cannot hold.
    const Expr given = op.Optional(key);
    if (given && !given.Known().defined()) return op.Scalar(key, x.dtype());
    const double number = op.Real(key);
    const bool binds = number > Lowest(x.dtype()) && number < Highest(x.dtype());
    return binds ? op.emitter().Scalar(x.dtype(), number) : Expr();
  };
  return x.Apply("Clip", {bound("Min|min"), bound("Max|max")});
}

Expr Prelu(Call& op) {
  const Expr x = op.In("X");
  Expr slope = op.In("Alpha");
  if (op.Text("mode", "all") != "element") {
    slope = slope.Reshape({-1});
    if (!op.ChannelsLast()) slope = slope.PadRank(x.rank() - 1);
  } else if (slope.rank() != x.rank()) {
    slope = slope.Reshape({x.Sizes(1)});
  }
  return x.Apply("PRelu", {slope});
}

Expr Softmax(Call& op, Expr x) {
  return x.Apply(op.type() == "softmax" ? "Softmax" : "LogSoftmax", {},
                 {{"axis", op.Int("axis", -1)}});
}

Expr Dropout(Call& op) {
  const Expr x = op.In("X");
  if (op.Text("dropout_implementation|mode", "") == "upscale_in_train") return x;
  return x * (1 - op.Real("dropout_prob|p", 0.5));
}

Expr IsFinite(Call&, Expr x) { return x.Apply("Abs") < std::numeric_limits<double>::infinity(); }

}  // namespace

Translations Activations() {
  return {
      Same("abs", "abs", "Abs"),
      Same("acos", "acos", "Acos"),
      Same("asin", "asin", "Asin"),
      Same("atan", "atan", "Atan"),
      Same("cos", "cos", "Cos"),
      Same("cosh", "cosh", "Cosh"),
      Same("erf", "erf", "Erf"),
      Same("exp", "exp", "Exp"),
      Same("isinf_v2", "isinf", "IsInf"),
      Same("isnan_v2", "isnan", "IsNaN"),
      Same("log", "log", "Log"),
      Same("mish", "mish", "Mish"),
      Same("reciprocal", "reciprocal", "Reciprocal"),
      Same("relu", "relu", "Relu"),
      Same("sigmoid", "sigmoid", "Sigmoid"),
      Same("sign", "sign", "Sign"),
      Same("sin", "sin", "Sin"),
      Same("sinh", "sinh", "Sinh"),
      Same("softsign", "softsign", "Softsign"),
      Same("sqrt", "sqrt", "Sqrt"),
      Same("tan", "tan", "Tan"),
      Same("tanh", "tanh", "Tanh"),
      Unary("floor ceil round", "floor ceil round", Rounded),
      Unary("hard_swish", "hardswish", HardSwish),
      Unary("isfinite_v2", "isfinite", IsFinite),
      Unary("softmax log_softmax", "softmax log_softmax", Softmax),
      Unary("softplus", "softplus", Softplus),
      Unary("swish silu", "swish silu", Swish),
      Unary("square", "square", [](Call&, Expr x) { return x * x; }),
      Unary("rsqrt", "rsqrt", [](Call&, Expr x) { return x.Apply("Sqrt").Apply("Reciprocal"); }),
      Unary("log1p", "log1p", [](Call&, Expr x) { return (x + 1).Apply("Log"); }),
      Unary("expm1", "expm1", [](Call&, Expr x) { return x.Apply("Exp") - 1; }),
      Unary("log2", "log2", [](Call&, Expr x) { return x.Apply("Log") * std::numbers::log2e; }),
      Unary("log10", "log10", [](Call&, Expr x) { return x.Apply("Log") * std::numbers::log10e; }),
      Unary("logsigmoid", "logsigmoid",
            [](Call&, Expr x) { return x.Apply("Neg").Apply("Softplus").Apply("Neg"); }),
      Unary("tanh_shrink", "tanh_shrink", [](Call&, Expr x) { return x - x.Apply("Tanh"); }),
      Unary("relu6", "relu6",
            [](Call& op, Expr x) { return x.Apply("Clip", {0, op.Real("threshold", 6)}); }),
      Unary("brelu", "hardtanh",
            [](Call& op, Expr x) {
              return x.Apply("Clip", {op.Real("t_min", 0), op.Real("t_max", 24)});
            }),
      Unary("leaky_relu", "leaky_relu",
            [](Call& op, Expr x) {
              return x.Apply("LeakyRelu", {}, {{"alpha", op.Real("alpha|negative_slope", 0.02)}});
            }),
      Unary("elu", "elu",
            [](Call& op, Expr x) { return x.Apply("Elu", {}, {{"alpha", op.Real("alpha", 1)}}); }),
      Unary("celu", "celu",
            [](Call& op, Expr x) { return x.Apply("Celu", {}, {{"alpha", op.Real("alpha", 1)}}); }),
      Unary("selu", "selu",
            [](Call& op, Expr x) {
              return x.Apply("Selu", {},
                             {{"alpha", op.Real("alpha")}, {"gamma", op.Real("scale")}});
            }),
      Unary("gelu", "gelu",
            [](Call& op, Expr x) {
              return x.Apply("Gelu", {},
                             {{"approximate", op.Flag("approximate") ? "tanh" : "none"}});
            }),
      Unary("hard_sigmoid", "hardsigmoid",
            [](Call& op, Expr x) {
              return x.Apply("HardSigmoid", {},
                             {{"alpha", op.Real("slope", 0.2)}, {"beta", op.Real("offset", 0.5)}});
            }),
      Unary("hard_shrink", "hardshrink",
            [](Call& op, Expr x) {
              return x.Apply("Shrink", {}, {{"lambd", op.Real("threshold", 0.5)}});
            }),
      Unary("softshrink", "softshrink",
            [](Call& op, Expr x) {
              const double width = op.Real("lambda|threshold", 0.5);
              return x.Apply("Shrink", {}, {{"lambd", width}, {"bias", width}});
            }),
      Unary("thresholded_relu", "thresholded_relu",
            [](Call& op, Expr x) {
              return Where(x > op.Real("threshold", 1), x, op.Real("value", 0));
            }),
      {"clip", "clip", "X Min Max", Clip},
      {"prelu", "prelu", "X Alpha", Prelu},
      {"dropout", "dropout", "X Seed dropout_prob", Dropout},
  };
}

}  // namespace tenon::paddle
