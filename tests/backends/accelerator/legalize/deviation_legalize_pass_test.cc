#include "tests/backends/accelerator/legalize/lowering.h"

namespace tenon::testing {
namespace {

const char* const kPass = "deviation_legalize_pass";

// `body` makes `under` from `x`.
std::string Root(const char* x, const char* body) {
  return Format(
      R"(g (float[{}] x) => (y) <int64[1] axes = {{1}}, float two = {{2}}, float e = {{1e-12}}> {{
    {}
    y = Sqrt(under) }})",
      x, body);
}

const char* const kDeviation = "q = Pow(x, two) mean = ReduceMean(q, axes) under = Add(e, mean)";
const char* const kLength = "q = Mul(x, x) under = ReduceSum<keepdims=0>(q, axes)";

TEST_CASE("a deviation is that of the line over its peak, times the peak") {
  const PassRun run = Legalize(kPass, Root("N,6,2", kDeviation));
  CHECK(run.GoldenDiff("deviation") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("no square leaves float16") {
  for (const char* body : {kDeviation, kLength}) {
    for (const double size : {1e-3, 1.0, 2e4})
      CHECK(LoweringFault(Root("2,6,2", body),
                          {.feeds = {{"x", Spread({2, 6, 2}, -size, size)}}}) == "");
  }
}

TEST_CASE("a sum that the chip takes, or that cannot be scaled, is kept") {
  CHECK(Legalize(kPass, Root("2,6", kLength), {.target = ChipWithout({})}).Unchanged());
  CHECK(Legalize(kPass, Root("2,L", kLength)).MissedAt("y") == "fixed_sizes");
  CHECK(Legalize(kPass, Root("2,6", kLength), {.target = ChipWithout({"ReduceSum", "ReduceMax"})})
            .MissedAt("y") == "pieces_fit");
}

}  // namespace
}  // namespace tenon::testing
