// Every shape of register tile, in every arithmetic, against the evaluator.

#include <cmath>

#include "support/make_error.h"
#include "tests/backends/cpu_run.h"

namespace tenon::testing {
namespace {

TEST_CASE("a product of any few rows and columns, packed or in place") {
  for (const int rows : {1, 2, 3, 5, 7, 9, 13, 17}) {
    for (const int columns : {1, 3, 8, 16, 21, 40, 64, 83}) {
      const std::string text = Format(R"(
        g (float[{0},11] x, float[11,{1}] w, float[{1}] b, float[{0},{1}] r) => (y) {{
          p = MatMul(x, w)  q = Add(p, b)  n = Neg(r)  s = Add(q, n)  y = Relu(s) }})",
                                      rows, columns);
      CHECK(CpuMismatch(text) == "");
      CHECK(CpuMismatch(text, {.weights = {"w", "b"}}) == "");
    }
  }
}

TEST_CASE("a long product is shared in pieces, by rows, by columns or by both") {
  for (const char* operands :
       {"float[410,50] x, float[50,70] w", "float[9,800] x, float[800,420] w",
        "float[149,20] x, float[20,330] w"}) {
    CHECK(CpuMismatch(Format("g ({}) => (y) {{ y = MatMul(x, w) }}", operands),
                      {.weights = {"w"}, .threads = 2}) == "");
  }
}

TEST_CASE("three colours are interleaved, and a large image is pooled row by row") {
  CHECK(CpuMismatch(R"(
    g (float[2,3,37,41] x, float[20,3,1,1] w) => (c, y, z) {
      c = Conv(x, w)  y = GlobalAveragePool(c)  z = GlobalMaxPool(c) })",
                    {.weights = {"w"}, .threads = 2}) == "");
}

TEST_CASE("convolutions with one output to a group") {
  for (const char* layer :
       {"(float[1,8,9,11] x, float[1,8,5,5] w, float[1] b) => (y) { c = Conv<pads=[2,1,0,2]>",
        "(float[2,1,90] x, float[1,1,37] w, float[1] b) => (y) { c = Conv<strides=[2]>",
        "(float[1,9,7,7] x, float[3,3,2,2] w, float[3] b) => (y) { c = Conv<group=3, "
        "dilations=[1,2]>"}) {
    CHECK(CpuMismatch(Format("g {}(x, w, b)  y = Sigmoid(c) }}", layer), {.weights = {"w", "b"}}) ==
          "");
  }
}

TEST_CASE("depthwise windows of each usual size, with a residual that is overwritten") {
  for (const auto& [taps, stride] : {std::pair(3, 1), {3, 2}, {5, 1}, {5, 2}, {7, 1}}) {
    for (const auto& [channels, width] : {std::pair(16, 4), {32, 13}, {19, 16}}) {
      const std::string conv =
          Format("Conv<group={0}, strides=[1,{1}], pads=[{2},{2},{2},{2}]>(x, w, b)", channels,
                 stride, taps / 2);
      const std::string operands =
          Format("float[1,{0},3,{1}] x, float[{0},1,{2},{2}] w, float[{0}] b", channels,
                 width * stride, taps);
      CHECK(CpuMismatch(Format("g ({}) => (y) {{ y = {} }}", operands, conv)) == "");
      CHECK(CpuMismatch(Format("g ({0}) => (y) {{ r = {1}  c = {1}  s = Add(c, r)  y = Relu(s) }}",
                               operands, conv),
                        {.weights = {"w", "b"}}) == "");
    }
  }
}

TEST_CASE("integer products are exact, past the whole numbers of float32") {
  const char* layers[] = {
      "(uint8[7,1001] x, uint8 xz, uint8[1001,21] w, uint8[21] wz) => (y) { y = MatMulInteger",
      "(uint8[2,1,1001] x, uint8 xz, uint8[1001,70] w, uint8 wz) => (y) { y = MatMulInteger",
      "(uint8[2,6,7,5] x, uint8 xz, uint8[10,3,3,2] w, uint8[10] wz) => (y) {"
      "  y = ConvInteger<group=2, pads=[1,0,2,1], strides=[2,1]>",
      "(uint8[1,130,15] x, uint8 xz, uint8[17,130,7] w, uint8 wz) => (y) {"
      "  y = ConvInteger<pads=[3,3]>"};
  for (const char* layer : layers) {
    const auto model =
        ParseWithWeights(Format("g {}(x, w, xz, wz) }}", layer), {{"w", 200, 256}, {"wz", 0, 9}});
    const Ints shape = model->graph().inputs()[0]->type().FixedShape().value();
    const std::vector<Datum> inputs = {Random(DType::kUInt8, shape, 1, 0, 60),
                                       Tensor::Scalar(DType::kUInt8, 255)};
    const auto program = CpuProgram(model->Clone(), {}, {.threads = 2});
    CHECK(program->fallbacks().empty());
    CHECK(Mismatch(Executor(program).Run(inputs)[0], Reference()->Run(model->graph(), inputs)[0], 0,
                   0) == "");
  }
}

TEST_CASE("bfloat16 layers run on their own weights, with no Cast") {
  const auto check = [](const char* operands, const char* product, const char* launches) {
    const auto model = ParseWithWeights(
        Format("g ({}) => (y) {{ p = {}  s = Add(p, r)  y = Relu(s) }}", operands, product),
        {"w", "b"}, 22);
    const std::vector<Datum> inputs = SeededInputs(*model);
    Executor executor(CpuProgram(model->Clone(), {{"conv_elementwise_add_act_fuse_pass"},
                                                  {"fc_elementwise_add_act_fuse_pass"}}));
    CHECK(Launches(executor, inputs) == launches);
    CHECK(Mismatch(executor.Run(inputs)[0], Reference()->Run(model->graph(), inputs)[0], 4e-2,
                   2e-2) == "");
  };
  check("bfloat16[9,37] x, bfloat16[37,43] w, bfloat16[43] b, bfloat16[9,43] r", "Gemm(x, w, b)",
        "tenon.FullyConnected");
  check("bfloat16[1,6,5,5] x, bfloat16[20,3,3,3] w, bfloat16[20] b, bfloat16[1,20,5,5] r",
        "Conv<group=2, pads=[1,1,1,1]>(x, w, b)",
        "tenon.Reorder tenon.Reorder tenon.FusedConv tenon.Reorder");
}

TEST_CASE("pairs in tiles of every shape") {
  for (const int rows : {1, 2, 5, 11, 17}) {
    for (const int columns : {3, 24, 41, 80}) {
      CHECK(
          CpuMismatch(Format("g (int8[{},9] x, int8[9,{}] w) => (y) {{ y = MatMulInteger(x, w) }}",
                             rows, columns),
                      {.weights = {{"w", -128, 128}}}) == "");
      const auto model = ParseWithWeights(
          Format("g (bfloat16[{},9] x, bfloat16[9,{}] w) => (y) {{ y = MatMul(x, w) }}", rows,
                 columns),
          {"w"});
      const std::vector<Datum> inputs = SeededInputs(*model);
      Executor executor(CpuProgram(model->Clone(), {{"fc_elementwise_add_act_fuse_pass"}}));
      CHECK(Mismatches(executor.Run(inputs), Reference()->Run(model->graph(), inputs), 2e-2) == "");
    }
  }
}

TEST_CASE("a Cast to bfloat16 rounds ties to even, and keeps NaN and the infinities") {
  std::vector<double> values = {1 + 0x1p-8, 1 + 0x3p-8, 1 + 0x1.1p-8, 3.4e38,
                                -INFINITY,  NAN,        1e-40,        -0.0};
  values.resize(2000, 0.3);
  CHECK(CpuMismatch("g (float[2000] x) => (y) { h = Cast<to=16>(x)  y = Cast<to=1>(h) }",
                    {.feeds = {{"x", Tensor::FromDoubles(DType::kFloat32, {2000}, values)}}}) ==
        "");
}

TEST_CASE("a fully connected layer's packed weights take the place of the originals") {
  const auto model =
      ParseWithWeights("g (float[N,40] x, float[40,37] w) => (y) { y = MatMul(x, w) }", {"w"});
  const auto program = CpuProgram(model->Clone(), {{"fc_elementwise_add_act_fuse_pass"}});
  const std::vector<Datum> inputs = SeededInputs(*model),
                           expected = Reference()->Run(model->graph(), inputs);
  CHECK(Mismatches(Executor(program).Run(inputs), expected) == "");
  CHECK(program->packed_bytes() == 0);
  REQUIRE(program->model().Constants().size() == 1);
  CHECK(program->model().Constants()[0]->rank() == 3);
  // The graph that runs is still one that the evaluator can run.
  CHECK(Mismatches(Reference()->Run(program->model().graph(), inputs), expected) == "");
}

}  // namespace
}  // namespace tenon::testing
