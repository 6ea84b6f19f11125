#include "tests/backends/accelerator/legalize/lowering.h"

namespace tenon::testing {
namespace {

const char* const kPass = "variadic_legalize_pass";

std::string Three(const char* type, const char* op) {
  return Format("g ({0}[2,3] a, {0}[3] b, {0}[2,1] c) => (y) {{ y = {1}(a, b, c) }}", type, op);
}

TEST_CASE("a mean scales its terms and adds them in a chain") {
  const PassRun run = Legalize(kPass, Three("float", "Mean"));
  CHECK(run.GoldenDiff("mean") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("operators of many operands come to fit") {
  for (const char* op : {"Max", "Min", "Sum"}) CHECK(LoweringFault(Three("float", op)) == "");
  for (const char* op : {"Max", "Min"}) CHECK(LoweringFault(Three("int32", op)) == "");
  const NamedTensors large = {{"a", Spread({2, 3}, 5e4, 6e4)}, {"b", Spread({3}, 5e4, 6e4)}};
  CHECK(LoweringFault(Three("float", "Mean"), {.feeds = large}) == "");
}

TEST_CASE("a chain needs the operator of two") {
  CHECK(Legalize(kPass, Three("float", "Sum"), {.target = ChipWithout({"Sum", "Add"})})
            .MissedAt("y") == "pieces_fit");
}

}  // namespace
}  // namespace tenon::testing
