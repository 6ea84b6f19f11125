#include "tests/backends/accelerator/legalize/lowering.h"

namespace tenon::testing {
namespace {

const char* const kPass = "mask_legalize_pass";

// `body` makes `masked` from the scores `s`, `pad` (1 where a key is padding) and `causal`.
std::string Attention(std::string_view body, const char* end = "y = Softmax(masked)") {
  return Format(R"(g (float[2,3,3] s, int64[2,1,3] m, float[2,1,3] soft) => (y)
      <float lowest = {{-3.4028235e38}}, float billion = {{-1e9}}, float lakh = {{-1e5}},
       float zero = {{0}}, float one = {{1}}, float eighth = {{0.125}}, int64[2] rows = {{6,3}},
       bool[3,3] causal = {{1,0,0, 1,1,0, 1,1,1}}> {{
    seen = Cast<to=1>(m)
    pad = Sub(one, seen)
    {}
    {} }})",
                body, end);
}

// The first sequence is padded on the left, so that its first row is all masked.
const Lowering kPadded = {.feeds = {{"s", Spread({2, 3, 3}, -9, 9)},
                                    {"m", I64({2, 1, 3}, {0, 1, 1, 0, 0, 0})},
                                    {"soft", F32({2, 1, 3}, {1.5, 0, 0, 1, 1, 1})}},
                          .tolerance = 1e-2};

const char* const kAdded = "bias = Mul(pad, lowest) masked = Add(s, bias)";

TEST_CASE("a mask is kept apart from the scores until the softmax") {
  const PassRun run = Legalize(kPass, Attention(kAdded));
  CHECK(run.GoldenDiff("added") == "");
  CHECK(run.Mismatch({}, kPadded.feeds) == "");
}

TEST_CASE("masks keep their meaning, in rows that are all masked too") {
  for (const char* body : {
           kAdded,
           "masked = Where(causal, s, billion)",
           "bias = Mul(billion, pad) sum = Add(bias, s) masked = Mul(sum, eighth)",
           "large = Neg(billion) bias = Mul(pad, large) masked = Sub(s, bias)",
           "early = Where(causal, s, lowest) bias = Mul(pad, billion) masked = Add(early, bias)",
           "bias = Mul(pad, lowest) sum = Add(s, bias) masked = Reshape(sum, rows)",
           "bias = Mul(pad, lowest) sum = Add(s, bias) masked = Concat<axis=2>(sum, s)",
           "bias = Mul(soft, billion) masked = Add(s, bias)",
           ("early = Where(causal, zero, lowest) bias = Mul(pad, lowest) both = Add(early, bias) "
            "sum = Add(s, both) masked = Max(sum, lowest)"),
           ("early = Where(causal, zero, lowest) both = Add(early, seen) hidden = Less(both, one) "
            "bias = Where(hidden, lowest, early) masked = Add(s, bias)"),
           "bias = Mul(pad, lowest) hidden = Cast<to=9>(bias) masked = Where(hidden, billion, s)",
       }) {
    CHECK(LoweringFault(Attention(body), kPadded) == "");
  }
}

TEST_CASE("a mask equals the constant that it was made from") {
  const PassRun run = Legalize(kPass, Attention("bias = Mul(pad, lowest) hidden = Equal(bias, "
                                                "lowest) masked = Where(hidden, billion, s)"));
  CHECK(!run.Unchanged());
  CHECK(run.Mismatch({}, kPadded.feeds) == "");
}

TEST_CASE("a mask that does not swallow the scores leaves them") {
  const PassRun run = Legalize(kPass, Attention("bias = Mul(pad, lakh) masked = Add(s, bias)"));
  CHECK(!run.Unchanged());
  // The original rounds each score of such a row to 1/128.
  CHECK(run.Mismatch({}, kPadded.feeds, 1e-2) == "");
}

TEST_CASE("masks that are added together stay finite and in order") {
  Lowering setup = kPadded;
  setup.feeds["m"] = I64({2, 1, 3}, {0, 1, 1, 0, 0, 1});
  CHECK(
      LoweringFault(
          Attention(
              "early = Where(causal, s, lowest) bias = Mul(pad, lowest) masked = Add(early, bias)"),
          setup) == "");
}

TEST_CASE("a row of infinities still gives the NaN that a model looks for") {
  const PassRun run =
      Legalize(kPass, Attention("early = Where(causal, s, lowest) bias = Mul(pad, lowest) twice = "
                                "Add(bias, bias) masked = Add(early, twice)",
                                "p = Softmax(masked) lost = IsNaN(p) y = Where(lost, zero, p)"));
  CHECK(!run.Unchanged());
  CHECK(run.Mismatch({}, kPadded.feeds) == "");
}

TEST_CASE("infinities go too, unless a caller's own mask may compete with them") {
  const auto run = [](const char* scores) {
    return Legalize(
        kPass, Attention(Format(
                   "t = {}(s) inf = Constant<value_float=-inf>() masked = Where(causal, t, inf)",
                   scores)));
  };
  CHECK(run("Tanh").Operators() == "Cast Sub Tanh Where tenon.Assume Where Softmax");
  CHECK(run("Tanh").Mismatch() == "");
  CHECK(run("Identity").Unchanged());
}

TEST_CASE("an infinity that may be multiplied by zero is kept") {
  CHECK(Legalize(kPass, Attention("t = Tanh(s) inf = Constant<value_float=-inf>() bias = Mul(pad, "
                                  "inf) masked = Add(t, bias)"))
            .Unchanged());
}

TEST_CASE("a large bound on ordinary numbers becomes a Clip's") {
  CHECK(LoweringFault(Attention("masked = Max(s, lowest)")) == "");
}

TEST_CASE("large numbers that are no mask are kept") {
  const auto miss = [](const char* body, const char* end = "y = Softmax(masked)") {
    return Legalize(kPass, Attention(body, end)).MissedAt("bias");
  };
  CHECK(miss(kAdded, "y = LogSoftmax(masked)") == "ends_in_softmax");
  CHECK(miss("bias = Less(s, lakh)", "y = Not(bias)") == "ends_in_softmax");
  CHECK(miss(kAdded, "y = Neg(masked)") == "ends_in_softmax");
  CHECK(miss("bias = Mul(soft, lakh) masked = Add(s, bias)") == "stays_large");
  CHECK(miss("bias = Mul(pad, billion) masked = Div(bias, lakh)") == "stays_large");
  CHECK(miss("bias = Mul(pad, lakh) masked = Mul(bias, eighth)") == "stays_large");
  CHECK(miss("near = Constant<value_float=-1.2e5>() bias = Where(causal, near, lakh) masked = "
             "Add(s, bias)") == "stays_large");
  CHECK(miss("bias = Mul(soft, billion)", "y = Less(bias, one)") == "stays_large");
  CHECK(Legalize(kPass, Attention(kAdded), {.target = ChipWithout({"Where"})}).MissedAt("bias") ==
        "pieces_fit");
}

}  // namespace
}  // namespace tenon::testing
