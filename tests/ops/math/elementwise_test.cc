#include "eval/indexing.h"
#include "tests/ops/math/values.h"

namespace tenon::testing {
namespace {

TEST_CASE("Mod takes the divisor's sign, and with fmod the dividend's") {
  const Tensor a = Integers({7, -7, 7, -7, -6, kMax});
  const Tensor b = Integers({3, 3, -3, -3, 3, kMin});
  CHECK_GIVES(RunOp("Mod", {a, b}), Integers({1, 2, -2, -1, 0, -1}));
  CHECK_GIVES(RunOp("Mod", {a, b}, {{"fmod", 1}}), Integers({1, -1, 1, -1, 0, kMax}));
  CHECK_GIVES(RunOp("Mod", {Floats({-7.5, 1, 2}), Floats({2, 0, kInf})}, {{"fmod", 1}}),
              Floats({-1.5, kNan, 2}));
  CHECK_ERROR(RunOp("Mod", {Floats({1}), Floats({2})}), "need fmod=1");
}

TEST_CASE("integer division truncates and never traps") {
  const Tensor a = Integers({-7, 7, 5, kMin});
  const Tensor b = Integers({2, -2, 0, -1});
  CHECK_GIVES(RunOp("Div", {a, b}), Integers({-3, -3, 0, kMin}));
  CHECK_GIVES(RunOp("Mod", {a, b}), Integers({1, -1, 0, 0}));
  CHECK_GIVES(RunOp("Div", {I8({-128}), I8({-1})}), I8({-128}));
}

TEST_CASE("integers are exact on all 64 bits, and wrap") {
  CHECK_GIVES(RunOp("Add", {Integers({kMax, kMax - 2}), Integers({1})}),
              Integers({kMin, kMax - 1}));
  CHECK_GIVES(RunOp("Mul", {Integers({kMax, -3}), Integers({3})}), Integers({kMax - 2, -9}));
  CHECK_GIVES(RunOp("Sub", {U8({1}), U8({2})}), U8({255}));
  CHECK_GIVES(RunOp("Abs", {Integers({kMin, kMin + 1})}), Integers({kMin, kMax}));
  CHECK_GIVES(RunOp("Equal", {Integers({kMax, kMax - 1}), Integers({kMax})}), Bools({1, 0}));
  CHECK_GIVES(RunOp("Clip", {Integers({kMax, kMin}), I64({}, {kMin + 1})}),
              Integers({kMax, kMin + 1}));
  CHECK_GIVES(RunOp("Where", {Bools({1, 0}), Integers({kMax - 1}), Integers({kMin + 1})}),
              Integers({kMax - 1, kMin + 1}));
}

TEST_CASE("the upper half of uint64 is large, not negative") {
  CHECK_GIVES(RunOp("Less", {U64({-1, 1}), U64({2})}), Bools({0, 1}));
  CHECK_GIVES(RunOp("Div", {U64({-1}), U64({2})}), U64({kMax}));
  CHECK_GIVES(RunOp("Mod", {U64({-1}), U64({10})}), U64({5}));
  CHECK_GIVES(RunOp("Mul", {U64({-1}), U64({-1})}), U64({1}));
  CHECK_GIVES(RunOp("Max", {U64({-2}), U64({3})}), U64({-2}));
  CHECK_GIVES(RunOp("Abs", {U64({-2})}), U64({-2}));
  CHECK_GIVES(RunOp("Sign", {U64({-2, 0})}), U64({1, 0}));
  CHECK_GIVES(RunOp("Clip", {U64({-1, 0}), U64({3})}), U64({-1, 3}));
}

TEST_CASE("a shift past the width gives zero") {
  const Tensor bits = U64({63, 64, 200, -1});
  CHECK_GIVES(RunOp("BitShift", {U64({-1}), bits}, {{"direction", "RIGHT"}}), U64({1, 0, 0, 0}));
  CHECK_GIVES(RunOp("BitShift", {U64({-1}), bits}, {{"direction", "LEFT"}}), U64({kMin, 0, 0, 0}));
  CHECK_GIVES(RunOp("BitShift", {U8({255}), U8({1, 8})}, {{"direction", "LEFT"}}), U8({254, 0}));
}

TEST_CASE("Pow has its base's type") {
  CHECK_GIVES(RunOp("Pow", {Integers({3, 2, -1, -1, 0, -2}), Integers({39, -1, -3, -2, 0, 3})}),
              Integers({4052555153018976267, 0, -1, 1, 1, -8}));
  CHECK_GIVES(RunOp("Pow", {Integers({10}), Floats({0.5})}), Integers({3}));
  CHECK_GIVES(RunOp("Pow", {Floats({-2}), I8({-3})}), Floats({-0.125}));
}

TEST_CASE("NaN spreads from any operand") {
  const Tensor a = Floats({kNan, 1, 1});
  const Tensor b = Floats({2, kNan, 2});
  CHECK_GIVES(RunOp("Max", {a, b, Floats({0})}), Floats({kNan, kNan, 2}));
  CHECK_GIVES(RunOp("Min", {a, b, Floats({0})}), Floats({kNan, kNan, 0}));
  CHECK_GIVES(RunOp("GreaterOrEqual", {b, a}), Bools({0, 0, 1}));
  for (const char* op : {"Relu", "LeakyRelu", "Elu", "Celu", "Selu", "HardSigmoid", "HardSwish",
                         "Softplus", "Gelu", "Sign", "Abs", "Clip"}) {
    CAPTURE(op);
    CHECK_GIVES(RunOp(op, {Floats({kNan})}), Floats({kNan}));
  }
}

TEST_CASE("activations do not overflow on large operands") {
  const Tensor x = Floats({-1e4, 1e4});
  CHECK_GIVES(RunOp("Sigmoid", {x}), Floats({0, 1}));
  for (const char* op : {"Softplus", "Mish", "Swish", "Gelu"}) {
    CAPTURE(op);
    CHECK_GIVES(RunOp(op, {x}), Floats({0, 1e4}));
  }
  CHECK_GIVES(RunOp("Gelu", {x}, {{"approximate", "tanh"}}), Floats({0, 1e4}));
}

TEST_CASE("Clip's bounds keep their places, and max wins when they cross") {
  const Tensor x = Floats({-5, 0, 5});
  CHECK_GIVES(RunOp("Clip", {x, {}, F32({}, {1})}), Floats({-5, 0, 1}));
  CHECK_GIVES(RunOp("Clip", {x, F32({}, {3}), F32({}, {1})}), Floats({1, 1, 1}));
}

TEST_CASE("half-width floats are rounded once") {
  const auto half = [](double value) { return Floats({value}, DType::kFloat16); };
  CHECK_GIVES(RunOp("Sum", {half(2048), half(1), half(1)}), half(2050), 0, 0);
  CHECK_GIVES(RunOp("Mean", {half(60000), half(60000)}), half(60000), 0, 0);
  CHECK_GIVES(RunOp("Mul", {half(300), half(300)}), half(kInf));
  CHECK_GIVES(RunOp("Sqrt", {Floats({2}, DType::kBFloat16)}),
              Floats({1.4140625}, DType::kBFloat16));
}

TEST_CASE("every pattern of broadcasting reads the right elements of a large result") {
  const Ints shape = {3, 37, 1, 41};
  for (int pattern = 0; pattern < 16; ++pattern) {
    Ints narrow = shape;
    for (int axis = 0; axis < 4; ++axis) narrow[axis] = (pattern >> axis & 1) ? shape[axis] : 1;
    const Tensor x = Random(DType::kFloat32, narrow, pattern);
    CHECK_GIVES(RunOp("Sub", {x, Tensor::Zeros(DType::kFloat32, shape)}), BroadcastTo(x, shape));
  }
  CHECK_GIVES(RunOp("Add", {F32({0, 1}, {}), Floats({1, 2})}), F32({0, 2}, {}));
}

TEST_CASE("elementwise results keep symbolic sizes") {
  CHECK(TypeOp("Add", {"float32[batch, 1, 8]", "float32[seq, 1]"}) == "float32[batch, seq, 8]");
  CHECK(TypeOp("Less", {"float32[*]", "float32[3]"}) == "bool[*]");
  CHECK(TypeOp("Where", {"bool[n, 1]", "float16[]", "float16[m]"}) == "float16[n, m]");
  CHECK(TypeOp("CastLike", {"float32[n]", "int8[5, 7]"}) == "int8[n]");
  CHECK(TypeOp("PRelu", {"float32[n, 3, h]", "float32[3, 1]"}) == "float32[n, 3, h]");
}

TEST_CASE("elementwise operators refuse operands that are provably wrong") {
  CHECK_ERROR(TypeOp("Add", {"float32[2]", "float32[3]"}), "do not broadcast");
  CHECK_ERROR(TypeOp("Max", {"int32[2]", "int32[2]", "int64[2]"}), "one element type");
  CHECK_ERROR(TypeOp("Max", {"int32[2]", "", "int32[2]"}), "missing");
  CHECK_ERROR(TypeOp("Sqrt", {"int32[2]"}), "tensor of floats");
  CHECK_ERROR(TypeOp("And", {"float32[2]", "float32[2]"}), "tensor of booleans");
  CHECK_ERROR(TypeOp("BitwiseNot", {"float32[2]"}), "tensor of integers");
  CHECK_ERROR(TypeOp("Relu", {"sequence<float32[2]>"}), "must be a tensor");
  CHECK_ERROR(TypeOp("Clip", {"float32[2]", "float32[0]"}), "min must be a single value");
  CHECK_ERROR(TypeOp("PRelu", {"float32[2]", "float32[3]"}), "do not broadcast");
  CHECK_ERROR(TypeOp("Gelu", {"float32[1]"}, {{"approximate", "fast"}}), "one of none, tanh");
  CHECK_ERROR(TypeOp("BitShift", {"uint8[1]", "uint8[1]"}, {{"direction", "UP"}}), "LEFT, RIGHT");
  CHECK_ERROR(TypeOp("Cast", {"float32[1]"}, {{"to", 0}}), "InvalidArgument");
  CHECK_ERROR(TypeOp("BitCast", {"float32[1]"}, {{"to", DType::kInt64}}), "one fixed width");
}

TEST_CASE("types that are only carried are typed, and are not evaluated") {
  CHECK(TypeOp("Equal", {"string[n]", "string[]"}) == "bool[n]");
  CHECK(TypeOp("Cast", {"float32[n]"}, {{"to", DType::kInt4}}) == "int4[n]");
  CHECK_ERROR(RunOp("Cast", {Floats({1})}, {{"to", DType::kString}}), "(Unimplemented)");
  CHECK_ERROR(RunOp("IsNaN", {Tensor::Zeros(DType::kFloat8E5M2, {2})}), "(Unimplemented)");
}

}  // namespace
}  // namespace tenon::testing
