#include "tests/passes/recognition/spellings.h"

namespace tenon::testing {
namespace {

PassRun Run(const std::string& body, const std::string& tables, const char* target = "cpu",
            int64_t opset = 23, const char* outputs = "y") {
  const std::string lists = List("i0", "0") + List("i1", "1") + List("i2", "2") + List("i3", "3") +
                            List("end", "6") + List("flat", "0, 0, 0, 6");
  return RunPass("rotary_embedding_fuse_pass",
                 Spelt(lists + body, "float[N,2,S,6] x, " + tables, outputs), {},
                 {.opset = opset, .target = target});
}

const std::string kHalves = "a = Slice(x, i0, i3, last) b = Slice(x, i3, end, last) ";
const std::string kSplit = "a, b = Split<axis = 3, num_outputs = 2>(x) ";
const std::string kNeighbours = "a = Slice(x, i0, end, last, i2) b = Slice(x, i1, end, last, i2) ";
const std::string kMix = "p = Mul(x, c) q = Mul(turned, s) y = Add(p, q)";
const std::string kSwap = "n = Neg(b) turned = Concat<axis = -1>(n, a) " + kMix;
const std::string kTurnPairs = R"(ac = Mul(a, c) bs = Mul(b, s) re = Sub(ac, bs)
                                  as = Mul(a, s) bc = Mul(b, c) im = Add(as, bc) )";
const std::string kWide = "float[1,1,S,6] c, float[1,1,S,6] s";
const std::string kNarrow = "float[S,3] c, float[S,3] s";

std::string Stack(const char* first, const char* second, const char* result) {
  return Format(R"(u = Unsqueeze({}, last) v = Unsqueeze({}, last) w = Concat<axis = -1>(u, v)
                   {} = Reshape(w, flat) )",
                first, second, result);
}

const std::string kSwapNeighbours = kNeighbours + "n = Neg(b) " + Stack("n", "a", "turned") + kMix;
const std::string kPairsOfNeighbours = kNeighbours + kTurnPairs + Stack("re", "im", "y");

TEST_CASE("a target that runs takes the tables as they are") {
  CHECK(Run(kHalves + kSwap, kWide).GoldenDiff("halves") == "");
  CHECK(Run(kPairsOfNeighbours, kNarrow).GoldenDiff("interleaved_pairs") == "");
  for (const PassRun& run : {Run(kHalves + kSwap, kWide), Run(kSplit + kSwap, kWide),
                             Run(kSwapNeighbours, kWide), Run(kPairsOfNeighbours, kNarrow),
                             Run(kSplit + kTurnPairs + "y = Concat<axis = 3>(re, im)", kNarrow)}) {
    CHECK(run.Operators() == "tenon.Rotary");
    CHECK(run.Mismatch() == "");
  }
}

TEST_CASE("a part of each head is turned, though its halves are cut from the whole") {
  const std::string parts =
      List("i5", "5") + "a = Slice(x, i1, i3, last) b = Slice(x, i3, i5, last) ";
  const auto swap = [&](const char* bounds) {
    return Run(parts + Format("r = Slice(x, {}, last) n = Neg(b) t = Concat<axis = -1>(n, a) "
                              "p = Mul(r, c) q = Mul(t, s) y = Add(p, q)",
                              bounds),
               "float[S,4] c, float[S,4] s");
  };
  for (const PassRun& run :
       {swap("i1, i5"),
        Run(parts + kTurnPairs + "y = Concat<axis = 3>(re, im)", "float[S,2] c, float[S,2] s")}) {
    CHECK(run.Operators() == "Slice tenon.Rotary");
    CHECK(run.Mismatch() == "");
  }
  CHECK(swap("i2, end").MissedAt("y") == "whole_pairs");
}

TEST_CASE("a target that runs gets tenon's operator for the standard's") {
  const PassRun run =
      Run("y = RotaryEmbedding<interleaved = 1>(x, c, s)", "float[N,S,3] c, float[N,S,3] s");
  CHECK(run.GoldenDiff("from_standard") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("the standard operator gets one angle per pair") {
  const std::string tables = "c = Cos(both) s = Sin(both) ";
  const PassRun halves =
      Run("both = Concat<axis = -1>(f, f) " + tables + kHalves + kSwap, "float[1,1,S,3] f", "onnx");
  CHECK(halves.GoldenDiff("standard") == "");
  const std::string repeat =
      List("rows", "0, 6") +
      "k = Unsqueeze(f, last) kk = Concat<axis = 2>(k, k) both = Reshape(kk, rows) ";
  for (const PassRun& run : {halves, Run(repeat + tables + kSwapNeighbours, "float[S,3] f", "onnx"),
                             Run(kPairsOfNeighbours, kNarrow, "onnx")}) {
    CHECK(run.Operators().ends_with("RotaryEmbedding"));
    CHECK(run.Mismatch() == "");
  }
}

TEST_CASE("what only looks like a rotation stays") {
  CHECK(Run("b, a = Split<axis = 3, num_outputs = 2>(x) " + kSwap, kWide).MissedAt("y") ==
        "whole_pairs");
  CHECK(Run(kNeighbours + kSwap, kWide).MissedAt("y") == "whole_pairs");
  CHECK(Run(kHalves + kSwap, "float[S,1] c, float[S,1] s").MissedAt("y") == "table_width");
  CHECK(Run(kHalves + kSwap, kWide, "onnx").MissedAt("y") == "standard_tables");
  CHECK(Run(kPairsOfNeighbours, "float[2,S,3] c, float[2,S,3] s", "onnx").MissedAt("y") ==
        "standard_tables");
  CHECK(Run(kHalves + kSwap, kWide, "onnx", 21).MissedAt("y") == "target_has_operator");
  CHECK(Run(kHalves + kSwap, kWide, "cpu", 21, "y, turned").MissedAt("y") == "no_outside_use");
}

}  // namespace
}  // namespace tenon::testing
