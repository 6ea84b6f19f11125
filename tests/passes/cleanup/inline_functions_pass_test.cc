#include "support/make_error.h"
#include "tests/harness/pass_run.h"

namespace tenon::testing {
namespace {

constexpr const char* kPass = "inline_functions_pass";

constexpr const char* kNested = R"(
  <ir_version: 10, opset_import: ["": 21, "local": 1]>
  g (float[N] x) => (float[N] y) {
    a = local.Outer<slope = 0.25>(x)
    y = local.Outer<slope = 2.0>(a)
  }
  <domain: "local", opset_import: ["": 21, "local": 1]>
  Outer <slope> (v) => (w) { t = local.Inner<rate: float = @slope>(v) w = Neg(t) }
  <domain: "local", opset_import: ["": 21]>
  Inner <rate> (v) => (w) { w = LeakyRelu<alpha: float = @rate>(v) })";

TEST_CASE("nested calls are inlined, each with its own attributes") {
  const PassRun run = RunPass(kPass, kNested);
  CHECK(run.GoldenDiff("nested") == "");
  CHECK(run.Mismatch({{"N", 8}}) == "");
}

TEST_CASE("listed functions stay") {
  const auto keeping = [](const char* name) {
    return RunPass(kPass, kNested, {}, {.options = {{"keep", std::vector<std::string>{name}}}});
  };
  CHECK(keeping("local.Outer").MissedAt("y") == "not_kept");
  CHECK(keeping("Inner").Operators() == "local.Inner Neg local.Inner Neg");
}

TEST_CASE("a function that holds an unknown operator is inlined") {
  const PassRun run = RunPass(kPass, R"(
    <ir_version: 10, opset_import: ["": 21, "local": 1, "custom": 1]>
    g (float[2] x) => (float[2] y) { y = local.F(x) }
    <domain: "local", opset_import: ["": 21, "custom": 1]>
    F (v) => (w) { t = custom.Mystery(v) w = Relu(t) })");
  CHECK(run.Operators() == "custom.Mystery Relu");
}

TEST_CASE("a function that expands to millions of nodes stays a call") {
  std::string text = R"(
    <ir_version: 10, opset_import: ["": 21, "local": 1]>
    g (float[2] x) => (float[2] y) { y = local.F24(x) }
    <domain: "local", opset_import: ["": 21]> F0 (v) => (w) { w = Neg(v) })";
  for (int i = 1; i <= 24; ++i) {
    text += Format(R"(<domain: "local", opset_import: ["local": 1]>
                      F{0} (v) => (w) {{ t = local.F{1}(v) w = local.F{1}(t) }})",
                   i, i - 1);
  }
  CHECK(RunPass(kPass, text).MissedAt("y") == "expands");
}

}  // namespace
}  // namespace tenon::testing
