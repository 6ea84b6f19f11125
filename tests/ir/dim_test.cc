#include "ir/dim.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "tests/harness/harness.h"

namespace tenon::testing {
namespace {

const Dim kA = Dim::Symbol("a");
const Dim kB = Dim::Symbol("b");

TEST_CASE("equal polynomials are equal") {
  CHECK(2 * (kA + 1) - 2 == kA + kA);
  CHECK(ToString((kA + 1) * (kB - 1)) == "a*b - a + b - 1");
  CHECK(FloorDiv(kA * (kB + kA) * 768, kA * (kA + kB) * 64) == 12);
  CHECK(ToString(FloorDiv(FloorDiv(kA + 1, 2) + 1, 2)) == "floor((a + 3)/4)");
  CHECK(Mod(4 * kA + 3, 2) == 1);
}

TEST_CASE("an unknown equals nothing, and overflow is unknown") {
  CHECK(Dim() != Dim());
  CHECK_FALSE(ProvablyDifferent(Dim(), 1));
  CHECK_FALSE(ProvablyDifferent(kA, kB));
  CHECK_FALSE((Dim(INT64_MAX) + 1).IsKnown());
  CHECK_FALSE(FloorDiv(INT64_MIN, -1).IsKnown());
  CHECK_FALSE(FloorDiv(kA, 0).IsKnown());
}

TEST_CASE("bounds settle minima and broadcasts") {
  CHECK(Min(kA, INT64_MAX) == kA);
  CHECK(Max(kA, -1) == kA);
  CHECK(Min(kA, kA + kB) == kA);
  CHECK(Broadcast(Min(kA, 512), kA) == kA);
  CHECK(ToString(Broadcast(kA, kB)) == "broadcast(a, b)");
  CHECK(ToString(Broadcast(kA, Dim::Symbol("b\nz"))) == "broadcast(a, b\\x0Az)");
}

TEST_CASE("a broadcast is the same in any order and grouping") {
  const Dim c = Dim::Symbol("c");
  const Dim all = Broadcast(Broadcast(kA, kB), c);
  CHECK(Broadcast(kB, Broadcast(c, kA)) == all);
  CHECK(Broadcast(Broadcast(c, kB), Broadcast(kA, c)) == all);
  CHECK(Broadcast(all, Min(kB, 512)) == all);
  CHECK(Broadcast(kA, kB) != all);
}

TEST_CASE("a product is zero only where one of its factors is") {
  CHECK(ZeroImpliesZero(8 * kA, kA * kB));
  CHECK(ZeroImpliesZero(2 * kA - 4, (kA - 2) * kB));
  CHECK(ZeroImpliesZero(kA * Dim::Symbol("b", 1), kA));
  CHECK(ZeroImpliesZero(kA, Min(kA, 512)));
  CHECK(ZeroImpliesZero(Min(kA, 512), kA));
  CHECK_FALSE(ZeroImpliesZero(Min(kA, kB), kA));
  CHECK_FALSE(ZeroImpliesZero(kA * kB, kA));
  CHECK_FALSE(ZeroImpliesZero(Broadcast(kA, kB), kA));
  CHECK_FALSE(ZeroImpliesZero(Dim(), kA));
}

TEST_CASE("a symbol whose name looks like an expression is still one symbol") {
  CHECK(Dim::Symbol("a + 1") != kA + 1);
  CHECK(Min(Dim::Symbol("a + 1"), kB) != Min(kA + 1, kB));
}

// An expression, with its value at one point by plain integer arithmetic.
struct Sample {
  Dim dim;
  int64_t value;
};

Sample RandomSample(std::mt19937& random, int depth, int64_t a, int64_t b) {
  if (depth == 0) {
    const int64_t number = static_cast<int64_t>(random() % 12) - 3;
    return std::vector<Sample>{{kA, a}, {kB, b}, {number, number}}[random() % 3];
  }
  const Sample x = RandomSample(random, depth - 1, a, b);
  const Sample y = RandomSample(random, static_cast<int>(random() % depth), a, b);
  const double ratio = static_cast<double>(x.value) / static_cast<double>(y.value);
  switch (random() % (y.value == 0 ? 5 : 7)) {
    case 0:
      return {x.dim + y.dim, x.value + y.value};
    case 1:
      return {x.dim - y.dim, x.value - y.value};
    case 2:
      return {x.dim * y.dim, x.value * y.value};
    case 3:
      return {Min(x.dim, y.dim), std::min(x.value, y.value)};
    case 4:
      return {Max(x.dim, y.dim), std::max(x.value, y.value)};
    case 5:
      return {FloorDiv(x.dim, y.dim), static_cast<int64_t>(std::floor(ratio))};
    default:
      return {CeilDiv(x.dim, y.dim), static_cast<int64_t>(std::ceil(ratio))};
  }
}

TEST_CASE("simplification, bounds and proofs agree with integer arithmetic") {
  std::mt19937 random(1);
  int known = 0;
  for (int trial = 0; trial < 4000; ++trial) {
    const auto a = static_cast<int64_t>(random() % 9);
    const auto b = static_cast<int64_t>(random() % 9);
    const Sample x = RandomSample(random, 3, a, b);
    const Sample y = RandomSample(random, 2, a, b);
    if (!x.dim.IsKnown()) continue;
    ++known;
    INFO(ToString(x.dim), " and ", ToString(y.dim), " at a=", a, ", b=", b);
    REQUIRE(x.dim.Substitute([&](const std::string& name) { return name == "a" ? a : b; }) ==
            x.value);
    REQUIRE((x.dim.LowerBound() <= x.value && x.value <= x.dim.UpperBound()));
    if (ProvablyLessEqual(x.dim, y.dim)) REQUIRE(x.value <= y.value);
    if (ProvablyDifferent(x.dim, y.dim)) REQUIRE(x.value != y.value);
  }
  CHECK(known > 3900);
}

}  // namespace
}  // namespace tenon::testing
