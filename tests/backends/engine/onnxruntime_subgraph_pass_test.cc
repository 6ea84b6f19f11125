#include "formats/onnx/export.h"
#include "tests/harness/pass_run.h"

namespace tenon::testing {
namespace {

constexpr const char* kPass = "onnxruntime_subgraph_pass";

constexpr const char* kChain = R"(g (float[N,4] x, float[4,4] w) => (float[N,4] y, float[N,4] a) {
  a = MatMul(x, w)
  b = Erf(a)
  c = MatMul(b, w)
  y = Add(c, a)
})";

PassSetup Keeping(const char* name) {
  return {.options = {{"keep_ops", std::vector<std::string>{name}}}};
}

TEST_CASE("onnxruntime_subgraph_pass: a graph that the engine takes whole is one node") {
  const PassRun run = RunPass(kPass, kChain, {"w"});
  CHECK(run.GoldenDiff("whole") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("onnxruntime_subgraph_pass: a node that stays cuts it in two") {
  for (const char* name : {"Erf", "b"}) {
    const PassRun run = RunPass(kPass, kChain, {"w"}, Keeping(name));
    CHECK(run.GoldenDiff("cut") == "");
    CHECK(run.Mismatch() == "");
    CHECK(run.MissedAt("b") == "on_engine");
  }
}

TEST_CASE("onnxruntime_subgraph_pass: a file holds the parts' nodes as they were") {
  const PassRun run = RunPass(kPass, kChain, {"w"}, Keeping("Erf"));
  CHECK(ExportOnnxBytes(run.model()) == ExportOnnxBytes(run.original()));
}

TEST_CASE("onnxruntime_subgraph_pass: what a branch captures is an operand of the part") {
  const PassRun run = RunPass(kPass, R"(g (float[3] x, bool c) => (float[3] y, float[3] x2) {
    a = Abs(x)
    unread = Neg(a)
    y = If(c) <then_branch = t () => (float[3] p) { p = Add(a, x) },
               else_branch = e () => (float[3] q) { q = Sub(a, x) }>
    x2 = Identity(x)
  })");
  CHECK(run.GoldenDiff("branch") == "");
  CHECK(run.Mismatch() == "");
}

}  // namespace
}  // namespace tenon::testing
