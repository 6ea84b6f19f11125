#include <algorithm>

#include "tests/backends/cpu_run.h"

namespace tenon::testing {
namespace {

// A pool, squeeze-and-excite and a Concat between convolutions.
constexpr std::string_view kNetwork = R"(
  g (float[N,8,6,6] x, float[8,8,3,3] w, float[8,8,1,1] e, float[8,16,1,1] last) => (y) {
    c = Conv<pads=[1,0,1,2]>(x, w)
    r = Relu(c)
    p = MaxPool<kernel_shape=[2,2]>(r)
    s = GlobalAveragePool(p)
    t = Conv(s, e)
    k = Sigmoid(t)
    m = Mul(p, k)
    j = Concat<axis=1>(m, p)
    y = Conv(j, last)
  })";
const Weights kWeights = {"w", "e", "last"};

PassRun RunLayout(std::string_view text, const Weights& weights) {
  return RunPass("cpu_layout_pass", text, weights, {.target = "cpu"});
}

TEST_CASE("cpu_layout_pass: reorders stand only at the two ends") {
  const PassRun run = RunLayout(kNetwork, kWeights);
  CHECK(run.GoldenDiff("channels_last") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("cpu_layout_pass: the runtime adds no reorder to the pass's, and many without it") {
  const auto model = ParseWithWeights(kNetwork, kWeights);
  Executor with(CpuProgram(model->Clone(), {{"cpu_layout_pass"}}));
  CHECK(Launches(with, SeededInputs(*model)) ==
        "tenon.Reorder Conv Relu MaxPool GlobalAveragePool Conv Sigmoid Mul Concat Conv "
        "tenon.Reorder");
  Executor without(CpuProgram(model->Clone()));
  CHECK(Launches(without, SeededInputs(*model))
            .starts_with("tenon.Reorder Conv tenon.Reorder Relu tenon.Reorder MaxPool"));
}

TEST_CASE("cpu_layout_pass: an image that comes and goes with its channels last is never moved") {
  constexpr std::string_view kText = R"(g (float[N,6,7,8] x, float[8,8,3,3] w) => (y) {
    t = Transpose<perm=[0,3,1,2]>(x)  c = Conv(t, w)  y = Transpose<perm=[0,2,3,1]>(c) })";
  const auto model = ParseWithWeights(kText, {"w"});
  Executor executor(CpuProgram(model->Clone(), {{"cpu_layout_pass"}}));
  CHECK(Launches(executor, SeededInputs(*model)) == "Conv");
  CHECK(CpuMismatch(kText) == "");
}

TEST_CASE("cpu_layout_pass: a node that needs plain operands is remarked on") {
  const PassRun run = RunLayout(R"(g (float[1,8,4,4] x, float[8,8,1,1] w) => (y, c) {
    c = Conv(x, w)  y = Softmax(c) })",
                                {"w"});
  CHECK(run.MissedAt("y") == "kernel_takes_layout");
  CHECK(run.Operators() == "tenon.Reorder Conv tenon.Reorder Softmax");
}

TEST_CASE("cpu_layout_pass: nothing changes for a target that tenon does not run") {
  CHECK(RunPass("cpu_layout_pass", kNetwork, kWeights).Unchanged());
}

TEST_CASE("cpu_layout_pass: any order of passes gives the same results") {
  const auto model = ParseWithWeights(kNetwork, kWeights);
  const std::vector<Datum> inputs = SeededInputs(*model);
  const std::vector<Datum> expected = Reference()->Run(model->graph(), inputs);
  const std::vector<PassEntry> passes = {{"conv_elementwise_add_act_fuse_pass"},
                                         {"cpu_layout_pass"},
                                         {"cpu_layout_pass"},
                                         {"runtime_context_cache_pass"}};
  std::vector<size_t> order = {0, 1, 2, 3};
  do {
    std::vector<PassEntry> list;
    for (const size_t index : order) list.push_back(passes[index]);
    CHECK(Mismatches(Executor(CpuProgram(model->Clone(), list)).Run(inputs), expected) == "");
  } while (std::next_permutation(order.begin(), order.end()));
}

TEST_CASE("cpu_layout_pass: values whose rank is known only at run time") {
  CHECK(CpuMismatch(
            R"(
    g (float[20] x, float[4,4,2] w, int64[K] shape, int64[L] deeper, float[8] more) => (y, z) {
      v = Reshape(x, shape)  c = Conv(v, w)  y = Relu(c)
      d = Reshape(more, deeper)  z = Add(c, d) })",
            {.weights = {"w"},
             .feeds = {{"shape", I64({3}, {1, 4, 5})}, {"deeper", I64({4}, {2, 1, 1, 4})}}}) == "");
}

TEST_CASE("cpu_layout_pass: a branch may capture an image in any layout") {
  CHECK(CpuMismatch(R"(
    g (float[1,8,4,4] x, float[8,8,1,1] w) => (y, z) {
      c = Conv(x, w)
      yes = Constant<value = bool {1}>()  no = Not(yes)
      y = If<then_branch = a () => (t) { t = Conv(c, w) }, else_branch = b () => (e) { e = Neg(x) }>(yes)
      z = If<then_branch = p () => (u) { u = Neg(x) }, else_branch = q () => (v) { v = Identity(c) }>(no)
    })",
                    {.weights = {"w"}}) == "");
}

}  // namespace
}  // namespace tenon::testing
