#include "tests/backends/accelerator/legalize/quantized.h"

namespace tenon::testing {
namespace {

const char* const kPass = "group_legalize_pass";

PassRun AfterConv(std::string_view nodes, const std::string& target = Npu()) {
  return RunQuantized(kPass, Format("a = DQ(x, s, z)  f = DQ(w, s)  c = Conv(a, f)  {}", nodes),
                      target);
}

TEST_CASE("group: a clamp is dropped, fused, or a group of its own") {
  CHECK(Faults(AfterConv("r = Relu(c)  y = Q(r, s, zero)"), "saturated") == "");
  const char* const relu = "r = Relu(c)  y = Q(r, s, z)";
  CHECK(AfterConv(relu, Npu(R"("Relu",)")).MissedAt("y") == "saturates");
  CHECK(AfterConv(relu, Npu("", R"("fused": [["Conv", "Relu"]],)")).Unchanged());
  CHECK(Faults(AfterConv(relu, Npu(R"("Relu",)", R"("fused": [],)")), "own_group") == "");
  CHECK(AfterConv("r = Relu(c)  q = Q(r, s, zero)  y = Neg(r)").MissedAt("q") == "no_outside_use");
  const PassRun clip = AfterConv("r = Clip(c, s, t)  y = Q(r, s, zero)");
  CHECK(clip.Operators().find("DequantizeLinear Clip") != std::string::npos);
  CHECK(Inexact(clip) == "");
}

TEST_CASE("group: scales reach across data movement") {
  CHECK(
      Faults(AfterConv("p = MaxPool<kernel_shape=[2,2]>(c)  r = Reshape(p, flat)  y = Q(r, t, z)"),
             "before") == "");
  CHECK(Faults(RunQuantized(kPass, "a = DQ(x, s, z)  p = Transpose(a)  y = Reshape(p, flat)"),
               "after") == "");
  const char* const both = "a = DQ(x, s, z)  d = DQ(x, t, z)  k = Concat<axis=1>(a, d)";
  CHECK(RunQuantized(kPass, both, Npu(), "k").MissedAt("k") == "one_scale");
  CHECK(Faults(RunQuantized(kPass, Format("{}  y = Q(k, t, z)", both),
                            Npu(R"({"names": ["Concat"], "limits": [{"limit": "same_scale"}]},)")),
               "same_scale") == "");
}

TEST_CASE("group: padding with another number than 0 carries no scale") {
  CHECK(
      RunQuantized(
          kPass, "pads = Constant<value_ints=[0,1,0,1]>()  a = DQ(rows, t, z)  y = Pad(a, pads, s)")
          .Unchanged());
}

TEST_CASE("group: Qs that repeat one another go") {
  CHECK(Faults(AfterConv(R"(p = Q(c, t, z)  q = Q(c, t, z)  d = DQ(q, t, z)  r = Q(d, t, z)
                            k = Concat<axis=0>(p, r)  e = DQ(k, t, z)  y = Shape(e))"),
               "repeats") == "");
}

}  // namespace
}  // namespace tenon::testing
