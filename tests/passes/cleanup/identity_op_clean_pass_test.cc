#include "support/make_error.h"
#include "tests/harness/pass_run.h"

namespace tenon::testing {
namespace {

constexpr const char* kPass = "identity_op_clean_pass";

// `body` makes `r` from `x`.
PassRun Clean(const std::string& body) {
  return RunPass(kPass, Format(R"(
    g (float[N,2,1,4] x, float[N,2,1,4] z) => (float[?,?,?,?] y)
        <float zero = {{0}}, float one = {{1}}, float[4] unit = {{1, 1, 1, 1}},
         float[4] nearly = {{1, 1, 1, 1.2}}, bool yes = {{1}}, bool no = {{0}},
         int64[4] same = {{0, 2, 1, -1}}, int64[4] once = {{1, 1, 1, 1}}, int64[4] all = {{0, 1, 2, 3}},
         int64[4] mixed = {{0, 2, 1, 3}}, int64[8] pads = {{0, 0, 0, 0, 0, 0, 0, 0}},
         int64[8] shift = {{0, 0, 0, 1, 0, 0, 0, -1}}, int64[1] start = {{0}}, int64[1] two = {{2}},
         int64[1] last = {{-1}}, int64[1] end = {{9223372036854775807}}, int64[1] before = {{-9}}> {{
      {}
      y = Exp(r)
    }})",
                               body));
}

TEST_CASE("nodes that return their operand go") {
  for (const char* body : {"r = Identity(x)",
                           "r = Dropout(x)",
                           "r = Cast<to = 1>(x)",
                           "r = CastLike(x, z)",
                           "r = Concat<axis = 1>(x)",
                           "r = Sum(x)",
                           "r = Mean(x)",
                           "r = Max(x)",
                           "r = Min(x, x)",
                           "r = Split<num_outputs = 1>(x)",
                           "r = Transpose<perm = [0, 1, 2, 3]>(x)",
                           "r = Pad(x, pads)",
                           "r = Slice(x, start, end)",
                           "r = Reshape(x, same)",
                           "r = Expand(x, once)",
                           "r = Tile(x, once)",
                           "r = Gather<axis = 3>(x, all)",
                           "r = Resize<mode = \"cubic\">(x, \"\", unit)",
                           "s = Shape(x) r = Resize(x, \"\", \"\", s)",
                           "r = MaxPool<kernel_shape = [1, 1]>(x)",
                           "r = AveragePool<kernel_shape = [1, 1]>(x)",
                           "r = ReduceMean(x, two)",
                           "r = LeakyRelu<alpha = 1.0>(x)",
                           "r = DepthToSpace<blocksize = 1>(x)",
                           "r = Add(zero, x)",
                           "r = Sub(x, zero)",
                           "r = Mul(unit, x)",
                           "r = Div(x, one)",
                           "r = Pow(x, one)",
                           "r = Where(yes, x, z)",
                           "r = Where(no, z, x)",
                           "n = Neg(x) r = Neg(n)",
                           "s = Shape(x) f = ConstantOfShape(s) r = Add(x, f)"}) {
    CAPTURE(std::string(body));
    const PassRun run = Clean(body);
    CHECK(run.Operators() == "Exp");
    CHECK(run.Mismatch() == "");
  }
}

TEST_CASE("nodes that only look like no-ops stay") {
  for (const char* body :
       {"r = Sub(zero, x)", "r = Div(one, x)", "r = Pow(one, x)", "r = Mul(x, nearly)",
        "r = Pad(x, shift)", "r = Slice(x, last, before, last, last)",
        "r = Gather<axis = 3>(x, mixed)", "r = Resize<mode = \"linear\">(x, \"\", nearly)",
        "r = MaxPool<kernel_shape = [1, 1], strides = [1, 2]>(x)",
        "r = LpPool<kernel_shape = [1, 1]>(x)", "r = ReduceL2(x, two)", "r = ReduceSum(x, start)",
        "r = Clip(x)", "r = Clip(x, \"\", one)", "a = Abs(x) r = Floor(a)"}) {
    CAPTURE(std::string(body));
    CHECK(Clean(body).Unchanged());
  }
}

TEST_CASE("a sum of one term stays before a divisor, since it may turn -0 into 0") {
  for (const char* sum :
       {"ReduceSum(x, two)", "ReduceMean(x, two)", "AveragePool<kernel_shape = [1, 1]>(x)"}) {
    CAPTURE(std::string(sum));
    CHECK(Clean(Format("s = {} r = Reciprocal(s)", sum)).MissedAt("s") == "not_magnified");
  }
}

TEST_CASE("logic, repeated operators and CastLike are simplified") {
  const PassRun run = RunPass(kPass, R"(
    g (float[N] x, bool[N] b, uint8[N] u) => (float[N] y, float[N] z)
        <bool yes = {1}, bool no = {0}, uint8 low = {0}, uint8 high = {255}> {
      c = And(b, yes)
      d = Or(no, c)
      e = Not(d)
      f = Not(e)
      r = Relu(x)
      s = Relu(r)
      y = Where(f, s, x)
      k = Clip(u, low, high)
      z = CastLike(k, x)
    })");
  CHECK(run.GoldenDiff("logic") == "");
  CHECK(run.Mismatch({{"N", 8}}) == "");
}

TEST_CASE("a neutral operand that enlarges the result stays") {
  const PassRun run = RunPass(kPass, R"(
    g (float[N] x, float[3] v) => (float[3] y, float[1,3] z, float[3] w)
        <float[3] ones = {1, 1, 1}, float[1,1] zero = {0}, bool yes = {1}> {
      y = Mul(x, ones)
      z = Add(v, zero)
      w = Where(yes, x, v)
    })");
  CHECK(run.MissedAt("y") == "same_shape");
  CHECK(run.MissedAt("z") == "same_shape");
  CHECK(run.MissedAt("w") == "same_shape");
}

TEST_CASE("an Identity that the interface needs, and a training Dropout, stay") {
  const PassRun run = RunPass(kPass, R"(
    g (float[3] x, float ratio, bool training) => (float[3] y, float[3] z) {
      y = Identity(x)
      z = Dropout(x, ratio, training)
    })");
  CHECK(run.MissedAt("y") == "not_needed_for_output");
  CHECK(run.MissedAt("z") == "inference_mode");
}

TEST_CASE("zero biases and unread indices go") {
  const PassRun run = RunPass(kPass, R"(
    g (float[N,2,4] x, float[2,2,1] w) => (float[N,2,3] y) <float[2] zeros = {0, 0}> {
      c = Conv(x, w, zeros)
      y, indices = MaxPool<kernel_shape = [2]>(c)
    })",
                              {"w"});
  CHECK(run.GoldenDiff("bias_and_indices") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("a recurrent cell loses zero states and full lengths") {
  const auto with_lengths = [](int axis) {
    return RunPass(kPass,
                   Format(R"(
      g (float[T,N,2] x, float[1,8,2] w, float[1,8,2] r) => (float[T,1,N,2] y)
          <int64[1] one = {{1}}, int64[1] two = {{2}}, float zero = {{0}}> {{
        length = Shape<start = {}, end = {}>(x)
        batch = Shape<start = 1, end = 2>(x)
        narrow = Cast<to = 6>(length)
        lengths = Expand(narrow, batch)
        state = Concat<axis = 0>(one, batch, two)
        h = Expand(zero, state)
        c = ConstantOfShape(state)
        y, last_h, last_c = LSTM<hidden_size = 2>(x, w, r, "", lengths, h, c)
      }})",
                          axis, axis + 1),
                   {"w", "r"});
  };
  CHECK(with_lengths(0).GoldenDiff("recurrent") == "");
  CHECK(with_lengths(0).Mismatch({{"T", 4}, {"N", 2}}) == "");
  CHECK(with_lengths(1).Mismatch({{"T", 4}, {"N", 2}}) == "");
}

}  // namespace
}  // namespace tenon::testing
