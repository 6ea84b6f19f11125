// Convolutions, products, pools, norms and recurrent cells against the evaluator. Sizes are chosen
// to leave ragged ends in every vector width and tile.

#include <cmath>

#include "support/make_error.h"
#include "tests/backends/cpu_run.h"

namespace tenon::testing {
namespace {

// With the weights as inputs, as constants, and on three threads.
std::string InEveryForm(const std::string& text, const Weights& weights) {
  return CpuMismatch(text) + CpuMismatch(text, {.weights = weights, .threads = 3});
}

struct Layer {
  const char* x;
  const char* w;
  const char* attributes;
};

TEST_CASE("convolutions") {
  const Layer layers[] = {
      {"2,3,17,15", "16,3,3,3", "pads=[1,1,1,1], strides=[2,2]"},
      {"1,16,9,11", "16,16,3,3", "pads=[0,2,1,0]"},
      {"1,16,12,12", "16,16,3,3", "pads=[1,1,1,1]"},
      {"1,24,7,7", "16,24,1,1", "strides=[2,1]"},
      {"1,16,9,9", "16,1,5,5", "group=16, pads=[2,2,2,2], strides=[2,2]"},
      {"1,16,10,19", "16,1,3,3", "group=16, pads=[1,0,1,2]"},
      {"1,8,6,6", "16,1,3,3", "group=8"},
      {"1,16,6,6", "16,8,3,3", "group=2"},
      {"1,6,8,8", "16,3,2,3", "group=2, dilations=[2,1], auto_pad=\"SAME_LOWER\""},
      {"1,5,6,6", "16,5,3,3", "pads=[4,4,4,4]"},
      {"2,19,13,18", "16,19,3,3", "pads=[2,0,1,1]"},
      {"1,16,40,38", "16,16,3,3", "pads=[1,1,1,1]"},
      {"1,16,48,40", "16,4,3,3", "group=4, pads=[1,0,2,1], dilations=[1,2]"},
      {"1,16,5,9,8", "16,1,2,3,3", "group=16, pads=[3,1,4,0,1,4], dilations=[1,2,3]"},
      {"1,450,4,5", "16,450,1,2", "dilations=[1,2]"},
      {"2,7,33", "16,7,5", "dilations=[3], pads=[6,6]"},
      {"1,2,5,6,4", "16,2,2,3,1", "pads=[1,0,0,0,1,0]"},
  };
  for (const auto& [x, w, attributes] : layers) {
    CHECK(InEveryForm(
              Format("g (float[{}] x, float[{}] w, float[16] b) => (y) {{ y = Conv<{}>(x, w, b) }}",
                     x, w, attributes),
              {"w", "b"}) == "");
  }
}

TEST_CASE("every activation through a fused convolution and a fully connected layer") {
  for (const char* activation :
       {"Relu(s)", "Clip(s, low, high)", "Clip(s, high, low)", "Clip(s, low)",
        "LeakyRelu<alpha=0.3>(s)", "Elu<alpha=0.7>(s)", "Sigmoid(s)", "Tanh(s)",
        "HardSigmoid<alpha=0.4, beta=0.3>(s)", "HardSwish(s)", "Swish<alpha=1.5>(s)", "Gelu(s)",
        "Gelu<approximate=\"tanh\">(s)"}) {
    for (const char* product : {"Conv<pads=[2,0,0,2]>(x, w)", "MatMul(x, m)"}) {
      const std::string text = Format(R"(
        g (float[1,8,5,7] x, float[8,8,3,3] w, float[7,7] m, float[1,8,5,7] r) => (y)
          <float low = {{-0.5}}, float high = {{1.5}}> {{
          p = {}  t = Neg(r)  s = Add(t, p)  y = {} }})",
                                      product, activation);
      CHECK(CpuMismatch(text, {.weights = {"w", "m"}, .opset = 24}) == "");
    }
  }
}

TEST_CASE("a residual and an activation through every convolution algorithm") {
  const Layer layers[] = {{"1,72,13,14", "72,1,3,3", "group=72"},
                          {"1,20,13,14", "20,20,3,3", "group=1"},
                          {"1,8,50,50", "8,8,3,3", "group=1"},
                          {"1,40,5,6", "40,20,3,3", "group=2"}};
  for (const auto& [x, w, attributes] : layers) {
    for (const char* activation : {"Relu", "Tanh"}) {
      CHECK(CpuMismatch(Format(R"(g (float[{0}] x, float[{1}] w, float[{0}] r) => (y) {{
        c = Conv<{2}, pads=[1,1,1,1]>(x, w)  n = Neg(r)  s = Add(c, n)  y = {3}(s) }})",
                               x, w, attributes, activation),
                        {.weights = {"w"}, .threads = 2}) == "");
    }
  }
}

TEST_CASE("NaN passes through a fused Relu") {
  for (const auto& [channels, group] : {std::pair(12, 1), {8, 1}, {8, 8}}) {
    Tensor x = Random(DType::kFloat32, {1, channels, 50, 50}, 1);
    x.mutable_data<float>()[777] = NAN;
    CHECK(CpuMismatch(Format(R"(g (float[1,{0},50,50] x, float[{0},{1},3,3] w) => (y) {{
      c = Conv<group={2}>(x, w)  y = Relu(c) }})",
                             channels, channels / group, group),
                      {.weights = {"w"}, .feeds = {{"x", x}}}) == "");
  }
}

TEST_CASE("a residual that is read again, or is also the input, is not overwritten") {
  CHECK(CpuMismatch(R"(
    g (float[1,8,6,6] x, float[8,8,3,3] w) => (y) {
      a = Conv<pads=[1,1,1,1]>(x, w)
      b = Conv<pads=[1,1,1,1]>(a, w)  c = Add(b, a)
      d = Conv<pads=[1,1,1,1]>(x, w)  e = Add(d, c)
      y = Sub(e, c) })",
                    {.weights = {{"w", -0.2, 0.2}}}) == "");
}

TEST_CASE("transposed convolutions") {
  const Layer layers[] = {
      {"2,5,4,3", "5,6,3,3", "strides=[2,2], pads=[1,0,1,2], output_padding=[1,1]"},
      {"1,4,3,9", "4,3,1,5", "group=2, strides=[1,2], pads=[0,2,0,2]"},
      {"1,6,7,4", "6,1,3,3", "group=6, dilations=[2,1], pads=[4,1,4,1]"},
      {"1,20,33", "20,6,16", "strides=[8], pads=[4,4]"},
      {"1,2,2,3,2", "2,6,2,2,2", "strides=[3,1,2], output_shape=[6,4,4]"},
  };
  for (const auto& [x, w, attributes] : layers) {
    CHECK(InEveryForm(Format("g (float[{}] x, float[{}] w, float[6] b) => (y) {{ y = "
                             "ConvTranspose<{}>(x, w, b) }}",
                             x, w, attributes),
                      {"w", "b"}) == "");
  }
}

TEST_CASE("matrix products") {
  const std::pair<const char*, const char*> shapes[] = {
      {"1,1", "1,1"},      {"7,5", "5,9"},        {"1,70", "70,131"},   {"150,400", "400,17"},
      {"9,33", "33,200"},  {"5", "5,3"},          {"4,5", "5"},         {"5", "2,5,3"},
      {"2,3,4,5", "5,50"}, {"2,1,4,5", "3,5,18"}, {"2,26,9", "2,9,70"}, {"3,5", "1,1,5,2"}};
  for (const auto& [a, b] : shapes) {
    CHECK(InEveryForm(Format("g (float[{}] a, float[{}] b) => (y) {{ y = MatMul(a, b) }}", a, b),
                      {"b"}) == "");
  }
  for (const char* c : {"19", "1,19", "7,1", "7,19", "1"}) {
    CHECK(InEveryForm(Format(R"(
      g (float[7,10] a, float[10,7] at, float[10,19] b, float[19,10] bt, float[{}] c) => (y, z) {{
        y = Gemm<transB=1>(a, bt, c)
        z = Gemm<transA=1, alpha=0.5, beta=-2.0>(at, b, c) }})",
                             c),
                      {"b", "bt", "c"}) == "");
  }
}

TEST_CASE("pools") {
  constexpr const char* kCountsPads =
      "AveragePool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1], ceil_mode=1, "
      "count_include_pad=1>";
  for (const char* x : {"2,16,9,10", "1,5,9,10"}) {
    for (const char* pool :
         {"MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>",
          "MaxPool<kernel_shape=[2,3], dilations=[2,2], strides=[2,2], ceil_mode=1>",
          "AveragePool<kernel_shape=[3,2], pads=[2,0,1,1]>", kCountsPads, "GlobalAveragePool",
          "GlobalMaxPool"}) {
      CHECK(CpuMismatch(Format("g (float[{}] x) => (y) {{ y = {}(x) }}", x, pool),
                        {.threads = 3}) == "");
    }
  }
  CHECK(CpuMismatch(R"(g (float[1,3,11] a, float[1,2,4,5,6] b) => (y, z) {
    y = MaxPool<kernel_shape=[4], strides=[3]>(a)
    z = AveragePool<kernel_shape=[2,3,2], pads=[1,1,0,0,1,1]>(b) })") == "");
}

TEST_CASE("normalisations and softmax") {
  CHECK(CpuMismatch(R"(
    g (float[2,6,5,37] x, float[6] s, float[6] b, float[6] v, float[37] g, float[5,37] h)
      => (bn, in, ln, ln2, rms, gn, s0, s1, s3) {
      bn = BatchNormalization(x, s, b, b, v)
      in = InstanceNormalization(x, s, b)
      ln = LayerNormalization(x, g, g)
      ln2 = LayerNormalization<axis=2>(x, g)
      rms = RMSNormalization<axis=2>(x, h)
      gn = GroupNormalization<num_groups=3>(x, s, b)
      s0 = Softmax<axis=0>(x)  s1 = LogSoftmax<axis=1>(x)  s3 = Softmax(x) })",
                    {.weights = {Positive("v")}, .opset = 23}) == "");
}

TEST_CASE("normalisations of a large image with its channels last, far from zero") {
  CHECK(CpuMismatch(R"(
    g (float[2,18,23,31] x, float[18] s, float[18] b) => (in, gn, near, all) <float far = {30}> {
      p = MaxPool<kernel_shape=[1,2]>(x)  c = Add(p, far)
      in = InstanceNormalization(c, s, b)  gn = GroupNormalization<num_groups=3>(c, s, b)
      near = LRN<size=4, alpha=0.5, bias=2.0>(p)  all = LRN<size=41, beta=0.6>(c) })",
                    {.threads = 2}) == "");
}

TEST_CASE("blocks between depth and space") {
  CHECK(CpuMismatch(R"(
    g (float[2,18,6,9] x, int64[1,8,2,3] k) => (dcr, crd, deep, pooled, ints) {
      dcr = DepthToSpace<blocksize=3>(x)  crd = DepthToSpace<blocksize=3, mode="CRD">(x)
      deep = SpaceToDepth<blocksize=3>(x)  ints = DepthToSpace<blocksize=2>(k)
      p = MaxPool<kernel_shape=[1,4]>(x)  pooled = SpaceToDepth<blocksize=2>(p) })") == "");
}

TEST_CASE("softmax of large numbers and of masks") {
  const Tensor x = F32({2, 3}, {10000, 10001, 9000, -1e38, 0, -INFINITY});
  CHECK(CpuMismatch("g (float[2,3] x) => (y, z) { y = Softmax(x) z = LogSoftmax(x) }",
                    {.feeds = {{"x", x}}}) == "");
}

TEST_CASE("recurrent cells") {
  const NamedTensors feeds = {{"n", Tensor::FromInts(DType::kInt32, {3}, {4, 0, 2})}};
  const auto check = [&](int gates, const char* results, const char* call) {
    const std::string text = Format(R"(
      g (float[4,3,5] x, float[2,{0},5] w, float[2,{0},11] r, float[2,{1}] b, int32[3] n,
         float[2,3,11] h, float[2,3,11] c) => ({2}) {{ {2} = {3} }})",
                                    gates * 11, gates * 22, results, call);
    CHECK(CpuMismatch(text, {.feeds = feeds}) == "");
    CHECK(CpuMismatch(text, {.weights = {"w", "r", "b"}, .feeds = feeds}) == "");
  };
  check(4, "y, yh, yc", R"(LSTM<direction="bidirectional", hidden_size=11>(x, w, r, b, n, h, c))");
  check(4, "y", R"(LSTM<direction="bidirectional", hidden_size=11>(x, w, r))");
  check(3, "y, yh", R"(GRU<direction="bidirectional", hidden_size=11>(x, w, r, b, n, h))");
  check(
      3, "y, yh",
      R"(GRU<direction="bidirectional", hidden_size=11, linear_before_reset=1>(x, w, r, b, n, h))");
}

TEST_CASE("operators between convolutions work in the convolutions' layout") {
  for (const char* between :
       {"m = BatchNormalization(c, v, v, v, v)",
        "m = PRelu(c, slope)",
        "m = Mul(plane, c)",
        "m = Sub(c, x)",
        "m = Max(c, x, slope)",
        "k = Less(c, x)  m = Where(k, c, slope)",
        "p = GlobalAveragePool(c)  q = Sigmoid(p)  m = Mul(c, q)",
        "p = ReduceMax(c, last)  m = Add(p, c)",
        "m = Concat<axis=3>(c, x, c)",
        "p = Concat<axis=1>(c, x)  o, m = Split<axis=1, num_outputs=2>(p)",
        "m = Pad<mode=\"reflect\">(c, pads)",
        "m = Resize<mode=\"linear\">(c, , scales)",
        "m = Transpose<perm=[0,1,3,2]>(c)",
        "p = Cast<to=10>(c)  m = Cast<to=1>(p)",
        "m = MaxPool<kernel_shape=[2,2]>(c)",
        "p = ReduceMean(c, second)  m = Sub(c, p)",
        "m = Slice(c, second, last, last)",
        "m = InstanceNormalization(c, v, v)",
        "m = GroupNormalization<num_groups=4>(c, v, v)",
        "p = Concat<axis=1>(c, x, x, c)  m = DepthToSpace<blocksize=2>(p)",
        "p = Concat<axis=1>(c, x, x, c)  m = DepthToSpace<blocksize=2, mode=\"CRD\">(p)",
        "q, s, z = DynamicQuantizeLinear(x)  d = DequantizeLinear(q, s, z)  m = Add(c, d)"}) {
    CHECK(CpuMismatch(Format(R"(
      g (float[2,16,5,6] x, float[16,16,1,1] w, float[16] v, float[16,1,1] slope, float[2,1,5,6] plane) => (y)
        <int64[1] last = {{-1}}, int64[1] second = {{1}},
         int64[8] pads = {{0,0,1,2,0,0,3,0}}, float[4] scales = {{1,1,2,1.5}}> {{
        c = Conv(x, w)  {}  y = Conv(m, w) }})",
                             between),
                      {.weights = {{"w", -0.05, 0.05}, Positive("v"), "slope"}}) == "");
  }
}

TEST_CASE("other 16-bit operators are computed in float32") {
  const auto model = ParseWithWeights(R"(
    g (float16[1,8,4,4] x, float16[8,8,1,1] w, bfloat16[5] b) => (y, z) {
      c = Conv(x, w)  y = Relu(c)  z = Exp(b) })",
                                      {"w"});
  const std::vector<Datum> inputs = SeededInputs(*model);
  const auto program = CpuProgram(model->Clone(), {{"cpu_layout_pass"}});
  CHECK(program->fallbacks().empty());
  CHECK(Mismatches(Executor(program).Run(inputs), Reference()->Run(model->graph(), inputs), 2e-2) ==
        "");
}

}  // namespace
}  // namespace tenon::testing
