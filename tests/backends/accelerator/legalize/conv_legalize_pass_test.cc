#include "tests/backends/accelerator/legalize/lowering.h"

namespace tenon::testing {
namespace {

const char* const kPass = "conv_legalize_pass";

std::string Conv(const char* x, const char* w, const char* attributes) {
  return Format("g (float[{}] x, float[{}] w, float[4] b) => (y) {{ y = Conv<{}>(x, w, b) }}", x, w,
                attributes);
}

const Lowering kWeights = {{"w", "b"}};

TEST_CASE("a large kernel becomes a sum of small ones") {
  const PassRun run = Legalize(kPass, Conv("N,2,5,20", "4,2,3,11", "pads=[1,5,1,5]"), kWeights);
  CHECK(run.GoldenDiff("large") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("a patch embedding becomes a matrix product") {
  const PassRun run = Legalize(kPass, Conv("N,3,32,50", "4,3,16,16", "strides=[16,16]"), kWeights);
  CHECK(run.GoldenDiff("patches") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("convolutions of every geometry come to fit") {
  CHECK(LoweringFault(Conv("1,3,35,31", "4,3,11,11", "strides=[4,4], pads=[2,2,2,2]"), kWeights) ==
        "");
  CHECK(LoweringFault(Conv("1,4,7,7", "4,1,21,21", "group=4, pads=[10,10,10,10]"), kWeights) == "");
  CHECK(LoweringFault(Conv("2,4,30,30", "4,2,10,3", "group=2, strides=[3,2], dilations=[1,2]"),
                      kWeights) == "");
  CHECK(
      LoweringFault(Conv("1,2,12,20", "4,2,3,3", "dilations=[2,5], strides=[2,1], pads=[2,5,0,1]"),
                    kWeights) == "");
  CHECK(LoweringFault(Conv("1,2,12,20", "4,2,1,3", "dilations=[1,4]"), kWeights) == "");
  CHECK(LoweringFault(Conv("1,1,300", "4,1,64", "strides=[2], pads=[7,0]"), kWeights) == "");
  CHECK(LoweringFault(Conv("1,2,100", "4,2,10", "strides=[16]"), kWeights) == "");
  CHECK(LoweringFault(Conv("1,2,25,25", "4,2,12,12", R"(auto_pad="SAME_LOWER", strides=[2,2])"),
                      kWeights) == "");
  CHECK(LoweringFault(Conv("1,1,4,20,20", "4,1,2,10,10", "strides=[2,10,10]"), kWeights) == "");
  CHECK(LoweringFault(Conv("1,2,30,30", "4,2,11,11", "strides=[3,3]")) == "");  // Computed weights.
}

TEST_CASE("a convolution that fits, or cannot be split, is kept") {
  CHECK(Legalize(kPass, Conv("1,2,20,20", "4,2,9,9", "dilations=[2,2]"), kWeights).Unchanged());
  CHECK(Legalize(kPass, Conv("1,2,L", "4,2,11", R"(auto_pad="SAME_UPPER", strides=[2])"), kWeights)
            .MissedAt("y") == "fixed_sizes");
  const std::string chip = ProfileFile(
      R"({"operators": [{"names": ["Conv"], "limits": [{"limit": "kernel", "max": 3}]}]})");
  CHECK(Legalize(kPass, Conv("1,2,8", "4,2,5", "group=1"), {{"w"}, chip}).MissedAt("y") ==
        "pieces_fit");
}

TEST_CASE("without a profile the pass changes nothing") {
  CHECK(RunPass(kPass, Conv("1,2,20", "4,2,11", "group=1")).Unchanged());
}

}  // namespace
}  // namespace tenon::testing
