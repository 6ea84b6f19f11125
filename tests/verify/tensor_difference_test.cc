#include "verify/tensor_difference.h"

#include <cmath>

#include "tests/harness/harness.h"

namespace tenon::testing {
namespace {

const Tolerance kDefault = ToleranceFor(Arithmetic::kFloat32);

bool Agree(const Datum& actual, const Datum& expected, const Tolerance& tolerance = kDefault) {
  return CompareData(actual, expected, tolerance).problem.empty();
}

TEST_CASE("each element has a tolerance of its own") {
  CHECK(Agree(F32({2}, {1000.9, 0.00005}), F32({2}, {1000, 0})));
  CHECK(!Agree(F32({2}, {1001.2, 0}), F32({2}, {1000, 0})));
  const Difference difference =
      CompareData(F32({2, 2}, {0, 0, 0.5, 1000.75}), F32({2, 2}, {0, 0, 0, 1000}), kDefault);
  CHECK(difference.problem == "1 of 4 elements differ; at [1, 0] it is 0.5, and was 0");
  CHECK(difference.max_error == 0.75);
}

TEST_CASE("an element that cancels among large ones may be off, by default only") {
  std::vector<double> values(100);
  for (size_t i = 0; i < values.size(); ++i) values[i] = 10.0 * static_cast<double>(i);
  const Tensor expected = F32({100}, values);
  values[0] = 0.005;
  CHECK(Agree(F32({100}, values), expected));
  CHECK(!Agree(F32({100}, values), expected, ToleranceFor(Arithmetic::kFloat32, {1e-4, {}})));
  values[0] = 0.05;
  CHECK(!Agree(F32({100}, values), expected));
}

TEST_CASE("a mask's huge values excuse nothing") {
  std::vector<double> values(100, -1e9);
  values[0] = 1;
  const Tensor expected = F32({100}, values);
  values[0] = 1.01;
  CHECK(!Agree(F32({100}, values), expected));
}

TEST_CASE("NaNs, infinities, integers, shapes and types are exact") {
  const Tolerance loose = {1e9, 1e9};
  CHECK(Agree(F32({2}, {NAN, -INFINITY}), F32({2}, {NAN, -INFINITY})));
  CHECK(!Agree(F32({1}, {NAN}), F32({1}, {1}), loose));
  CHECK(!Agree(F32({1}, {1}), F32({1}, {NAN}), loose));
  CHECK(!Agree(F32({1}, {1}), F32({1}, {INFINITY}), loose));
  CHECK(!Agree(F32({1}, {-INFINITY}), F32({1}, {INFINITY}), loose));
  CHECK(!Agree(I64({1}, {(int64_t{1} << 60) + 1}), I64({1}, {int64_t{1} << 60}), loose));
  CHECK(!Agree(F32({1, 1}, {1}), F32({1}, {1}), loose));
  CHECK(!Agree(F32({1}, {1}).Cast(DType::kFloat64), F32({1}, {1}), loose));
  CHECK(!Agree(Datum(), F32({1}, {1}), loose));
}

TEST_CASE("sequences are compared tensor by tensor") {
  const auto sequence = [](double last) {
    return Datum::Sequence(DType::kFloat32, {F32({1}, {1}), F32({1}, {last})});
  };
  CHECK(Agree(sequence(2), sequence(2)));
  CHECK(!Agree(sequence(2), sequence(3)));
  CHECK(!Agree(sequence(2), Datum::Sequence(DType::kFloat32, {F32({1}, {1})})));
}

TEST_CASE("only arithmetic in a coarse type loosens the defaults") {
  const auto of = [](std::string_view text) { return ArithmeticOf(*Parse(text)); };
  CHECK(of("g (float16[2] x) => (y) { y = Add(x, x) }") == Arithmetic::kFloat16);
  CHECK(of("g (bfloat16[2] x) => (y) { y = Add(x, x) }") == Arithmetic::kBFloat16);
  CHECK(of("g (float[2] x, float s) => (y) { y = QuantizeLinear(x, s) }") ==
        Arithmetic::kQuantized);
  CHECK(of("g (float[2] x) => (y) { h = Cast<to=10>(x) y = Cast<to=1>(h) }") ==
        Arithmetic::kFloat32);
}

}  // namespace
}  // namespace tenon::testing
