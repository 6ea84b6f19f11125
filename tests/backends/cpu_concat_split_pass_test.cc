#include "support/make_error.h"
#include "tests/backends/cpu_run.h"

namespace tenon::testing {
namespace {

PassRun Split(std::string_view nodes, const char* target = "cpu") {
  const std::string text = Format(R"(
    g (float[N,16,6,6] a, float[N,20,6,6] b, float[5,36,1,1] w, float[5,36,1,1] fed, float[5] bias,
       float[19,36,1,1] many, float[5,52,1,1] w3, float[N,5,6,6] r) => (y) {{
      both = Concat<axis=1>(a, b)  {} }})",
                                  nodes);
  return RunPass("cpu_concat_split_pass", text, {"w", "bias", "many", "w3"},
                 {.target = target,
                  .first = {"dead_code_elimination_pass", "conv_elementwise_add_act_fuse_pass"}});
}

TEST_CASE("cpu_concat_split_pass: a convolution sums over the parts") {
  const PassRun run =
      Split("all = Concat<axis=-3>(a, b, a)  c = Conv(all, w3, bias)  s = Add(c, r)  y = Relu(s)");
  CHECK(run.GoldenDiff("residual") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("cpu_concat_split_pass: a strided pool goes before the Concat") {
  const PassRun run =
      Split("p = MaxPool<kernel_shape=[3,3], strides=[2,2]>(both)  y = Conv(p, w, bias)");
  CHECK(run.GoldenDiff("pool") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("cpu_concat_split_pass: refusals") {
  CHECK(Split("y = Conv(both, fed)").MissedAt("y") == "constant_weights");
  CHECK(Split("y = Conv(both, many)").MissedAt("y") == "few_outputs");
  CHECK(Split("c = Conv(both, w)  y = Cast<to=6>(c)").MissedAt("c") == "not_magnified");
  CHECK(Split("c = Conv(both, w)  y = Concat<axis=1>(c, both)").MissedAt("c") == "no_outside_use");
  CHECK(Split("y = Conv<strides=[2,2]>(both, w)").Unchanged());
  CHECK(Split("y = MaxPool<kernel_shape=[3,3]>(both)").Unchanged());
  CHECK(Split("t = Concat<axis=2>(a, a)  y = MaxPool<kernel_shape=[4,4], strides=[4,4]>(t)")
            .Unchanged());
  CHECK(Split("y = Conv(both, w)", "onnx").Unchanged());
}

}  // namespace
}  // namespace tenon::testing
