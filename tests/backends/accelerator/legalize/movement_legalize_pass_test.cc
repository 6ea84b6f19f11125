#include "tests/backends/accelerator/legalize/lowering.h"

namespace tenon::testing {
namespace {

const char* const kPass = "movement_legalize_pass";

std::string Triangle(const char* x) {
  return Format("g ({} x) => (y) <int64 k = {{1}}> {{ y = Trilu<upper=0>(x, k) }}", x);
}

std::string Strided(int start, int end, int step) {
  return Format(
      R"(g (float[2,30] x) => (y) <int64[1] s = {{{}}}, int64[1] e = {{{}}}, int64[1] a = {{1}}, int64[1] k = {{{}}}> {{
    y = Slice(x, s, e, a, k) }})",
      start, end, step);
}

TEST_CASE("Trilu selects by a constant triangle") {
  const PassRun run = Legalize(kPass, Triangle("float[N,2,4]"));
  CHECK(run.GoldenDiff("trilu") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("each move comes to fit") {
  CHECK(LoweringFault(Triangle("bool[3,4]")) == "");
  CHECK(LoweringFault(Strided(1, 99, 2), {.target = AtOpset9()}) == "");
  CHECK(LoweringFault(Strided(20, 3, -7), {.target = AtOpset9()}) == "");
  const std::string chip = ChipWithout({"DepthToSpace", "Flatten", "SpaceToDepth", "Split"});
  for (const char* op : {"DepthToSpace<blocksize=2>", R"(DepthToSpace<blocksize=2, mode="CRD">)",
                         "SpaceToDepth<blocksize=2>", "Flatten<axis=2>"})
    CHECK(LoweringFault(Format("g (float[2,8,4,6] x) => (y) {{ y = {}(x) }}", op),
                        {.target = chip}) == "");
  CHECK(LoweringFault("g (float[2,7] x) => (a, b) { a, b = Split<axis=1, num_outputs=2>(x) }",
                      {.target = chip}) == "");
}

TEST_CASE("a Slice of the first axes comes to list them") {
  const char* const text = R"(g (float[9,N,3] x) => (y)
    <int64[2] s = {1, 0}, int64[2] e = {8, -1}, int64[2] k = {3, 1}> { y = Slice(x, s, e, , k) })";
  CHECK(Legalize(kPass, text, {.target = "tensorrt"}).GoldenDiff("axes") == "");
  CHECK(LoweringFault(text, {.target = "tensorrt"}) == "");
}

TEST_CASE("a Range of known length is a constant plus its start") {
  const PassRun run = Legalize(kPass, R"(g (float[N] x) => (y) <int64 four = {4}, int64 two = {2}> {
    start = Size(x)
    end = Add(start, four)
    y = Range(start, end, two) })");
  CHECK(run.Operators() == "Size Add");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("a move that is not known ahead is kept") {
  CHECK(Legalize(kPass, "g (float[3,3] x, int64 k) => (y) { y = Trilu(x, k) }").MissedAt("y") ==
        "constant_operands");
  CHECK(Legalize(kPass, Triangle("float[L,L]")).MissedAt("y") == "fixed_sizes");
  CHECK(Legalize(kPass, Triangle("float[9000,9000]")).MissedAt("y") == "small_matrix");
  CHECK(Legalize(kPass, Triangle("float[3,3]"), {.target = ChipWithout({"Where"})}).MissedAt("y") ==
        "pieces_fit");
}

}  // namespace
}  // namespace tenon::testing
