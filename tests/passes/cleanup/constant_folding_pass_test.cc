#include "support/make_error.h"
#include "tests/harness/pass_run.h"

namespace tenon::testing {
namespace {

constexpr const char* kPass = "constant_folding_pass";

constexpr const char* kFill = R"(
  g (float[1,256] x) => (float[256,256] y) <int64[2] square = {256, 256}> {
    fill = ConstantOfShape<value = float[1] {2}>(square)
    y = Add(x, fill)
  })";

TEST_CASE("chains of constants fold, in nested graphs too") {
  const PassRun run = RunPass(kPass, R"(
    g (float[N,2] x, float[3,2] w, bool c) => (float[N,3] y) <float two = {2}> {
      t = Transpose(w)
      scaled = Mul(t, two)
      p = MatMul(x, scaled)
      y = If(c) <then_branch = a () => (float[N,3] u) { four = Add(two, two) u = Mul(p, four) },
                 else_branch = b () => (float[N,3] v) { v = Neg(p) }>
    })",
                              {"w"});
  CHECK(run.GoldenDiff("chain") == "");
  CHECK(run.Mismatch({}, {{"c", Tensor::Scalar(DType::kBool, 1)}}) == "");
}

TEST_CASE("a large fill folds only if allowed, or if the model is to be run") {
  CHECK(RunPass(kPass, kFill).MissedAt("fill") == "small_result");
  const auto limited = [](int64_t bytes) {
    return RunPass(kPass, kFill, {}, {.options = {{"max_bytes", bytes}}}).Operators();
  };
  CHECK(limited(256 * 256 * 4) == "Add");
  CHECK(limited(256 * 256 * 4 - 1) == "ConstantOfShape Add");
  CHECK(RunPass(kPass, kFill, {}, {.target = "cpu"}).Operators() == "Add");
}

TEST_CASE("a large fill that ends in a small result folds") {
  const PassRun run = RunPass(kPass, R"(
    g (float[1,256] x) => (float[1,256] y) <int64[2] square = {256, 256}, int64[1] rows = {0}> {
      fill = ConstantOfShape<value = float[1] {2}>(square)
      lower = Trilu(fill)
      sums = ReduceSum(lower, rows)
      y = Add(x, sums)
    })");
  CHECK(run.Operators() == "Add");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("a chain folds as far as it stays small") {
  const PassRun run = RunPass(kPass, R"(
    g (float x) => (float[256,256] y) <int64[1] row = {256}, int64[2] square = {256, 256}> {
      small = ConstantOfShape<value = float[1] {2}>(row)
      large = Expand(small, square)
      y = Add(x, large)
    })");
  CHECK(run.Operators() == "Expand Add");
}

TEST_CASE("many small fills do not add up to a large model") {
  const auto with_fills = [](int count) {
    std::string text = "g (float[512] x0) => (float[512] y) <int64[1] size = {512}> {";
    for (int i = 0; i < count; ++i) {
      text +=
          Format("f{0} = ConstantOfShape<value = float[1] {{{0}}}>(size) x{1} = Add(x{0}, f{0})\n",
                 i, i + 1);
    }
    return RunPass(kPass, Format("{} y = Relu(x{}) }}", text, count));
  };
  CHECK(with_fills(2).Operators() == "Add Add Relu");
  CHECK(with_fills(40).Unchanged());
}

TEST_CASE("a tied weight is not stored twice") {
  const PassRun run = RunPass(kPass, R"(
    g (int64[N] ids, float[128,32] w) => (float[N,128] y) {
      e = Gather(w, ids)
      t = Transpose(w)
      y = MatMul(e, t)
    })",
                              {"w"});
  CHECK(run.MissedAt("t") == "small_result");
}

TEST_CASE("slices that share out a weight fold") {
  const PassRun run = RunPass(kPass, R"(
    g (float[N,64] x, float[64,128] w) => (float[N,96] y, float[N,32] z)
        <int64[1] zero = {0}, int64[1] cut = {96}, int64[1] end = {128}, int64[1] one = {1}> {
      left = Slice(w, zero, cut, one)
      right = Slice(w, cut, end, one)
      y = MatMul(x, left)
      z = MatMul(x, right)
    })",
                              {"w"});
  CHECK(run.Operators() == "MatMul MatMul");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("a result whose size depends on the data is measured") {
  const auto of_size = [](int size) {
    return RunPass(kPass, Format("g (float[{}] w) => (int64[1,?] y) {{ y = NonZero(w) }}", size),
                   {Positive("w")});
  };
  CHECK(of_size(4).Operators() == "");
  CHECK(of_size(4096).MissedAt("y") == "small_result");
}

TEST_CASE("random, quantising and unknown operators stay") {
  const PassRun run = RunPass(kPass, R"(
    g () => (float[2] r, float[2] d, float[2] u) <int8[2] q = {1, 2}, float step = {0.5}> {
      r = RandomUniform<shape = [2]>()
      d = DequantizeLinear(q, step)
      u = custom.Neg(step)
    })");
  CHECK(run.MissedAt("r") == "plain_operator");
  CHECK(run.MissedAt("d") == "plain_operator");
  CHECK(run.MissedAt("u") == "plain_operator");
}

TEST_CASE("listed operators and sequences stay") {
  const PassRun run = RunPass(kPass, R"(
    g (float[2] w) => (float[2] y, seq(float[2]) s) { y = Neg(w) s = SequenceConstruct(w) })",
                              {"w"}, {.options = {{"skip_ops", std::vector<std::string>{"Neg"}}}});
  CHECK(run.MissedAt("y") == "not_skipped");
  CHECK(run.MissedAt("s") == "tensor_results");
}

TEST_CASE("a node on which runtimes disagree is not folded") {
  const PassRun run = RunPass(kPass, R"(
    g (float[1,2] w) => (float[2] y) <int64[0] none = {}> { y = Squeeze(w, none) })",
                              {"w"});
  CHECK(run.MissedAt("y") == "undisputed");
}

TEST_CASE("a Loop folds if it ends soon and captures only constants") {
  const auto loop = [](int64_t trips, const char* term) {
    return RunPass(kPass, Format(R"(
      g (float x) => (float y) <int64 trips = {{{}}}, bool go = {{1}}, float one = {{1}}> {{
        y = Loop(trips, go, one) <body = b (int64 i, bool c, float sum) => (bool more, float next) {{
          more = Identity(c)
          next = Add(sum, {})
        }}>
      }})",
                                 trips, term));
  };
  CHECK(loop(5, "one").model().graph().outputs()[0]->constant()->DoubleAt(0) == 6);
  CHECK(loop(5, "x").Unchanged());
  CHECK(loop(int64_t{1} << 60, "one").MissedAt("y") == "evaluates");
}

}  // namespace
}  // namespace tenon::testing
