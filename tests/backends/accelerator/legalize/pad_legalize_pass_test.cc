#include "tests/backends/accelerator/legalize/lowering.h"

namespace tenon::testing {
namespace {

const char* const kPass = "pad_legalize_pass";

std::string Pad(const char* x, const char* mode, const char* pads) {
  return Format(R"(g (float[{}] x) => (y) {{
    pads = Constant<value_ints=[{}]>()
    fill = Constant<value_float=1.5>()
    y = Pad<mode="{}">(x, pads, fill) }})",
                x, pads, mode);
}

TEST_CASE("reflection is a Concat of slices") {
  const PassRun run = Legalize(kPass, Pad("N,6", "reflect", "0,2,0,1"));
  CHECK(run.GoldenDiff("reflect") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("padding of every mode and axis comes to fit") {
  for (const char* mode : {"constant", "edge", "reflect", "wrap"}) {
    CHECK(LoweringFault(Pad("2,3,30", mode, "0,0,20,0,0,25")) == "");
    CHECK(LoweringFault(Pad("1,4,3,5", mode, "0,2,0,-1,0,1,2,3")) == "");
  }
}

TEST_CASE("padding that fits, or is not known ahead, is kept") {
  CHECK(Legalize(kPass, Pad("1,2,3,3", "edge", "0,0,1,1,0,0,1,1")).Unchanged());
  CHECK(Legalize(kPass, R"(g (float[5] x, int64[2] p) => (y) { y = Pad<mode="reflect">(x, p) })")
            .MissedAt("y") == "constant_pads");
  CHECK(Legalize(kPass, Pad("L", "reflect", "1,1")).MissedAt("y") == "fixed_sizes");
  CHECK(Legalize(kPass, Pad("5", "reflect", "1,1"), {.target = ChipWithout({"Pad", "Concat"})})
            .MissedAt("y") == "pieces_fit");
}

}  // namespace
}  // namespace tenon::testing
