#include "tests/backends/gpu/fusion/fusing.h"

namespace tenon::testing {
namespace {

std::string RegionOf(const std::string& steps, const std::string& result = "t0") {
  return Format(
      R"(g (float[4,4] x) => (y) {{ y = tenon.Region<steps = [{}], results = ["{}"]>(x) }})", steps,
      result);
}

TEST_CASE("a malformed region is refused with its fault") {
  CHECK_ERROR(Parse(RegionOf(R"x("t0 = Neg(in1)")x")), "'in1' is no value of the region");
  CHECK_ERROR(Parse(RegionOf(R"x("t0 = Neg(in0)")x", "t1")), "'t1' is no value of the region");
  CHECK_ERROR(Parse(RegionOf(R"x("t0 = Neg")x")), "cannot be a step");
  CHECK_ERROR(Parse(RegionOf(R"x("t0 = tenon.Region(in0)")x")), "cannot be a step");
  CHECK_ERROR(Parse(RegionOf(R"x("t0 = Elu<alpha=much>(in0)")x")), "'much' is no number");
  CHECK_ERROR(Parse(RegionOf(R"x("t0 = Elu<beta=1>(in0)")x")), "no attribute 'beta'");
}

TEST_CASE("a region that no one kernel can run is still right") {
  const GpuRun two_cores =
      RunOnGpu(RegionOf(R"x("t0 = Softmax(in0)", "t1 = Softmax<axis=0>(t0)")x", "t1"));
  CHECK(two_cores.mismatch == "");
  CHECK(two_cores.launches == "Softmax Softmax");
  CHECK(GpuMismatch(
            RegionOf(R"x("t0 = Softmax(in0)", "t1 = Transpose(t0)", "t2 = Add(t0, t1)")x", "t2"),
            {.may_fall_back = true}) == "");
}

}  // namespace
}  // namespace tenon::testing
