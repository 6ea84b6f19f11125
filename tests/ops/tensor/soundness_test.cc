// A size that a rule states in symbols must be the size that a run gives, for every value of them.
#include <algorithm>
#include <limits>
#include <random>

#include "ops/graph_builder.h"
#include "tests/harness/harness.h"
#include "tests/harness/run_op.h"

namespace tenon::testing {
namespace {

constexpr int64_t kMax = std::numeric_limits<int64_t>::max();
constexpr int64_t kMin = std::numeric_limits<int64_t>::min();
constexpr int64_t kLargestSymbol = 5;

const Dim& N() {
  static const Dim n = Dim::Symbol("n");
  return n;
}

const Dim& M() {
  static const Dim m = Dim::Symbol("m");
  return m;
}

struct Binding {
  int64_t n;
  int64_t m;

  int64_t operator()(const Dim& dim) const {
    return dim.Substitute([&](const std::string& name) { return Dim(name == "n" ? n : m); })
        .number();
  }
  Ints operator()(const Dims& dims) const {
    Ints numbers;
    for (const Dim& dim : dims) numbers.push_back((*this)(dim));
    return numbers;
  }
};

std::vector<Binding> Bindings(int64_t smallest) {
  std::vector<Binding> bindings;
  for (int64_t n = smallest; n <= kLargestSymbol; ++n) {
    for (int64_t m = smallest; m <= kLargestSymbol; ++m) bindings.push_back({n, m});
  }
  return bindings;
}

Type Holding(const Dims& elements, Dims shape) {
  Type type = Type::OfTensor(DType::kInt64, std::move(shape));
  type.elements = elements;
  return type;
}

Dims StatedShape(std::string_view op, const std::vector<Type>& operands) {
  Model model(Ops());
  GraphBuilder builder(model.graph());
  Values inputs;
  for (const Type& type : operands) {
    inputs.push_back(builder.AddInput("x" + std::to_string(inputs.size()), type));
  }
  return builder.Emit(op, inputs)->type().shape.value();
}

Dim Pick(std::mt19937& random, const Dims& choices) { return choices[random() % choices.size()]; }

Dim RandomBound(std::mt19937& random) {
  const Dim factor = Pick(random, {0, 0, 0, N(), -N(), M(), -M(), N() - M(), 2 * M()});
  return factor + Pick(random, {-7, -2, -1, 0, 0, 1, 3});
}

// The specification of Slice, step by step.
Ints SlicedPositions(int64_t size, int64_t start, int64_t end, int64_t step) {
  if (start < 0) start += size;
  if (end < 0) end += size;
  Ints positions;
  if (size == 0) return positions;
  start = std::clamp<int64_t>(start, 0, step > 0 ? size : size - 1);
  end = step > 0 ? std::clamp<int64_t>(end, 0, size) : std::clamp<int64_t>(end, -1, size - 1);
  for (int64_t i = start; step > 0 ? i < end : i > end; i += step) positions.push_back(i);
  return positions;
}

TEST_CASE("Slice's symbolic length, and its kernel, agree with the specification") {
  std::mt19937 random(1);
  for (int trial = 0; trial < 400; ++trial) {
    const Dim size = Pick(random, {N(), N(), N() + M(), 2 * N() + 1, 4});
    const Dim start = Pick(random, {RandomBound(random), RandomBound(random), 0, kMax, kMin});
    const Dim end = Pick(random, {RandomBound(random), RandomBound(random), size, kMax, kMin});
    const Dim step = Pick(random, {1, 1, 2, 3, -1, -2});
    const Dim length =
        StatedShape("Slice", {Type::OfTensor(DType::kInt64, Dims{size}), Holding({start}, {1}),
                              Holding({end}, {1}), Holding({0}, {1}), Holding({step}, {1})})[0];
    INFO(ToString(Dims{size, start, end, step, length}));
    // The specification and onnxruntime disagree on a slice that goes backwards to this end.
    REQUIRE(length.IsKnown() == (end != kMax || step.number() > 0));
    if (!length.IsKnown()) continue;
    for (const Binding& at : Bindings(0)) {
      const Ints expected = SlicedPositions(at(size), at(start), at(end), at(step));
      REQUIRE(at(length) == static_cast<int64_t>(expected.size()));
      if (at.m != 2) continue;
      const Tensor all = Tensor::OfInts(SlicedPositions(at(size), 0, kMax, 1));
      REQUIRE(RunOp("Slice",
                    {all, I64({1}, {at(start)}), I64({1}, {at(end)}), {}, I64({1}, {at(step)})})
                  .ToInts() == expected);
    }
  }
}

TEST_CASE("Range's symbolic length is the number of steps") {
  std::mt19937 random(2);
  for (int trial = 0; trial < 200; ++trial) {
    const Dim start = RandomBound(random);
    const Dim limit = RandomBound(random);
    const Dim delta = Pick(random, {1, 2, -1, -3, M() + 1, -M() - 1});
    const Dim length =
        StatedShape("Range", {Holding({start}, {}), Holding({limit}, {}), Holding({delta}, {})})[0];
    INFO(ToString(Dims{start, limit, delta, length}));
    REQUIRE(length.IsKnown());
    for (const Binding& at : Bindings(0)) {
      const int64_t step = at(delta);
      const int64_t end = at(limit);
      int64_t steps = 0;
      for (int64_t i = at(start); step > 0 ? i < end : i > end; i += step) ++steps;
      REQUIRE(at(length) == steps);
    }
  }
}

TEST_CASE("Reshape's symbolic -1 is the size that was left out") {
  std::mt19937 random(3);
  for (int trial = 0; trial < 200; ++trial) {
    // The same factors, dealt out in two ways.
    Dims input(3, 1);
    Dims expected(3, 1);
    for (int i = 0; i < 4; ++i) {
      const Dim n = Dim::Symbol("n", /*at_least=*/1), m = Dim::Symbol("m", /*at_least=*/1);
      const Dim factor = Pick(random, {2, 3, n, m, n + 1, n + m, CeilDiv(n, 2)});
      for (Dims* shape : {&input, &expected}) {
        Dim& size = (*shape)[random() % 3];
        size = size * factor;
      }
    }
    Dims target = expected;
    if (target[0] == input[0]) target[0] = 0;
    target[random() % 3] = -1;
    const Dims stated =
        StatedShape("Reshape", {Type::OfTensor(DType::kFloat32, input), Holding(target, {3})});
    INFO(ToString(input), " to ", ToString(target), " gives ", ToString(stated));
    for (const Binding& at : Bindings(1)) REQUIRE(at(stated) == at(expected));
  }
}

TEST_CASE("an even size is not 1, so Squeeze and Expand keep it") {
  const Type even = Type::OfTensor(DType::kFloat32, Dims{2 * N(), 1});
  const Type odd = Type::OfTensor(DType::kFloat32, Dims{2 * N() + 1, 1});
  const Type target = Holding({Dim(), 1}, {2});
  CHECK(ToString(StatedShape("Squeeze", {even})) == "[2*n]");
  CHECK(ToString(StatedShape("Expand", {even, target})) == "[2*n, 1]");
  CHECK(ToString(StatedShape("Expand", {odd, target})) == "[?, 1]");
}

TEST_CASE("a symbolic target that may come to 0 is a size only if it would copy a 0") {
  const auto reshaped = [](const Dims& input, const Dims& target) {
    return ToString(StatedShape("Reshape", {Type::OfTensor(DType::kFloat32, input),
                                            Holding(target, {std::ssize(target)})}));
  };
  CHECK(reshaped({1, 6}, {N(), -1}) == "[?, ?]");
  CHECK(reshaped({N(), M(), 4}, {N() * M(), -1}) == "[?, ?]");
  CHECK(reshaped({N() * M(), 4}, {N(), M(), 4}) == "[n, ?, 4]");
  CHECK(reshaped({N(), M(), 4}, {N() * M(), 4}) == "[m*n, 4]");
  CHECK(reshaped({N(), M()}, {M(), N()}) == "[m, n]");
  CHECK(reshaped({N(), 8}, {2 * N(), -1}) == "[2*n, 4]");
}

TEST_CASE("a symbolic target that may come to -1 is not taken for a size") {
  const Type input = Type::OfTensor(DType::kFloat32, Dims{12});
  CHECK(ToString(StatedShape("Reshape", {input, Holding({N() - M(), 4}, {2})})) == "[3, 4]");
  CHECK(ToString(StatedShape("Reshape", {input, Holding({N() - 2, M() - 2}, {2})})) == "[?, ?]");
}

}  // namespace
}  // namespace tenon::testing
