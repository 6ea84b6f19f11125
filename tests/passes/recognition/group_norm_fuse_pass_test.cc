#include "tests/passes/recognition/spellings.h"

namespace tenon::testing {
namespace {

constexpr const char* kPass = "group_norm_fuse_pass";
const std::string kInputs = "float[N,6,H,6] x, float[2] s, float[2] t";

std::string Grouped(const char* result, const char* into = "0, 2, -1",
                    const std::string& back = "back = Shape(x) ") {
  return List("into", into) + back +
         Format(
             "r = Reshape(x, into) i = InstanceNormalization<epsilon = 0.001>(r, s, t) "
             "{} = Reshape(i, back) ",
             result);
}

PassRun RunAffine(const char* shape) {
  return RunPass(
      kPass,
      Spelt("s = Constant<value = float[2] {1, 1}>() t = Constant<value = float[2] {0, 0}>() " +
                Grouped("n") + "k = Mul(n, g) y = Add(k, b)",
            Format("float[N,6,H,6] x, float{0} g, float{0} b", shape)),
      {"g", "b"}, {.target = "cpu"});
}

TEST_CASE("group normalisation is found with its scale and bias") {
  const PassRun run = RunAffine("[6,1,1]");
  CHECK(run.GoldenDiff("torch") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("parameters by group become parameters by channel") {
  const PassRun run = RunPass(kPass, Spelt(Grouped("y"), kInputs), {"s", "t"}, {.target = "cpu"});
  CHECK(run.Operators() == "GroupNormalization");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("what only looks like group normalisation stays") {
  const auto run = [](const std::string& body, const char* outputs = "y", int64_t opset = 21,
                      const char* target = "onnx") {
    return RunPass(kPass, Spelt(body, kInputs, outputs), {"s", "t"},
                   {.opset = opset, .target = target});
  };
  CHECK(RunAffine("[6]").MissedAt("k") == "parameter_shape");
  CHECK(RunPass(kPass, Spelt(Grouped("y"), kInputs)).MissedAt("y") == "constant_parameters");
  CHECK(run(Grouped("y", "1, 2, -1")).MissedAt("y") == "whole_groups");
  CHECK(run(Grouped("y", "0, 2, -1", List("back", "0, 6, -1"))).MissedAt("y") == "shape_restored");
  CHECK(run(Grouped("y"), "y, i", 21, "cpu").MissedAt("y") == "no_outside_use");
  CHECK(run(Grouped("y"), "y", 18).MissedAt("y") == "target_has_operator");
  CHECK(run(Grouped("y")).MissedAt("y") == "stable_on_target");
}

}  // namespace
}  // namespace tenon::testing
