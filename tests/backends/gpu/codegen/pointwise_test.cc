#include <limits>

#include "tests/backends/gpu/codegen/graphs.h"

namespace tenon::testing {
namespace {

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

const std::vector<double> kEdges = {0,  -0.0, 1,    -1,  0.5,  -2.5, 1.5,   0.3,
                                    30, -30,  1e-6, 200, -200, kInf, -kInf, kNan};

std::string FusedMismatch(const std::string& text, NamedTensors feeds = {},
                          double tolerance = 1e-5) {
  return GpuMismatch(text, {.feeds = std::move(feeds),
                            .passes = {{"gpu_pointwise_fuse_pass"}},
                            .opset = 24,
                            .atol = tolerance,
                            .rtol = tolerance});
}

Calls AppliedTo(const std::string& operands, Calls ops) {
  for (std::string& op : ops) op += "(" + operands + ")";
  return ops;
}

TEST_CASE("unary operators agree with the evaluator at zeros, infinities and NaN") {
  for (const Calls& ops :
       {Calls{"Abs", "Ceil", "Floor", "Neg", "Relu", "Round", "Sign", "Shrink<bias = 0.25>",
              "ThresholdedRelu", "Clip", "LeakyRelu<alpha = 0.2>", "Elu", "Sigmoid", "Tanh",
              "HardSigmoid", "HardSwish", "Swish<alpha = 1.5>", "Gelu",
              "Gelu<approximate = \"tanh\">"},
        Calls{"Acos", "Acosh", "Asin", "Asinh",    "Atan",     "Atanh", "Celu<alpha = 2.0>",
              "Cos",  "Cosh",  "Erf",  "Exp",      "Log",      "Mish",  "Reciprocal",
              "Selu", "Sin",   "Sinh", "Softplus", "Softsign", "Sqrt",  "Tan"}}) {
    CHECK(FusedMismatch(Joined("float[1,16] x", AppliedTo("x", ops)),
                        {{"x", F32({1, 16}, kEdges)}}) == "");
  }
}

TEST_CASE("binary operators agree on every pair of such values") {
  const NamedTensors feeds = {{"x", F32({16, 1}, kEdges)}, {"y", F32({16}, kEdges)}};
  const std::string inputs = "float[16,1] x, float[16] y";
  Calls calls =
      AppliedTo("x, y", {"Add", "Sub", "Mul", "Div", "Max", "Min", "Mean", "Pow", "Mod<fmod = 1>"});
  calls.insert(calls.end(), {"Sum(x, y, x)", "PRelu(wide, y)", "Where(less, x, y)",
                             "Clip(wide, low)", "Pow(wide, three)"});
  CHECK(FusedMismatch(Joined(inputs, calls, R"(less = Less(x, y)  wide = Min(x, y)
      low = Constant<value_float = -0.7>()  three = Constant<value_float = 3.0>())"),
                      feeds) == "");
  calls = AppliedTo("x, y", {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"});
  calls.insert(calls.end(), {"IsNaN(sum)", "IsInf<detect_negative = 0>(sum)", "And(a, b)",
                             "Or(a, b)", "Xor(a, b)", "Not(a)"});
  CHECK(
      FusedMismatch(Joined(inputs, calls, "sum = Add(x, y)  a = Less(x, y)  b = Cast<to = 9>(sum)"),
                    feeds) == "");
}

TEST_CASE("integers wrap around, and no divisor traps") {
  for (const DType dtype : {DType::kInt8, DType::kInt64, DType::kUInt32}) {
    CAPTURE(ToString(dtype));
    const int64_t top = uint64_t{1} << (BitWidth(dtype) - 1);
    const Ints values = {0, 1, -1, 2, -3, 7, 100, top};
    Calls calls = AppliedTo("x, y", {"Add", "Sub", "Mul", "Div", "Mod", "Mod<fmod = 1>", "Max",
                                     "Min", "BitwiseAnd", "BitwiseOr", "BitwiseXor"});
    calls.insert(calls.end(), {"Abs(sum)", "Sign(sum)", "BitwiseNot(sum)"});
    calls.emplace_back(IsSigned(dtype) ? "Neg(sum)" : "BitShift<direction = \"LEFT\">(x, y)");
    if (dtype == DType::kInt64) calls.emplace_back("Pow(x, y)");
    CHECK(FusedMismatch(
              Joined(Format("{0}[8,1] x, {0}[8] y", ToString(dtype)), calls, "sum = Add(x, y)"),
              {{"x", Tensor::FromInts(dtype, {8, 1}, values)},
               {"y", Tensor::FromInts(dtype, {8}, values)}},
              0) == "");
  }
}

TEST_CASE("casts round, saturate and overflow as the evaluator's do") {
  std::vector<double> values = kEdges;
  values.insert(values.end(), {1.00390625, 1.01171875, 2049, 65519, 65520, 3e9, 1e19, -1e19});
  std::string casts;
  Calls calls;
  for (const int to : {2, 3, 5, 6, 7, 9, 10, 12, 13, 16}) {
    casts += Format("c{0} = Cast<to = {0}>(x)\n", to);
    calls.push_back(Format("Cast<to = 1>(c{})", to));
  }
  CHECK(FusedMismatch(Joined("float[1,24] x", calls, casts), {{"x", F32({1, 24}, values)}}, 0) ==
        "");
}

TEST_CASE("16-bit floats are loaded and stored, in vectors and singly") {
  CHECK(FusedMismatch(EachOf("float16[3,8] a, float16[7] b, bfloat16[3,8] c, bfloat16[7] d",
                             {"Mul(a, a)", "Mul(b, b)", "Mul(c, c)", "Mul(d, d)"}),
                      {}, 0) == "");
}

TEST_CASE("operators with a parameter per channel or per block") {
  const std::string text = EachOf(
      "float[2,4,3] x, float[4] s, float[4] b, float[4] m, float[4] v, int8[4] z, int8[2,4,3] q, "
      "float[2,2,3] blocks",
      {"BatchNormalization(x, s, b, m, v)", "QuantizeLinear(x, s, z)", "DequantizeLinear(q, s, z)",
       "DequantizeLinear<block_size = 2>(q, blocks)"});
  CHECK(GpuMismatch(text, {.weights = {{"s", 0.004, 0.02}, Positive("v")},
                           .feeds = {{"q", Random(DType::kInt8, {2, 4, 3}, 1, -128, 127)}}}) == "");
}

TEST_CASE("float64 is left to the host") {
  const GpuRun run = RunOnGpu(EachOf("double[4] x", {"Exp(x)"}), {.may_fall_back = true});
  CHECK(run.mismatch == "");
  CHECK(run.kernels == "");
}

}  // namespace
}  // namespace tenon::testing
