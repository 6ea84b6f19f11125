#include "tests/backends/accelerator/legalize/lowering.h"

namespace tenon::testing {
namespace {

const char* const kPass = "window_legalize_pass";

std::string Pool(const char* x, const char* op) {
  return Format("g (float[{}] x) => (y) {{ y = {}(x) }}", x, op);
}

std::string Transposed(const char* attributes) {
  return Format("g (float[1,2,4,4] x, float[2,3,3,3] w) => (y) {{ y = ConvTranspose<{}>(x, w) }}",
                attributes);
}

TEST_CASE("an average that leaves out its padding gets a correction") {
  const PassRun run = Legalize(kPass, Pool("N,2,3", "AveragePool<kernel_shape=[3], pads=[1,1]>"));
  CHECK(run.GoldenDiff("uncounted_padding") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("windows of every form come to fit") {
  for (const char* op : {
           "AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>",
           "AveragePool<kernel_shape=[3,2], strides=[2,2], ceil_mode=1>",
           ("AveragePool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1], ceil_mode=1, "
            "count_include_pad=1>"),
           R"(AveragePool<kernel_shape=[4,4], strides=[2,3], auto_pad="SAME_LOWER">)",
           "MaxPool<kernel_shape=[3,3], strides=[2,2], ceil_mode=1>",
       }) {
    CHECK(LoweringFault(Pool("1,2,8,7", op), {.target = AtOpset9()}) == "");
  }
  CHECK(LoweringFault(Pool("1,2,4,4", "MaxPool<kernel_shape=[1,1], strides=[2,2], ceil_mode=1>"),
                      {.target = "tensorrt", .opset = 22}) == "");
  CHECK(LoweringFault(Pool("1,2,9", "MaxPool<kernel_shape=[3], strides=[2], pads=[1,0]>")) == "");
  CHECK(LoweringFault(Pool("1,2,9", "LpPool<kernel_shape=[3]>")) == "");
  CHECK(LoweringFault(Transposed(R"(auto_pad="SAME_UPPER", strides=[2,4])"), {{"w"}}) == "");
  CHECK(LoweringFault("g (float[1,2,9] x, float[3,2,3] w) => (y) { y = Conv<dilations=[2]>(x, w) }",
                      {{"w"}, ProfileFile(R"({"operators": ["Reshape", "Squeeze", "Unsqueeze",
                          {"names": ["Conv"], "limits": [{"limit": "rank", "among": [4]}]}]})")}) ==
        "");
}

TEST_CASE("a window that has no plainer form is kept") {
  CHECK(Legalize(kPass, "g (float[1,2,9] x) => (y, i) { y, i = MaxPool<kernel_shape=[3]>(x) }")
            .MissedAt("y") == "indices_unused");
  CHECK(Legalize(kPass, Pool("1,2,H,W", "AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>"))
            .MissedAt("y") == "fixed_sizes");
  CHECK(Legalize(kPass, Transposed(R"(auto_pad="SAME_UPPER", strides=[2,2], output_shape=[14,14])"))
            .MissedAt("y") == "plain_padding");
  CHECK(Legalize(kPass, Pool("1,2,4,4", "LpPool<kernel_shape=[2,2], p=3>")).MissedAt("y") ==
        "pieces_fit");
}

}  // namespace
}  // namespace tenon::testing
