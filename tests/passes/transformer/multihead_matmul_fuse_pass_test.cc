#include <cmath>

#include "tests/passes/transformer/fusion.h"

namespace tenon::testing {
namespace {

constexpr const char* kFused = "tenon.MultiHeadAttention";

PassRun Run(const std::string& inputs, const std::string& body, const Weights& weights = {},
            const char* outputs = "y", const char* target = "cpu") {
  const std::string text = Format(R"(g ({}) => ({})
      <float zero = {{0}}, float c = {{0.3}}, float low = {{-3.4028234e38}}, float big = {{-1e9}},
       int64[4] split = {{0, 0, -1, 4}}, int64[3] merge = {{0, 0, -1}}, int64 i0 = {{0}},
       int64 i1 = {{1}}, int64 i2 = {{-1}}, int64[1] two = {{2}}> {{ {} }})",
                                  inputs, outputs, body);
  return RunPass("multihead_matmul_fuse_pass", text, weights, {.opset = 23, .target = target});
}

// Heads that are split already, with the keys transposed.
const std::string kHeads = "float[B,2,S,4] q, float[B,2,4,T] k, float[B,2,T,5] v";
const std::string kMix = " p = Softmax(scores) y = MatMul(p, v)";
const std::string kPlain = "scores = MatMul(q, k)" + kMix;

// From `q3`, `k3` and `v3`, which are [batch, sequence, hidden].
const std::string kSplit = R"(
    q4 = Reshape(q3, split) q = Transpose<perm = [0, 2, 1, 3]>(q4)
    k4 = Reshape(k3, split) k1 = Transpose<perm = [0, 2, 1, 3]>(k4)
    v4 = Reshape(v3, split) v1 = Transpose<perm = [0, 2, 1, 3]>(v4) )";
std::string Attend(const char* k = "k1", const char* v = "v1") {
  return Format(R"(k = Transpose<perm = [0, 1, 3, 2]>({}) s = MatMul(q, k) scores = Mul(s, c)
      p = Softmax(scores) o = MatMul(p, {}) t = Transpose<perm = [0, 2, 1, 3]>(o)
      y = Reshape(t, merge))",
                k, v);
}

TEST_CASE("self-attention becomes one product and one node that reads it in place") {
  const PassRun run = Run(
      "float[B,S,6] x, float[6,8] wq, float[6,8] wk, float[6,8] wv, float[8] bq, float[8] bv",
      "pq = MatMul(x, wq) q3 = Add(bq, pq) k3 = MatMul(x, wk) pv = MatMul(x, wv) v3 = Add(pv, bv)" +
          kSplit + Attend(),
      {"wq", "wk", "wv", "bq", "bv"});
  CHECK(run.GoldenDiff("self_attention") == "");
  CHECK(Faults(run, {{"B", 2}, {"S", 5}}) == "");
  CHECK(Faults(run, {{"B", 1}, {"S", 1}}) == "");
}

TEST_CASE("cross attention merges the keys' and values' projections") {
  const PassRun run =
      Run("float[B,S,6] x, float[B,T,7] m, float[6,8] wq, float[7,8] wk, float[7,8] wv",
          "pq = MatMul(x, wq) q3 = Mul(pq, c) v3 = MatMul(m, wv) k3 = MatMul(m, wk)" + kSplit +
              Attend(),
          {"wq", "wk", "wv"}, "y, k3");
  CHECK(run.GoldenDiff("cross_attention") == "");
  CHECK(Faults(run, {{"T", 7}}) == "");
}

TEST_CASE("grouped queries and a cache") {
  const auto repeated = [](const char* name) {
    return Format(R"({0}2 = Concat<axis = 2>({0}past, {0}1) {0}u = Unsqueeze({0}2, two)
                     {0}e = Expand({0}u, times) {0}r = Reshape({0}e, heads) )",
                  name);
  };
  const PassRun run =
      Run("float[B,S,24] q3, float[B,S,8] k3, float[B,S,8] v3, float[B,2,P,4] kpast, "
          "float[B,2,P,4] vpast",
          "times = Constant<value_ints = [1, 1, 3, 1, 1]>() heads = Constant<value_ints = [0, 6, "
          "-1, 4]>()" +
              kSplit + repeated("k") + repeated("v") + Attend("kr", "vr"),
          {}, "y, k2, v2");
  CHECK(run.GoldenDiff("grouped_cache") == "");
  CHECK(Faults(run, {{"S", 1}, {"P", 9}}) == "");
  CHECK(Faults(run) == "");
}

TEST_CASE("heads are found in a packed result, however it is taken apart") {
  const std::string transposed =
      R"(k = Transpose<perm = [0, 1, 3, 2]>(k1) scores = MatMul(q, k))" + kMix;
  const std::string ways[] = {
      "q3, k3, v3 = Split<axis = 2, num_outputs = 3>(x)" + kSplit + Attend(),
      // As in timm.
      R"(five = Constant<value_ints = [0, 0, 3, 2, 4]>() r = Reshape(x, five)
         t = Transpose<perm = [2, 0, 3, 1, 4]>(r) q = Gather(t, i0) k1 = Gather(t, i1) v = Gather(t, i2))" +
          transposed,
      // As in GPT-NeoX, each head's query, key and value lie together.
      R"(four = Constant<value_ints = [0, 0, 2, 12]>() r = Reshape(x, four)
         t = Transpose<perm = [0, 2, 1, 3]>(r) q, k1, v = Split<axis = 3, num_outputs = 3>(t))" +
          transposed,
      // The sequence comes first.
      R"(u = Transpose<perm = [1, 0, 2]>(x) v3, q3, k3 = Split<axis = 2, num_outputs = 3>(u))" +
          kSplit + Attend()};
  for (const std::string& way : ways) {
    CAPTURE(way);
    const PassRun run = Run("float[B,S,24] x", way);
    CHECK(run.Operators() == kFused);
    CHECK(Faults(run, {{"B", 2}, {"S", 5}}) == "");
  }
}

TEST_CASE("a rearrangement that no layout describes stays") {
  // Reshaped without a transpose, the heads are runs of the sequence.
  const PassRun run =
      Run("float[2,6,8] x, float[2,2,4,3] k, float[2,2,3,5] v",
          "into = Constant<value_ints = [2, 2, 6, 4]>() q = Reshape(x, into) " + kPlain);
  CHECK(run.Operators() == std::string("Reshape ") + kFused);
  CHECK(Faults(run) == "");
}

TEST_CASE("scales, biases and masks keep their places in the formula") {
  for (const std::string steps :
       {"a = Mul(q, c) b = Div(k, c) scores = MatMul(a, b)",
        "s = MatMul(q, k) a = Add(bias, s) scores = Mul(a, c)",
        "s = MatMul(q, k) a = Div(s, c) b = Sub(a, bias) scores = Max(b, zero)",
        "s = MatMul(q, k) a = Mul(s, c) b = Tanh(a) scores = Div(b, c)",
        "s = MatMul(q, k) a = Where(keep, s, low) scores = Add(a, bias)",
        "s = MatMul(q, k) a = Add(s, bias) scores = Where(keep, big, a)",
        "s = MatMul(q, k) scores = Where(keep, s, bias)",
        "s = MatMul(q, k) scores = Where(row, bias, s)"}) {
    CAPTURE(steps);
    const PassRun run =
        Run(kHeads + ", float[2,S,T] bias, bool[B,1,1,T] keep, bool[B,2,S,1] row", steps + kMix);
    CHECK(run.Operators() == kFused);
    CHECK(Faults(run, {{"T", 19}}) == "");
  }
}

TEST_CASE("a fully masked row gives what it gave") {
  const std::string inputs = kHeads + ", float[S,1] mask";
  const std::string masked = "s = MatMul(q, k) scores = Add(s, mask)";
  const NamedTensors feeds = {
      {"mask", F32({4, 1}, {0, -1e30, Lowest(DType::kFloat32), -INFINITY})}};
  CHECK(Faults(Run(inputs, masked + kMix), {{"S", 4}}, feeds) == "");
  const PassRun repaired = Run(
      inputs, masked + " p = Softmax(scores) n = IsNaN(p) w = Where(n, zero, p) y = MatMul(w, v)");
  CHECK(repaired.GoldenDiff("nans_to_zero") == "");
  CHECK(Faults(repaired, {{"S", 4}}, feeds) == "");
}

TEST_CASE("operands of any rank broadcast against one another") {
  for (const char* inputs : {"float[S,4] q, float[4,T] k, float[T,5] v, float[T] m",
                             "float[B,S,4] q, float[B,4,T] k, float[B,T,5] v, float[B,1,T] m",
                             "float[S,4] q, float[B,1,4,T] k, float[2,T,5] v, float[1] m",
                             "float[1,1,4] q, float[1,4,T] k, float[1,T,5] v, float[B,2,S,T] m"}) {
    CAPTURE(inputs);
    const PassRun run = Run(inputs, "s = MatMul(q, k) scores = Add(s, m)" + kMix);
    CHECK(run.Operators() == kFused);
    CHECK(Faults(run, {{"T", 6}}) == "");
  }
}

TEST_CASE("a mask that is expanded to the scores' shape is taken as it was") {
  const PassRun run =
      Run(kHeads + ", bool[B,1,1,T] pad",
          "s = MatMul(q, k) z = Shape(s) e = Expand(pad, z) scores = Where(e, low, s)" + kMix);
  CHECK(run.Operators() == kFused);
  CHECK(Faults(run) == "");
}

TEST_CASE("heads that are folded into the batch are unfolded") {
  const auto run = [](const char* unfolded) {
    return Run(
        "float[3,2,5,4] x, float[6,4,7] k, float[6,7,4] v, float[6,1,7] slopes, float[2,1,1] mask",
        Format(R"(flat = Constant<value_ints = [6, 5, -1]>() four = Constant<value_ints = [{}]>()
                 heads = Constant<value_ints = [3, 2, 5, 4]>() q = Reshape(x, flat)
                 s = MatMul(q, k) a = Add(s, slopes) r = Reshape(a, four) b = Mul(r, mask) p = Softmax(b)
                 w = Reshape(p, flat) o = MatMul(w, v) y = Reshape(o, heads))",
               unfolded));
  };
  const PassRun folded = run("3, 2, 5, 7");
  CHECK(folded.GoldenDiff("folded") == "");
  CHECK(Faults(folded) == "");
  CHECK(run("3, 2, 7, 5").MissedAt("o") == "reshapes_unfold_heads");
}

TEST_CASE("the standard's Attention joins in") {
  const std::string inputs =
      R"(float[B,S,16] q, float[B,S,8] k, float[B,S,6] v, float[B,2,P,4] kpast,
                                float[B,2,P,3] vpast, bool[B,1,S,S] keep, float[S,2] brief)";
  const std::string heads = "Attention<q_num_heads = 4, kv_num_heads = 2";
  const PassRun masked = Run(inputs, "y = " + heads + ", softcap = 0.5>(q, k, v, keep)");
  CHECK(masked.GoldenDiff("standard") == "");
  CHECK(Faults(masked, {{"B", 8}, {"S", 2}}) == "");
  const PassRun cached =
      Run(inputs, "y, ks, vs = " + heads + R"(, is_causal = 1>(q, k, v, "", kpast, vpast))", {},
          "y, ks, vs");
  CHECK(cached.Operators().ends_with(kFused));
  CHECK(Faults(cached, {{"P", 4}}) == "");
  CHECK(Run(inputs, "y = " + heads + ">(q, k, v, brief)").MissedAt("y") == "plain_attention");
}

TEST_CASE("what is not attention, or cannot be fused, stays") {
  CHECK(Run("float[S,4] q, float[4,3] k, float[3,5] v", kPlain, {"k"}).Unchanged());
  CHECK(Run(kHeads, kPlain, {}, "y", "onnx").MissedAt("y") == "target_runs");
  CHECK(Run("float16[S,4] q, float16[4,T] k, float16[T,5] v", kPlain).MissedAt("y") == "float32");
  CHECK(Run("float[S,4] q, float[4,T] k, float[T] v", kPlain).MissedAt("y") == "matrix_ranks");
  CHECK(Run(kHeads, "s = MatMul(q, k) p = Softmax<axis = 2>(s) y = MatMul(p, v)").MissedAt("y") ==
        "softmax_over_keys");
  CHECK(Run(kHeads,
            "s = MatMul(q, k) p = Softmax(s) n = IsNaN(p) w = Where(n, c, p) y = MatMul(w, v)")
            .MissedAt("y") == "nans_become_zero");
  CHECK(Run(kHeads, "s = MatMul(q, k) e = Erf(s) p = Softmax(e) y = MatMul(p, v)").MissedAt("y") ==
        "scores_steps");
  CHECK(Run(kHeads, kPlain, {}, "y, scores").MissedAt("y") == "scores_stay_inside");
  CHECK(Run(kHeads, kPlain, {}, "y, p").MissedAt("y") == "no_outside_use");
}

}  // namespace
}  // namespace tenon::testing
