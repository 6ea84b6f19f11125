#include "tests/backends/accelerator/legalize/lowering.h"

namespace tenon::testing {
namespace {

const char* const kPass = "integer_legalize_pass";

const char* const kTypes = R"("types": ["bool", "int32", "float32"],)";
const char* const kLookup =
    "g (int64[2,3] ids, float[5,4] table) => (y) { y = Gather(table, ids) }";

TEST_CASE("indices are assumed to fit") {
  const PassRun run = Legalize(kPass, kLookup, {{"table"}, ChipWithout({}, kTypes)});
  CHECK(run.GoldenDiff("lookup") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("arithmetic that is proved small is done in int32 throughout") {
  CHECK(
      LoweringFault(
          R"(g (float[2,3] x, float[9,4] table) => (y) <float k = {3}, int64 four = {4}> {
    t = Tanh(x)
    scaled = Mul(t, k)
    whole = Cast<to=7>(scaled)
    ids = Add(whole, four)
    turned = Transpose(ids)
    y = Gather(table, turned) })",
          {{"table"}, ChipWithout({}, kTypes), {{"x", F32({2, 3}, {-2, -0.5, 0, 0.2, 0.5, 2})}}}) ==
      "");
}

TEST_CASE("integers that may be large, or must be int64, are kept") {
  const Lowering chip = {.target = ChipWithout({}, kTypes)};
  CHECK(Legalize(kPass, kLookup).Unchanged());
  CHECK(Legalize(kPass, "g (int64[3] a) => (y) { y = Add(a, a) }", chip).MissedAt("y") ==
        "fits_int32");
  CHECK(Legalize(kPass, "g (int32[3] a) => (y) { w = Cast<to=7>(a) y = Mul(w, w) }", chip)
            .MissedAt("y") == "fits_int32");
  CHECK(Legalize(kPass, "g (float[3] x) => (y) { y = ArgMax(x) }", chip).MissedAt("y") ==
        "takes_int32");
  CHECK(Legalize(kPass, kLookup, {.target = ChipWithout({"Cast"}, kTypes)}).MissedAt("y") ==
        "pieces_fit");
}

}  // namespace
}  // namespace tenon::testing
