// Pointwise operators, reductions and copies against the evaluator.

#include <cmath>

#include "support/make_error.h"
#include "tests/backends/cpu_run.h"

namespace tenon::testing {
namespace {

const std::vector<double> kEdges = {NAN,  INFINITY, -INFINITY, 0,   -0.0, 1e-30, -1e-30, 0.2,
                                    -0.3, 0.5,      -1.5,      2.5, 4,    -7,    30,     -30,
                                    88,   89,       -100,      1e4, -1e4, 1e30,  -1e30};

TEST_CASE("functions of one float, NaN and the infinities included") {
  for (const char* op : {"Abs",
                         "Ceil",
                         "Cos",
                         "Elu",
                         "Erf",
                         "Exp",
                         "Floor",
                         "Gelu",
                         "HardSigmoid",
                         "HardSwish",
                         "IsNaN",
                         "LeakyRelu",
                         "Log",
                         "Neg",
                         "Reciprocal",
                         "Relu",
                         "Round",
                         "Sigmoid",
                         "Sin",
                         "Softplus",
                         "Sqrt",
                         "Swish",
                         "Gelu<approximate=\"tanh\">",
                         "Tanh"}) {
    CHECK(CpuMismatch(Format("g (float[23] x) => (y) {{ y = {}(x) }}", op),
                      {.feeds = {{"x", F32({23}, kEdges)}}, .opset = 24}) == "");
  }
}

TEST_CASE("the transcendental functions are close to float32's precision") {
  const Tensor x = Random(DType::kFloat32, {2000}, 1, -6, 6);
  for (const char* op : {"Erf", "Exp", "Gelu", "Sigmoid", "Softplus", "Tanh"}) {
    const auto model = Parse(Format("g (float[2000] x) => (y) {{ y = {}(x) }}", op));
    const std::vector<Datum> inputs = {x};
    CAPTURE(op);
    CHECK(Mismatch(Executor(CpuProgram(model->Clone())).Run(inputs)[0],
                   Reference()->Run(model->graph(), inputs)[0], 6e-7, 1e-6) == "");
  }
}

TEST_CASE("functions of two floats, on every pair of edge values") {
  for (const char* op :
       {"Add", "Div", "Equal", "Greater", "LessOrEqual", "Max", "Min", "Mul", "Sub"}) {
    CHECK(CpuMismatch(Format("g (float[23,1] a, float[23] b) => (y) {{ y = {}(a, b) }}", op),
                      {.feeds = {{"a", F32({23, 1}, kEdges)}, {"b", F32({23}, kEdges)}}}) == "");
  }
}

TEST_CASE("broadcasting, on one thread and on several") {
  const std::pair<const char*, const char*> shapes[] = {{"2,3,4", "1"},        {"2,1,5", "3,1"},
                                                        {"1", "1,1"},          {"70000", "1"},
                                                        {"300,1,7", "1,11,7"}, {"2,0,3", "3"}};
  for (const auto& [a, b] : shapes) {
    CHECK(CpuMismatch(Format(R"(g (float[{}] a, float[{}] b) => (y, z) <float two = {{2}}> {{
      d = Sub(a, b)  y = Sum(b, d, a)  z = Pow(d, two) }})",
                             a, b),
                      {.threads = 3}) == "");
  }
}

TEST_CASE("integers, masks and casts") {
  const NamedTensors feeds = {{"a", I64({6}, {7, -7, 7, -7, INT64_MIN, 0})},
                              {"b", I64({6}, {3, 3, -3, -3, -1, 5})}};
  CHECK(CpuMismatch(R"(
    g (int64[6] a, int64[6] b, bool[2,1] m, float[6] x) => (q, r, s, w, n, f, h, i, c) {
      q = Div(a, b)  r = Mod(a, b)  p = Mul(a, b)  s = Max(p, b)
      l = Less(a, b)  k = And(l, m)  n = Not(k)  w = Where(n, a, b)
      f = Cast<to=1>(n)  h = Cast<to=10>(x)  i = Cast<to=6>(b)
      axis = Constant<value_int=0>()  c = CumSum<reverse=1, exclusive=1>(b, axis) })",
                    {.feeds = feeds}) == "");
}

TEST_CASE("bad data is an error that names the node, on any thread") {
  Executor divide(CpuProgram(Parse("g (int64[N] a) => (y) { y = Div(a, a) }"), {}, {.threads = 2}));
  CHECK_ERROR(divide.Run({{Tensor::Zeros(DType::kInt64, {100000})}}),
              "Div 'y': integer division by zero");
  Executor gather(CpuProgram(Parse("g (float[3] x, int64[2] i) => (y) { y = Gather(x, i) }")));
  const std::vector<Datum> inputs = {F32({3}, {1, 2, 3}), I64({2}, {0, -4})};
  CHECK_ERROR(gather.Run(inputs), "(OutOfRange) Gather 'y': index -4");
}

TEST_CASE("reductions") {
  for (const char* op : {"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"}) {
    for (const char* axes : {"[0]", "[3]", "[1,2]", "[0,3]", "[0,1,2,3]", "[2]"}) {
      CHECK(CpuMismatch(Format(R"(g (float[3,70,1,21] x) => (y) {{
        axes = Constant<value_ints={}>()  y = {}<keepdims=0>(x, axes) }})",
                               axes, op),
                        {.threads = 2}) == "");
    }
  }
  CHECK(CpuMismatch(R"(g (float[23] x, float[4,9] t) => (y, a, b) {
    y = ReduceMax(x)  r = Round(t)  a = ArgMax(r)  b = ArgMin<axis=1, select_last_index=1>(r) })",
                    {.feeds = {{"x", F32({23}, kEdges)}}}) == "");
}

TEST_CASE("copies of elements of every width") {
  for (const char* type : {"float", "int64", "float16", "bool"}) {
    for (const char* copy :
         {"Transpose<perm=[2,0,1]>(x)", "Transpose<perm=[0,2,1]>(x)", "Transpose<perm=[1,0,2]>(x)",
          "Concat<axis=1>(x, x)", "Slice(x, from, to, axes, steps)", "Expand(x, wider)",
          "Tile(x, repeats)", "Pad(x, pads)", "Pad<mode=\"edge\">(x, pads)",
          "Pad<mode=\"reflect\">(x, pads)", "Pad<mode=\"wrap\">(x, pads)",
          "Gather<axis=2>(x, pairs)", "Gather(x, one)", "GatherND(x, pairs)",
          "GatherElements<axis=1>(x, picks)", "Trilu<upper=0>(x, one)", "Trilu(x, one)"}) {
      CHECK(CpuMismatch(Format(R"(
        g ({}[3,18,21] x, int64[2,2] pairs, int64[2,4,3] picks) => (y)
          <int64[2] from = {{-1,2}}, int64[2] to = {{-30,20}}, int64[2] axes = {{1,2}},
           int64[2] steps = {{-3,2}}, int64[4] wider = {{2,1,1,1}}, int64[3] repeats = {{2,1,3}},
           int64[6] pads = {{1,-2,3,0,4,-5}}, int64 one = {{1}}> {{ y = {} }})",
                               type, copy)) == "");
    }
  }
}

TEST_CASE("scatters, splits, fills and ranges") {
  CHECK(CpuMismatch(R"(
    g (float[3,5,4] x, float[2,4] u) => (s, a, b, c, d, f, r)
      <int64[2,2] at = {2,-1,0,3}, int64[2] size = {50,60}, float start = {1}, float end = {999}, float step = {0.25}> {
      n = Neg(x)  s = ScatterND(n, at, u)
      a, b = Split<axis=1, num_outputs=2>(n)  c, d = Split<num_outputs=2>(n)
      f = ConstantOfShape<value = int32[1] {7}>(size)  r = Range(start, end, step) })") == "");
}

TEST_CASE("resizing") {
  for (const char* attributes :
       {"mode=\"nearest\"", "mode=\"cubic\"",
        "mode=\"linear\", coordinate_transformation_mode=\"align_corners\""}) {
    CHECK(CpuMismatch(Format(R"(g (float[1,3,5,8] x) => (y) <int64[4] sizes = {{1,3,11,5}}> {{
      y = Resize<{}>(x, , , sizes) }})",
                             attributes)) == "");
  }
}

TEST_CASE("quantising and dequantising") {
  CHECK(CpuMismatch(R"(
    g (float[23] x, float[2,3,5] t) => (q, y)
      <float scale = {0.2}, uint8 zero = {100}, float[3] scales = {0.01,0.002,0.5}, int8[3] zeros = {-5,0,9}> {
      q = QuantizeLinear(x, scale, zero)
      p = QuantizeLinear(t, scales, zeros)  y = DequantizeLinear(p, scales, zeros) })",
                    {.feeds = {{"x", F32({23}, kEdges)}}}) == "");
}

TEST_CASE("empty operands give the evaluator's results") {
  CHECK(CpuMismatch(R"(g (float[2,0] a, float[0,3] b, float[2,3] c) => (p, s, j) {
    p = MatMul(a, b)  s = ReduceSum(a)  j = Concat<axis=1>(a, c) })",
                    {.may_fall_back = true}) == "");
}

}  // namespace
}  // namespace tenon::testing
