#include <string>

#include "ops/graph_builder.h"
#include "tests/ops/math/values.h"

namespace tenon::testing {
namespace {

TEST_CASE("arithmetic on shapes stays symbolic") {
  const char* shape = "int64[3] = [batch, seq, 768]";
  CHECK(TypeOp("Mul", {shape, I64({}, {2})}) == "int64[3] = [2*batch, 2*seq, 1536]");
  CHECK(TypeOp("Sub", {shape, "int64[3] = [batch, 1, ?]"}) == "int64[3] = [0, seq - 1, ?]");
  CHECK(TypeOp("Div", {shape, Integers({1, 2, 12})}) == "int64[3] = [batch, floor(seq/2), 64]");
  CHECK(TypeOp("Abs", {shape}) == shape);
  CHECK(TypeOp("Max", {shape, Integers({0}), Integers({-1})}) == shape);
  CHECK(TypeOp("Clip", {shape, I64({}, {0})}) == shape);
  CHECK(TypeOp("ReduceProd", {shape}, {{"keepdims", 0}}) == "int64[] = [768*batch*seq]");
  CHECK(TypeOp("Add", {"int64[2, 1] = [a, b]", Integers({0, 1})}) ==
        "int64[2, 2] = [a, a + 1, b, b + 1]");
}

TEST_CASE("reductions of values follow their axes") {
  const char* x = "int64[2, 3] = [a, 1, 2, b, 10, 20]";
  CHECK(TypeOp("ReduceSum", {x, Integers({0})}) == "int64[1, 3] = [a + b, 11, 22]");
  CHECK(TypeOp("ReduceSum", {x, Integers({-1})}) == "int64[2, 1] = [a + 3, b + 30]");
  CHECK(TypeOp("ReduceMin", {"int64[2] = [a, 0]"}) == "int64[1] = [0]");
  CHECK(TypeOp("ReduceMax", {"int64[2] = [a, 0]"}) == "int64[1] = [a]");
}

TEST_CASE("comparisons are decided by bounds, or not at all") {
  CHECK(TypeOp("Equal", {"int64[4] = [n, n, n, ?]", "int64[4] = [-1, n, m, 1]"}) ==
        "bool[4] = [0, 1, ?, ?]");
  CHECK(TypeOp("Less", {"int64[] = [n]", Integers({0, 1})}) == "bool[2] = [0, ?]");
  CHECK(TypeOp("GreaterOrEqual", {"int64[] = [n]", Integers({0, 1})}) == "bool[2] = [1, ?]");
  CHECK(TypeOp("And", {"bool[2]", Bools({0, 1})}) == "bool[2] = [0, ?]");
  CHECK(TypeOp("Or", {"bool[2]", Bools({0, 1})}) == "bool[2] = [?, 1]");
  CHECK(TypeOp("Where", {"bool[2]", "int64[2] = [n, n]", "int64[2] = [n, m]"}) ==
        "int64[2] = [n, ?]");
}

TEST_CASE("PyTorch's spelling of expand keeps its sizes") {
  const auto model = Parse(R"(
    g (float[batch, seq] x, float[1, 1, 8] row) => (y) {
      shape = Shape(x)
      keep = Constant<value_ints = [-1]>()
      target = Concat<axis = 0>(shape, keep)
      rank = Shape(target)
      ones = ConstantOfShape<value = int64[1] {1}>(rank)
      minus_ones = Mul(ones, keep)
      is_kept = Equal(target, minus_ones)
      sizes = Where(is_kept, ones, target)
      y = Expand(row, sizes)
    })");
  CHECK(ToString(model->graph().outputs()[0]->type()) == "float32[batch, seq, 8]");
}

TEST_CASE("a value that may wrap around is forgotten") {
  const auto cast = [](const char* x, DType to) { return TypeOp("Cast", {x}, {{"to", to}}); };
  CHECK(cast("int64[2] = [n, 4294967296]", DType::kInt32) == "int32[2] = [n, ?]");
  CHECK(cast("int64[3] = [n, 300, 7]", DType::kUInt8) == "uint8[3] = [?, ?, 7]");
  CHECK(cast("int64[3] = [n, 0, -2]", DType::kBool) == "bool[3] = [?, 0, 1]");
  CHECK(cast("int64[1] = [n]", DType::kFloat32) == "float32[1]");
  CHECK(TypeOp("Sub", {"uint64[1] = [n]", U64({1})}) == "uint64[1]");
  CHECK(TypeOp("Add", {"int32[1] = [n]", Integers({2147483647}, DType::kInt32)}) == "int32[1]");
  CHECK(TypeOp("Less", {U64({-1}), U64({1})}) == "bool[1]");
}

// The value that the type rule gives for `op` on these operands.
Dim Predict(const char* op, const Attributes& attributes, const Dim& a, const Dim& b) {
  Model model(Ops());
  GraphBuilder builder(model.graph());
  Values operands;
  for (const Dim& value : {a, b}) {
    Type type = Type::OfTensor(DType::kInt64, Dims());
    type.elements = Dims{value};
    operands.push_back(builder.AddInput("x", type));
  }
  return builder.Emit(op, operands, attributes)->type().elements.value_or(Dims(1))[0];
}

TEST_CASE("a predicted value is what the kernel computes, at every size") {
  const Dim n = Dim::Symbol("n");
  const Dims operands = {-7, -2, 0, 3, kMin, n, n + 1, n - 3, 2 * n - 4, -n - 1};
  const auto check = [&](const char* op, const Attributes& attributes) {
    size_t compared = 0;
    for (const Dim& a : operands) {
      for (const Dim& b : operands) {
        const Dim predicted = Predict(op, attributes, a, b);
        for (const int64_t size : {0, 1, 2, 8}) {
          const auto at = [=](const Dim& value) {
            return value.Substitute([=](const std::string&) { return size; });
          };
          // A symbolic divisor is taken not to be zero.
          if (!at(predicted).IsNumber() || (!b.IsNumber() && at(b) == 0)) continue;
          const Tensor result =
              RunOp(op, {I64({}, {at(a).number()}), I64({}, {at(b).number()})}, attributes);
          INFO(std::string(op), "(", ToString(a), ", ", ToString(b), ") at ", size);
          CHECK(at(predicted).number() == result.IntAt(0));
          ++compared;
        }
      }
    }
    CHECK(compared > 100);
  };
  for (const char* op : {"Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "Equal", "Less",
                         "LessOrEqual", "Greater", "GreaterOrEqual"}) {
    check(op, {});
  }
  check("Mod", {{"fmod", 1}});
}

}  // namespace
}  // namespace tenon::testing
