#include "tests/backends/accelerator/legalize/quantized.h"

namespace tenon::testing {
namespace {

const char* const kPass = "sign_legalize_pass";

TEST_CASE("sign: conversions remain only at the interface") {
  const PassRun run = RunQuantized(kPass, R"(
    a = DQ(signed, s, sz)  f = DQ(unsigned, s, z)  c = Conv(a, f)  q = Q(c, t, sz)
    p = MaxPool<kernel_shape=[2,2]>(q)  k = Concat<axis=1>(p, p)
    d = DQ(k, t, sz)  e = Add(d, d)  y = Q(e, t, sz))");
  CHECK(Faults(run, "chain") == "");
}

TEST_CASE("sign: a Pad of integers keeps its zeros") {
  const PassRun run = RunQuantized(kPass, R"(
    pads = Constant<value_ints=[0,0,1,1,0,0,1,1]>()  p = Pad(signed, pads)  y = DQ(p, s, sz))");
  CHECK(!run.Unchanged());
  CHECK(Inexact(run) == "");
}

TEST_CASE("sign: a chip with floats takes symmetric uint8 as int8, and no other") {
  const PassRun run =
      RunQuantized(kPass, "h = Constant<value=uint8 {128}>()  y = DQ(x, s, h)", "tensorrt");
  CHECK(run.model().graph().last()->input(0)->dtype() == DType::kInt8);
  CHECK(Inexact(run) == "");
  CHECK(RunQuantized(kPass, "y = DQ(x, s, z)", "tensorrt").Unchanged());
}

}  // namespace
}  // namespace tenon::testing
