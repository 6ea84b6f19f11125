#include "tests/backends/accelerator/legalize/lowering.h"

namespace tenon::testing {
namespace {

const char* const kPass = "decompose_legalize_pass";

std::string Einsum(const char* equation) {
  return Format(
      R"(g (float[2,3,4] a, float[2,4,4] b) => (y) {{ y = Einsum<equation="{}">(a, b) }})",
      equation);
}

TEST_CASE("an Einsum that the chip lacks is a MatMul") {
  const PassRun run = Legalize(kPass, Einsum("bik,bjk->bij"));
  CHECK(run.GoldenDiff("einsum") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("the pieces of a decomposition are legalised in turn") {
  CHECK(LoweringFault(Einsum("bik,bjl->bj")) == "");
  for (const char* op : {"HardSwish", "Mish", "Swish"})
    CHECK(LoweringFault(Format("g (float[9] x) => (y) {{ y = {}(x) }}", op),
                        {.feeds = {{"x", Spread({9}, -5, 5)}}, .opset = 24}) == "");
  CHECK(LoweringFault("g (float[1,4,5,8] q, float[1,2,5,8] k, float[1,2,5,8] v) => (y) { y = "
                      "Attention<is_causal=1>(q, k, v) }",
                      {.opset = 23}) == "");
  CHECK(LoweringFault("g (float[1,2,3,4] x, float[1,3,2] c, float[1,3,2] s) => (y) { y = "
                      "RotaryEmbedding<interleaved=1>(x, c, s) }",
                      {.opset = 23}) == "");
}

TEST_CASE("an operator that fits, or whose pieces do not, is kept") {
  CHECK(
      Legalize(
          kPass,
          R"(g (float[2,3,4] a, float[4,2,5] b) => (y) { y = Einsum<equation="ibh,hnd->ibnd">(a, b) })")
          .Unchanged());
  CHECK(Legalize(kPass, Einsum("bik,bkk->bi")).MissedAt("y") == "decomposes");
  CHECK(Legalize(kPass, Einsum("bik,bjk->bij"), {.target = ChipWithout({"Einsum", "MatMul"})})
            .MissedAt("y") == "pieces_fit");
}

}  // namespace
}  // namespace tenon::testing
