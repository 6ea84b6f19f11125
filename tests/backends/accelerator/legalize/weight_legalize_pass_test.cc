#include "tests/backends/accelerator/legalize/quantized.h"

namespace tenon::testing {
namespace {

const char* const kPass = "weight_legalize_pass";

TEST_CASE("weight: float weights behind a Q are stored as levels") {
  CHECK(Faults(RunQuantized(kPass, "q = Q(reals, ws, wz)  f = DQ(q, ws, wz)  y = Transpose(f)"),
               "transposed") == "");
  CHECK(RunQuantized(kPass, "f = DQ(m, ws, wz)  y = Reshape(f, flat)").MissedAt("y") ==
        "keeps_channels");
}

TEST_CASE("weight: equal scales become one") {
  const PassRun run = RunQuantized(kPass, "e = Constant<value=float[3] {2, 2, 2}>()  y = DQ(m, e)",
                                   Npu("", R"("per_channel": false,)"));
  CHECK(Faults(run, "one_scale") == "");
}

TEST_CASE("weight: one number is quantised exactly") {
  const auto times = [](const char* constant) {
    return RunQuantized(
        kPass, Format("c = Constant<value={}>()  a = DQ(rows, s, z)  p = Mul(a, c)  y = Q(p, s, z)",
                      constant));
  };
  CHECK(Faults(times("float {-0.3}"), "number") == "");
  CHECK(times("float[4] {1, 2, 3, 4}").MissedAt("p") == "one_number");
}

TEST_CASE("weight: a chip gets floats for what it cannot dequantise, if it then takes the reader") {
  const auto layer = [](const char* x) {
    return RunQuantized(
        kPass, Format("a = DQ({}, s)  f = DQ(w, s)  c = DQ(levels, s)  y = Conv(a, f, c)", x),
        "tensorrt");
  };
  CHECK(Faults(layer("signed"), "float_bias") == "");
  CHECK(layer("x").Unchanged());
}

}  // namespace
}  // namespace tenon::testing
