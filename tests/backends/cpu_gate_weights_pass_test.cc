#include "support/make_error.h"
#include "tests/backends/cpu_run.h"

namespace tenon::testing {
namespace {

constexpr const char* kPass = "cpu_gate_weights_pass";

std::string Gated(const char* image, const char* gate, const char* weights = "3,6,1,1") {
  return Format(R"(
    g (float[{}] x, float[{}] s, float[{}] w, float[3] b) => (y) {{ m = Mul(s, x)  y = Conv(m, w, b) }})",
                image, gate, weights);
}

PassRun Run(const std::string& text) { return RunPass(kPass, text, {"w", "b"}, {.target = "cpu"}); }

TEST_CASE("cpu_gate_weights_pass: the gate scales the weights") {
  const PassRun run = Run(Gated("1,6,9,9", "1,6,1,1"));
  CHECK(run.GoldenDiff("gated") == "");
  CHECK(run.Mismatch() == "");
  const std::vector<Datum> inputs = SeededInputs(run.original());
  Executor executor(CpuProgram(run.original().Clone(), {{kPass}, {"cpu_layout_pass"}}));
  CHECK(Mismatches(executor.Run(inputs), Reference()->Run(run.original().graph(), inputs)) == "");
}

TEST_CASE("cpu_gate_weights_pass: refusals") {
  CHECK(Run(Gated("1,6,3,3", "1,6,1,1")).MissedAt("y") == "few_weights");
  std::string shared = Gated("1,6,9,9", "1,6,1,1");
  CHECK(Run(shared.replace(shared.find("(y)"), 3, "(y, m)")).MissedAt("y") == "no_outside_use");
  CHECK(Run(Gated("2,6,9,9", "2,6,1,1")).Unchanged());
  CHECK(Run(Gated("1,6,9,9", "1,1,9,9")).Unchanged());
  CHECK(Run(Gated("1,1,9,9", "1,6,1,1")).Unchanged());
  CHECK(Run(Gated("1,6,30,30", "1,6,1,1", "3,6,3,3")).Unchanged());
}

}  // namespace
}  // namespace tenon::testing
