#include "tests/backends/accelerator/legalize/lowering.h"

namespace tenon::testing {
namespace {

const char* const kPass = "conv_transpose_legalize_pass";

std::string Transposed(const char* x, const char* w, const char* attributes) {
  return Format(
      "g (float[{}] x, float[{}] w, float[4] b) => (y) {{ y = ConvTranspose<{}>(x, w, b) }}", x, w,
      attributes);
}

const Lowering kWeights = {{"w", "b"}};

TEST_CASE("a dilated transposed convolution becomes a sum of shifted ones") {
  const PassRun run = Legalize(
      kPass, Transposed("N,2,5,6", "2,4,2,3", "dilations=[3,1], pads=[1,1,0,1]"), kWeights);
  CHECK(run.GoldenDiff("dilated") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("transposed convolutions of every geometry come to fit") {
  CHECK(LoweringFault(Transposed("1,2,6", "2,4,16", "strides=[8], pads=[4,4]"), kWeights) == "");
  CHECK(LoweringFault(
            Transposed("1,4,3,3", "4,2,12,10", "group=2, strides=[3,2], output_padding=[2,1]"),
            kWeights) == "");
  CHECK(LoweringFault(Transposed("1,2,11,4", "2,4,3,3", "dilations=[5,2], pads=[10,1,10,1]"),
                      kWeights) == "");
  CHECK(LoweringFault(Transposed("1,2,4,4", "2,4,11,11", R"(auto_pad="SAME_UPPER", strides=[2,2])"),
                      kWeights) == "");
}

TEST_CASE("a transposed convolution that cannot be split is kept") {
  CHECK(
      Legalize(kPass, Transposed("1,2,L", "2,4,11", "output_shape=[20]"), kWeights).MissedAt("y") ==
      "fixed_sizes");
  const std::string chip = ProfileFile(
      R"({"operators": [{"names": ["ConvTranspose"], "limits": [{"limit": "kernel", "max": 3}]}]})");
  CHECK(Legalize(kPass, Transposed("1,2,8", "2,4,5", "group=1"), {{"w"}, chip}).MissedAt("y") ==
        "pieces_fit");
}

}  // namespace
}  // namespace tenon::testing
