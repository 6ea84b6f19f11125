#include "support/make_error.h"
#include "tests/harness/pass_run.h"

namespace tenon::testing {
namespace {

PassRun Fuse(const std::string& text, const Weights& weights = {}, const char* target = "cpu") {
  return RunPass("attention_lstm_fuse_pass", text, weights, {.target = target});
}

constexpr const char* kDecoder = R"(
  g (int64 steps, float[N,L,3] memory, float[N,2] h0, float[N,2] c0, float[5,4] w, float[4] b,
     float[4,1] v, float[5,8] u) => (float[N,2] hn, float[N,2] cn) {
    one = Constant<value_ints = [1]>()
    hn, cn = Loop(steps, , h0, c0) <body = step (int64 t, bool go, float[N,2] h, float[N,2] c)
                                        => (bool again, float[N,2] h1, float[N,2] c1) {
      again = Identity(go)
      length = Shape<start = 1, end = 2>(memory) shape = Concat<axis = 0>(one, length, one)
      row = Unsqueeze(h, one) rows = Expand(row, shape) both = Concat<axis = 2>(memory, rows)
      product = MatMul(both, w) sum = Add(product, b) energy = Tanh(sum) scores = MatMul(energy, v)
      p = Softmax<axis = 1>(scores) weighted = Mul(p, memory)
      context = ReduceSum<keepdims = 0>(weighted, one)
      input = Concat<axis = 1>(context, h) gates = MatMul(input, u)
      f, i, o, g = Split<axis = 1, num_outputs = 4>(gates)
      sf = Sigmoid(f) si = Sigmoid(i) so = Sigmoid(o) tg = Tanh(g)
      kept = Mul(sf, c) added = Mul(tg, si) c1 = Add(kept, added) tc = Tanh(c1) h1 = Mul(so, tc)
    }>
  })";

TEST_CASE("a looped decoder projects its sequence once, and its step is fused") {
  for (const char* target : {"cpu", "onnx"}) {
    const PassRun run = Fuse(kDecoder, {"w", "b", "v", "u"}, target);
    CHECK(run.GoldenDiff(Format("loop_{}", target)) == "");
    for (const int steps : {0, 1, 4}) {
      CHECK(run.Mismatch({{"L", 5}}, {{"steps", I64({}, {steps})}}) == "");
    }
  }
}

TEST_CASE("a step is fused only for a target that runs") {
  CHECK(Fuse(kDecoder, {"w", "b", "v", "u"}, "onnx").MissedAt("h1") ==
        "target_runs_fused_operators");
}

TEST_CASE("unrolled steps share the sequence's projection") {
  const PassRun run = Fuse(R"(
    g (float[2,4,3] memory, float[1,2,2] h1, float[1,2,2] h2, float[6,5] w) => (y1, y2) {
      times = Constant<value_ints = [4, 1, 1]>() wt = Transpose(w)
      r1 = Tile(h1, times) t1 = Transpose<perm = [1, 0, 2]>(r1)
      c1 = Concat<axis = -1>(t1, memory) y1 = MatMul(c1, wt)
      r2 = Tile(h2, times) t2 = Transpose<perm = [1, 0, 2]>(r2)
      c2 = Concat<axis = -1>(t2, memory) y2 = MatMul(c2, wt) })",
                           {"w"});
  CHECK(run.Operators() == "Transpose MatMul MatMul Add Transpose MatMul Add");
  CHECK(run.Mismatch() == "");
}

PassRun Split(const char* type, const char* state, const char* repeat) {
  return Fuse(Format(R"(g ({0}[2,4,3] memory, {0}[{1}] h, {0}[5,6] w) => (y) {{
      sizes = Constant<value_ints = [1, {2}(h, sizes) c = Concat<axis = 2>(memory, r)
      y = MatMul(c, w) }})",
                     type, state, repeat),
              {"w"});
}

TEST_CASE("a product is split only where broadcasting repeats the state") {
  CHECK(Split("float", "2,1,2", "4, 1]>() r = Tile").Operators() == "MatMul MatMul Add");
  CHECK(Split("float", "2,2,2", "2, 1]>() r = Tile").Unchanged());
  CHECK(Split("float", "2,1,1", "4, 2]>() r = Expand").Unchanged());
  CHECK(Split("float", "2,1,H", "4, 1]>() r = Expand").MissedAt("y") == "known_widths");
  CHECK(Split("float16", "2,1,2", "4, 1]>() r = Expand").MissedAt("y") == "partial_sums_fit");
}

// `inside` makes k from a, b and `same`, which is carried unchanged.
PassRun Looped(const char* trips, const char* inside) {
  return Fuse(Format(R"(g (int64 n, float[A] a, float[B] b, float[A] x) => (y, z) {{
      three = Constant<value_int = 3>()
      y, z = Loop({}, , x, a) <body = step (int64 t, bool go, s, same) => (again, next, still) {{
        again = Identity(go) still = Identity(same) {} next = Add(s, k) }}> }})",
                     trips, inside));
}

TEST_CASE("what might fail is hoisted only from a loop that surely runs") {
  const PassRun kept = Looped("n", "k = Mul(a, b)");
  CHECK(kept.MissedAt("k") == "cannot_fail");
  CHECK(kept.Mismatch({{"A", 2}, {"B", 5}}, {{"n", I64({}, {0})}}) == "");
  const PassRun hoisted = Looped("three", "k = Mul(a, b)");
  CHECK(hoisted.Operators() == "Mul Identity Identity Add Loop");
  CHECK(hoisted.Mismatch() == "");
}

TEST_CASE("only what no round changes is hoisted") {
  const PassRun run = Looped("n", "k = Mul(a, same)");
  CHECK(run.Operators() == "Mul Identity Identity Add Loop");
  CHECK(run.Mismatch({}, {{"n", I64({}, {2})}}) == "");
  CHECK(Looped("three", "k = Mul(a, s)").Unchanged());
  CHECK(Looped("three", "k = RandomUniformLike(a)").Unchanged());
}

// `middle` makes o, after the new state c1.
PassRun Cell(const char* state, const char* middle, const char* outputs = "h, c1") {
  return Fuse(Format(R"(g (float[N,2] i, float[N,2] f, float[N,2] u, float[{}] c) => ({}) {{
      sf = Sigmoid(f) si = Sigmoid(i) tu = Tanh(u) kept = Mul(c, sf) added = Mul(si, tu)
      c1 = Add(added, kept) {} so = Sigmoid(o) tc = Tanh(c1) h = Mul(tc, so) }})",
                     state, outputs, middle));
}

TEST_CASE("gates that are made apart are put side by side") {
  const PassRun run = Cell("N,2", "o = Neg(i) z = Abs(c1)", "h, z");
  CHECK(run.Operators() == "Neg Concat tenon.LstmCell Abs");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("cells that differ from the usual one are kept") {
  CHECK(Cell("1,2", "o = Neg(i)").MissedAt("h") == "gates_match_state");
  CHECK(Cell("N,2", "o = Add(i, c1)").MissedAt("h") == "gates_precede_state");
  CHECK(Cell("N,2", "o = Neg(i)", "h, so").MissedAt("h") == "no_outside_use");
}

PassRun Attend(int axis, const char* cell) {
  return Fuse(Format(R"(
    g (float[3,3,4] keys, float[3,4] q, float[4] v, float[3,3,2] memory, float[1,6,2] w,
       float[1,6,2] r) => (y, p) {{
      one = Constant<value_ints = [1]>() last = Constant<value_ints = [-1]>()
      sum = Add(q, keys) energy = Tanh(sum) terms = Mul(v, energy)
      scores = ReduceSum<keepdims = 0>(terms, last) p = Softmax<axis = {}>(scores)
      row = Unsqueeze(p, one) context = MatMul(row, memory) y = {} }})",
                     axis, cell),
              {"v", "w", "r"});
}

TEST_CASE("attention is fused beside a cell, if the Softmax runs along the sequence") {
  const char* gru = "GRU<hidden_size = 2>(context, w, r)";
  const PassRun run = Attend(-1, gru);
  CHECK(run.GoldenDiff("weights_returned") == "");
  CHECK(run.Mismatch() == "");
  CHECK(Attend(0, gru).MissedAt("context") == "one_score_per_position");
  CHECK(Attend(-1, "Relu(context)").Unchanged());
}

}  // namespace
}  // namespace tenon::testing
