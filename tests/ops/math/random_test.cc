#include <algorithm>
#include <cmath>

#include "tests/ops/math/values.h"

namespace tenon::testing {
namespace {

double MeanOf(const Tensor& x) { return RunOp("ReduceMean", {x}).DoubleAt(0); }

TEST_CASE("a seed fixes the draws, and without one they are fresh") {
  const Attributes shape = {{"shape", Ints{64}}};
  for (const char* op : {"RandomUniform", "RandomNormal"}) {
    const Tensor seeded = RunOp(op, {}, shape.With({{"seed", 1.0}}));
    CHECK(seeded == RunOp(op, {}, shape.With({{"seed", 1.0}})));
    CHECK(seeded != RunOp(op, {}, shape.With({{"seed", 2.0}})));
    CHECK(RunOp(op, {}, shape) != RunOp(op, {}, shape));
  }
}

// Each tolerance is five or more standard errors.
TEST_CASE("draws have their distributions") {
  const Tensor like = Tensor::Full(DType::kFloat32, {10'000}, 0.2);
  const Tensor uniform =
      RunOp("RandomUniformLike", {like}, {{"low", 2.0}, {"high", 4.0}, {"seed", 1.0}});
  CHECK(std::abs(MeanOf(uniform) - 3) < 0.03);
  CHECK(RunOp("ReduceMin", {uniform}).DoubleAt(0) >= 2);
  CHECK(RunOp("ReduceMax", {uniform}).DoubleAt(0) <= 4);

  const Tensor normal =
      RunOp("RandomNormalLike", {like}, {{"mean", 1.0}, {"scale", 2.0}, {"seed", 1.0}});
  CHECK(std::abs(MeanOf(normal) - 1) < 0.1);
  CHECK(std::abs(MeanOf(RunOp("Mul", {normal, normal})) - 5) < 0.4);

  CHECK(std::abs(MeanOf(RunOp("Bernoulli", {like}, {{"seed", 1.0}})) - 0.2) < 0.02);
  CHECK_GIVES(RunOp("Bernoulli", {Floats({0, 1})}, {{"dtype", DType::kBool}}), Bools({0, 1}));
}

TEST_CASE("a narrow uniform draw is never rounded up to 1") {
  const Tensor draws = RunOp("RandomUniform", {},
                             {{"shape", Ints{10'000}}, {"dtype", DType::kBFloat16}, {"seed", 1.0}});
  CHECK(RunOp("ReduceMax", {draws}).DoubleAt(0) < 1);
}

TEST_CASE("Multinomial draws by the softmax of each row") {
  const Tensor logits = F32({1, 4}, {-kInf, 1000, 1000 + std::log(3), -kInf});
  const Ints draws =
      RunOp("Multinomial", {logits}, {{"sample_size", 10'000}, {"seed", 1.0}}).ToInts();
  const int64_t ones = std::count(draws.begin(), draws.end(), 1);
  CHECK(std::abs(ones - 2500) < 220);
  CHECK(ones + std::count(draws.begin(), draws.end(), 2) == 10'000);
  CHECK_ERROR(RunOp("Multinomial", {F32({1, 2}, {0, kNan})}), "no probabilities");
  CHECK_ERROR(RunOp("Multinomial", {F32({1, 0}, {})}), "no classes");
}

TEST_CASE("random operators are typed") {
  CHECK(TypeOp("RandomNormalLike", {"int64[n]"}, {{"dtype", DType::kFloat16}}) == "float16[n]");
  CHECK(TypeOp("Multinomial", {"float32[n, 5]"}, {{"sample_size", 3}}) == "int32[n, 3]");
  CHECK_ERROR(TypeOp("RandomNormalLike", {"int64[n]"}), "tensor of floats");
  CHECK_ERROR(TypeOp("RandomUniform", {}, {{"shape", Ints{-1}}}), "InvalidArgument");
}

}  // namespace
}  // namespace tenon::testing
