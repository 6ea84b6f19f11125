#include "support/make_error.h"
#include "tests/backends/cpu_run.h"

namespace tenon::testing {
namespace {

constexpr const char *kEpilogues = "conv_elementwise_add_act_fuse_pass",
                     *kPass = "cpu_expand_depthwise_fuse_pass";

PassRun Fuse(std::string_view nodes, std::string_view outputs = "y") {
  const std::string text = Format(R"(
    g (float[N,4,6,6] x, float[12,4,1,1] w, float[12] b, float[12,1,3,3] d, float[12,4,1,1] fed,
       float[12,4,3,3] full, float[1,700,3,3] deep, float[12,700,1,1] many) => ({}) {{ {} }})",
                                  outputs, nodes);
  return RunPass(kPass, text, {"w", "b", "d", "full", "many"},
                 {.target = "cpu", .first = {kEpilogues}});
}

std::string Block(std::string_view expand, std::string_view last = "Relu") {
  return Format("e = Conv({})  r = Relu(e)  c = Conv<group=12, pads=[1,1,1,1]>(r, d)  y = {}(c)",
                expand, last);
}

TEST_CASE("cpu_expand_depthwise_fuse_pass: joins the two") {
  const PassRun run = Fuse(Block("x, w, b"));
  CHECK(run.GoldenDiff("joined") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("cpu_expand_depthwise_fuse_pass: refusals") {
  CHECK(Fuse(Block("x, fed")).MissedAt("y") == "constant_weights");
  CHECK(Fuse(Block("x, w", "Tanh")).MissedAt("y") == "same_activation");
  CHECK(Fuse(Block("deep, many")).MissedAt("y") == "few_weights");
  CHECK(Fuse(Block("x, w"), "y, r").MissedAt("y") == "no_outside_use");
  CHECK(Fuse(Block("x, full")).Unchanged());
}

TEST_CASE("cpu_expand_depthwise_fuse_pass: the ring of rows, across images and threads") {
  for (const char* window :
       {"kernel_shape=[3,3], pads=[1,1,1,1]", "kernel_shape=[5,5], pads=[1,2,2,0], strides=[2,2]",
        "kernel_shape=[2,4], pads=[3,0,3,1], strides=[3,1]"}) {
    const auto model = ParseWithWeights(Format(R"(
      g (float[3,8,37,17] x, float[44,8,1,1] w, float[44] b, float[44,1,{}] d, float[44] db) => (y) {{
        e = Conv(x, w, b)  r = Tanh(e)  c = Conv<group=44, {}>(r, d, db)  y = Tanh(c) }})",
                                               std::string_view(window).substr(14, 3), window),
                                        {"w", "b", "d", "db"});
    const std::vector<Datum> inputs = SeededInputs(*model);
    Executor executor(CpuProgram(model->Clone(), {{kEpilogues}, {kPass}}, {.threads = 2}));
    CHECK(Launches(executor, inputs) == "tenon.Reorder tenon.ExpandedDepthwise tenon.Reorder");
    CHECK(Mismatches(executor.Run(inputs), Reference()->Run(model->graph(), inputs)) == "");
  }
}

}  // namespace
}  // namespace tenon::testing
