#include "support/make_error.h"
#include "tests/backends/cpu_run.h"

namespace tenon::testing {
namespace {

constexpr const char *kEpilogues = "conv_elementwise_add_act_fuse_pass",
                     *kPass = "cpu_expand_depthwise_fuse_pass";

PassRun Fuse(std::string_view nodes, std::string_view outputs = "y") {
  const std::string text = Format(R"(
    g (float[N,4,6,6] x, float[12,4,1,1] w, float[12] b, float[12,1,3,3] d, float[12,4,1,1] fed,
       float[12,4,3,3] full, float[4,12,1,1] p, float[4,12,1,1] fed_p) => ({}) {{ {} }})",
                                  outputs, nodes);
  return RunPass(kPass, text, {"w", "b", "d", "full", "p"},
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

TEST_CASE("cpu_expand_depthwise_fuse_pass: joins the projection and its residual") {
  const PassRun run = Fuse(Block("x, w, b") + " q = Conv(y, p)  z = Add(q, x)", "z");
  CHECK(run.GoldenDiff("projected") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("cpu_expand_depthwise_fuse_pass: refusals") {
  CHECK(Fuse(Block("x, fed")).MissedAt("y") == "constant_weights");
  CHECK(Fuse(Block("x, w", "Tanh")).MissedAt("y") == "same_activation");
  CHECK(Fuse(Block("x, w") + " z = Conv(y, fed_p)", "z").MissedAt("z") == "constant_weights");
  CHECK(Fuse(Block("x, w") + " q = Conv(y, p)  z = Tanh(q)", "z").MissedAt("z") ==
        "same_activation");
  CHECK(Fuse(Block("x, w") + " z = Conv(y, p)", "y, z").MissedAt("z") == "no_outside_use");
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

TEST_CASE("cpu_expand_depthwise_fuse_pass: by rows and by strips, with each of the layers") {
  const char* expansions[] = {"e = Conv(x, w, b)  r = Relu(e)", "r = Neg(wide)"};
  const char* projections[] = {"y = Neg(f)", "y = Conv(f, p)",
                               "q = Conv(f, p, pb)  s = Add(q, x)  y = Relu(s)"};
  for (const auto& [batch, channels, height, width] :
       {std::tuple(1, 20, 35, 31), {3, 67, 5, 9}, {2, 150, 3, 3}}) {
    for (const char* expansion : expansions) {
      for (const char* projection : projections) {
        const bool is_alone = expansion == expansions[1] && projection == projections[0];
        const auto model =
            ParseWithWeights(Format(R"(
          g (float[{0},3,{2},{3}] x, float[{0},{1},{2},{3}] wide, float[{1},3,1,1] w, float[{1}] b,
             float[{1},1,3,3] d, float[3,{1},1,1] p, float[3] pb) => (y) {{
            {4}  c = Conv<group={1}, pads=[1,1,1,1]>(r, d, b)  f = Relu(c)  {5} }})",
                                    batch, channels, height, width, expansion, projection),
                             {"w", "b", "d", "p", "pb"});
        const std::vector<Datum> inputs = SeededInputs(*model);
        Executor executor(CpuProgram(model->Clone(), {{kEpilogues}, {kPass}}, {.threads = 3}));
        CHECK((Launches(executor, inputs).find("Conv") != std::string::npos) == is_alone);
        CHECK(Mismatches(executor.Run(inputs), Reference()->Run(model->graph(), inputs)) == "");
      }
    }
  }
}

}  // namespace
}  // namespace tenon::testing
