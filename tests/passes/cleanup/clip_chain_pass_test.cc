#include "support/make_error.h"
#include "tests/harness/pass_run.h"

namespace tenon::testing {
namespace {

constexpr const char* kPass = "clip_chain_pass";

PassRun Merge(const std::string& body) {
  return RunPass(kPass, Format(R"(
    g (float[32] x, float z) => (float[32] y)
        <float a = {{-0.75}}, float b = {{-0.25}}, float c = {{0.25}}, float d = {{0.75}}> {{ {} }})",
                               body));
}

TEST_CASE("a run of bounds becomes one Clip") {
  const PassRun run = Merge("p = Relu(x) q = Min(d, p) y = Max(q, c)");
  CHECK(run.GoldenDiff("three") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("any two bounds merge, be they disjoint or inverted") {
  const std::vector<std::string> steps = {"Relu(@)",       "Clip(@, a, b)", "Clip(@, c, d)",
                                          "Clip(@, d, a)", "Clip(@, b)",    "Clip(@, \"\", b)",
                                          "Max(@, b)",     "Min(c, @)"};
  const auto on = [](std::string step, const char* operand) {
    return step.replace(step.find('@'), 1, operand);
  };
  for (const std::string& first : steps) {
    for (const std::string& second : steps) {
      const std::string body = Format("p = {} y = {}", on(first, "x"), on(second, "p"));
      CAPTURE(body);
      const PassRun run = Merge(body);
      CHECK(run.model().graph().node_count() == 1);
      CHECK(run.Mismatch() == "");
    }
  }
}

TEST_CASE("bounds are not merged if they vary, or if the inner value is read") {
  CHECK(Merge("p = Relu(x) y = Min(p, z)").MissedAt("y") == "constant_bounds");
  CHECK(Merge("p = Relu(x) q = Min(p, d) y = Add(p, q)").MissedAt("q") == "no_outside_use");
  CHECK(RunPass(kPass, R"(
    g (float[2] x) => (float[1,2] y) <float[1,1] six = {6}> { p = Relu(x) y = Min(p, six) })")
            .MissedAt("y") == "constant_bounds");
}

TEST_CASE("integer bounds stay apart where the opset has no Clip for them") {
  const PassRun run = RunPass(kPass, R"(
    g (int32[2] x) => (int32[2] y) <int32 a = {1}, int32 b = {5}> { p = Max(x, a) y = Min(p, b) })",
                              {}, {.opset = 11});
  CHECK(run.MissedAt("y") == "target_has_operator");
}

TEST_CASE("float64 bounds become a Clip only where onnxruntime has a kernel for it") {
  constexpr const char* kGraph = R"(
    g (double[2] x) => (double[2] y) <double a = {1}, double b = {5}> {
      p = Max(x, a)
      y = Min(p, b)
    })";
  CHECK(RunPass(kPass, kGraph, {}, {.opset = 11}).MissedAt("y") == "target_has_operator");
  CHECK(RunPass(kPass, kGraph, {}, {.opset = 12}).model().graph().node_count() == 1);
}

}  // namespace
}  // namespace tenon::testing
