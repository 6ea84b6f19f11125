// The kernels on 8-bit levels. Every result must be the evaluator's to the last unit: sums are
// exact, and where a kernel folds scales together they are powers of two, which also makes ties.

#include <cmath>
#include <random>

#include "support/make_error.h"
#include "support/text.h"
#include "tests/backends/cpu_run.h"

namespace tenon::testing {
namespace {

// Inputs that `feeds` lacks take any level, if they are of 8 bits.
std::string Inexactness(const std::string& text, const Weights& weights = {},
                        NamedTensors feeds = {}, int threads = 2) {
  const auto model = ParseWithWeights(text, weights);
  for (const Value* input : model->graph().inputs()) {
    const DType dtype = input->dtype();
    if ((dtype == DType::kUInt8 || dtype == DType::kInt8) && !feeds.contains(input->name())) {
      feeds[input->name()] = Random(dtype, ToNumbers(input->type().shape.value()).value(),
                                    text.size() + feeds.size(), Lowest(dtype), Highest(dtype) + 1);
    }
  }
  const std::vector<Datum> inputs = SeededInputs(*model, {}, feeds);
  Executor executor(CpuProgram(model->Clone(), {{"cpu_layout_pass"}}, {.threads = threads}));
  const std::string launches = Launches(executor, inputs);
  std::string fault = launches.find('@') == launches.npos ? "" : "it fell back: " + launches;
  const std::vector<Datum> actual = executor.Run(inputs),
                           expected = Reference()->Run(model->graph(), inputs);
  for (size_t index = 0; index < expected.size(); ++index)
    fault += Mismatch(actual[index], expected[index], 0, 0);
  return fault.empty() ? "" : Format("{}\nin {}", fault, text);
}

std::string List(const Ints& numbers) {
  std::vector<std::string> texts;
  for (const int64_t number : numbers) texts.push_back(std::to_string(number));
  return "[" + Join(texts, ",") + "]";
}

class Dice {
 public:
  int64_t Between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine_() % (high - low + 1));
  }
  template <typename T>
  T OneOf(std::initializer_list<T> choices) {
    return choices.begin()[Between(0, std::ssize(choices) - 1)];
  }

 private:
  std::mt19937 engine_{19};  // NOLINT(cert-msc32-c,cert-msc51-cpp)
};

// A window of one to three axes, and an image that it fits in.
struct AnyWindow {
  AnyWindow(Dice& dice, int64_t channels, bool pads_less_than_kernel)
      : image{dice.Between(1, 2), channels} {
    const int64_t axes = dice.OneOf({1, 2, 2, 2, 3});
    Ints strides, dilations, pads(2 * axes);
    for (int64_t axis = 0; axis < axes; ++axis) {
      kernel.push_back(axes == 3 ? dice.Between(1, 3) : dice.OneOf({1, 2, 3, 3, 5}));
      strides.push_back(dice.OneOf({1, 1, 2, 3}));
      dilations.push_back(dice.OneOf({1, 1, 1, 2}));
      const int64_t most = pads_less_than_kernel ? kernel.back() - 1 : 3;
      pads[axis] = dice.Between(0, most);
      pads[axes + axis] = dice.Between(0, most);
      image.push_back((kernel.back() - 1) * dilations.back() +
                      dice.Between(1, axes == 1 ? 70 : 12 / axes));
    }
    attributes = Format("kernel_shape={}, strides={}, dilations={}, pads={}", List(kernel),
                        List(strides), List(dilations), List(pads));
  }

  Ints image;
  Ints kernel;
  std::string attributes;
};

Weight AnyLevels(const char* name, std::string_view type) {
  return type == "int8" ? Weight(name, -128, 128) : Weight(name, 0, 256);
}

TEST_CASE("integer convolutions of any geometry, types and zero points") {
  Dice dice;
  for (int round = 0; round < 120; ++round) {
    const bool depthwise = round % 2 == 0;
    const int64_t groups =
        depthwise ? dice.OneOf({2, 7, 16, 24, 33, 67}) : dice.OneOf({1, 1, 3, 8});
    const int64_t inputs = depthwise ? 1 : dice.Between(1, 6);
    const int64_t outputs =
        groups * (depthwise ? 1 : dice.OneOf({1, 2, 4, 17, 40 / static_cast<int>(groups)}));
    const AnyWindow window(dice, groups * inputs, false);
    Ints filters = window.kernel;
    filters.insert(filters.begin(), {outputs, inputs});
    const char *x = dice.OneOf({"uint8", "int8"}), *w = dice.OneOf({"uint8", "int8", "int8"});
    CHECK(Inexactness(
              Format("g ({0}{1} x, {0} xz, {2}{3} w, {2}[{4}] wz) => (y) {{ y = "
                     "ConvInteger<group={5}, {6}>(x, w{7}) }}",
                     x, List(window.image), w, List(filters), dice.OneOf({int64_t{1}, outputs}),
                     groups, window.attributes, dice.OneOf({"", ", xz", ", xz", ", xz, wz"})),
              {AnyLevels("w", w), AnyLevels("wz", w)}) == "");
  }
}

TEST_CASE("integer products of every height and width of tile") {
  Dice dice;
  for (const int rows : {1, 2, 3, 4, 5, 6, 7, 8, 13, 49, 75, 301}) {
    for (const int columns : {1, 15, 32, 41, 64, 131}) {
      const char* w = dice.OneOf({"uint8", "int8"});
      CHECK(Inexactness(Format("g (uint8[{0},{1}] x, uint8 xz, {2}[{1},{3}] w, {2}[{3}] wz) => (y) "
                               "{{ y = MatMulInteger(x, w, xz{4}) }}",
                               rows, dice.Between(1, 13), w, columns, dice.OneOf({"", ", wz"})),
                        {AnyLevels("w", w), AnyLevels("wz", w)}) == "");
    }
  }
}

TEST_CASE("integer sums do not saturate at the extremes") {
  for (const double weight : {-128, 127}) {
    for (const char* zeros : {"", ", xz", ", xz, wz"}) {
      const Weights weights = {
          {"m", weight, weight}, {"d", weight, weight}, {"wz", -1 - weight, -1 - weight}};
      CHECK(
          Inexactness(
              Format(
                  R"(g (uint8[7,4099] a, uint8[1,19,6,6] x, int8[4099,5] m, int8[19,1,5,5] d, int8 wz) => (p, c)
                                  <uint8 xz = {{1}}> {{ p = MatMulInteger(a, m{0})  c = ConvInteger<group=19, pads=[1,1,1,1]>(x, d{0}) }})",
                  zeros),
              weights,
              {{"a", Tensor::Full(DType::kUInt8, {7, 4099}, 255)},
               {"x", Tensor::Full(DType::kUInt8, {1, 19, 6, 6}, 255)}}) == "");
    }
  }
}

TEST_CASE("integer layers large enough to be shared among threads, and cut into blocks") {
  CHECK(
      Inexactness(
          R"(g (uint8[1,70,9,90] x, uint8[20,64] a, uint8 xz, int8[70,1,3,3] d, int8[20,35,1,1] w, uint8[64,600] m) => (y, c, p) {
    y = ConvInteger<group=70, pads=[1,1,1,1]>(x, d, xz)  c = ConvInteger<group=2>(x, w, xz)  p = MatMulInteger(a, m, xz) })",
          {AnyLevels("d", "int8"), AnyLevels("w", "int8"), AnyLevels("m", "uint8")}, {}, 3) == "");
}

TEST_CASE("every epilogue of an integer product") {
  Dice dice;
  for (int round = 0; round < 96; ++round) {
    const int channels = dice.OneOf({3, 16, 29, 48, 70}), listed = dice.OneOf({1, channels});
    const bool depthwise = round % 2 != 0, rounds = round / 2 % 2 != 0,
               makes_levels = round / 4 % 2 != 0;
    const int residual = round / 8 % 3;
    std::string attributes = Format("pads=[1,1,1,1], group={}", depthwise ? channels : 1);
    attributes += dice.OneOf({"", R"(, activation="Relu")",
                              R"(, activation="Clip", activation_min=-7.25, activation_max=20.25)",
                              R"(, activation="LeakyRelu", activation_alpha=0.25)"});
    if (rounds) attributes += ", sum_scale=0.25, sum_zero_point=121";
    if (residual == 2) attributes += ", residual_scale=0.125, residual_zero_point=77";
    if (makes_levels)
      attributes += Format(", y_scale=0.5, y_zero_point={}", dice.OneOf({0, 101, 255}));
    std::vector<double> scales(listed);
    for (double& scale : scales) scale = std::ldexp(1, -static_cast<int>(dice.Between(3, 6)));
    CHECK(
        Inexactness(
            Format(
                R"(g (uint8[1,{0},3,5] x, uint8 xz, int8[{1},{2},3,3] w, float[{3}] s, int8[{3}] b, uint8[1,{1},3,5] r, uint8[256] t) => (y) {{
                          bias = Cast<to=1>(b)  reals = Cast<to=1>(r)  y = tenon.QuantizedConv<{4}>(x, w, xz, , s, bias{5}) }})",
                depthwise ? channels : 2, channels, depthwise ? 1 : 2, listed, attributes,
                std::string(residual == 2   ? ", r"
                            : residual == 1 ? ", reals"
                                            : "") +
                    (makes_levels && round % 5 < 2 ? residual == 0 ? ", , t" : ", t" : "")),
            {{"w", -4, 5}, {"b", -30, 10}},
            {{"s", Tensor::FromDoubles(DType::kFloat32, {listed}, scales)}}) == "");
  }
}

TEST_CASE("sums beyond int32 once scaled take the end levels, and a residual may be x itself") {
  CHECK(
      Inexactness(
          R"(g (uint8[9,70] x, int8[70,70] w, uint8[256] t) => (y, z) <uint8 xz = {128}, float[1] huge = {1e12}, float[1] s = {0.0078125}> {
    y = tenon.QuantizedMatMul<y_scale=1.0, y_zero_point=9>(x, w, xz, , huge)
    l = tenon.Lookup(x, t)
    z = tenon.QuantizedMatMul<y_scale=4.0, y_zero_point=99, residual_scale=1.0>(l, w, xz, , s, , l) })",
          {AnyLevels("w", "int8")}) == "");
}

TEST_CASE("MaxPool of levels") {
  Dice dice;
  for (int round = 0; round < 30; ++round) {
    const AnyWindow window(dice, dice.OneOf({1, 5, 64, 70}), true);
    CHECK(Inexactness(Format("g (uint8{} x) => (y) {{ y = MaxPool<{}, ceil_mode={}>(x) }}",
                             List(window.image), window.attributes, round % 2)) == "");
  }
}

TEST_CASE("tables, means and arithmetic of levels") {
  CHECK(Inexactness("g (uint8[3,1111] x, uint8[256] t) => (y) { y = tenon.Lookup(x, t) }") == "");
  for (const char* shape : {"[2,70,4,4]", "[1,3,32,32]", "[2,130,1]"}) {
    CHECK(Inexactness(Format("g (uint8{} x) => (y) {{ y = "
                             "tenon.QuantizedGlobalAveragePool<x_scale=0.25, x_zero_point=3>(x) }}",
                             shape)) == "");
  }
  for (const char* op : {R"("Add")", R"("Sub", activation="Relu")",
                         R"("Mul", activation="Clip", activation_max=6.0)"}) {
    for (const char* shape : {"[2,83,3,5]", "[2,83,1,1]", "[83,3,5]", "[5]", "[1]"}) {
      CHECK(Inexactness(Format(
                R"(g (uint8[2,83,3,5] x, uint8{} b) => (y) {{ a = MaxPool<kernel_shape=[1,1]>(x)
        y = tenon.QuantizedBinary<op={}, a_scale=0.03, a_zero_point=120, b_scale=0.03, b_zero_point=99, y_scale=0.06, y_zero_point=131>(a, b) }})",
                shape, op)) == "");
    }
  }
}

TEST_CASE("a few planes of bytes are interleaved") {
  for (const char* shape : {"[2,2,5]", "[2,2,37]", "[1,3,16]", "[2,3,30001]", "[2,4,19]"})
    CHECK(Inexactness(Format("g (uint8{} x) => (y) {{ y = Transpose<perm=[0,2,1]>(x) }}", shape)) ==
          "");
}

TEST_CASE("quantising rounds as a division does, beside every tie") {
  for (const float scale : {0.1f, 0.0137f, 3.f, 1.9999999f, 7e-12f, 1e-38f}) {
    std::vector<double> values = {NAN, INFINITY, -INFINITY, 3e38, -3e38};
    for (int level = -300; level < 300; ++level) {
      const float tie = (static_cast<float>(level) + 0.5f) * scale;
      values.insert(values.end(),
                    {std::nextafter(tie, -INFINITY), tie, std::nextafter(tie, INFINITY)});
    }
    CHECK(Inexactness(
              Format(
                  R"(g (float[{}] x, float s) => (u, i, d) <uint8 uz = {{33}}, int8 iz = {{101}}> {{
      u = QuantizeLinear(x, s, uz)  i = QuantizeLinear(x, s, iz)  d = DequantizeLinear(i, s, iz) }})",
                  values.size()),
              {},
              {{"x", Tensor::FromDoubles(DType::kFloat32, {std::ssize(values)}, values)},
               {"s", Tensor::Scalar(DType::kFloat32, scale)}}) == "");
  }
  CHECK(Inexactness("g (float[70001] x) => (q, s, z) { q, s, z = DynamicQuantizeLinear(x) }") ==
        "");
}

TEST_CASE("malformed operators on levels are refused") {
  const auto parse = [](const char* node) {
    Parse(Format(
        "g (uint8[2,3] x, int8[3,3] w, float[1] s, uint8[256] t, float[2,3] f) => (y) {{ y = {} }}",
        node));
  };
  CHECK_ERROR(parse("tenon.Lookup(f, t)"), "operand 0 must be uint8");
  CHECK_ERROR(parse("tenon.Lookup(x, x)"), "the table must be uint8[256]");
  CHECK_ERROR(parse("tenon.QuantizedMatMul(x, w, , , s, , , t)"), "no 'y_scale'");
  CHECK_ERROR(parse("tenon.QuantizedMatMul(x, w, , , s, , x)"), "the residual is uint8");
  CHECK_ERROR(parse("tenon.QuantizedMatMul<residual_scale=1.0>(x, w, , , s)"), "but no residual");
  CHECK_ERROR(parse("tenon.QuantizedMatMul<y_scale=0.0>(x, w, , , s)"), "'y_scale' is 0");
  CHECK_ERROR(parse("tenon.QuantizedMatMul<y_scale=1.0, y_zero_point=256>(x, w, , , s)"),
              "no uint8");
  CHECK_ERROR(
      parse(R"(tenon.QuantizedBinary<op="Div", a_scale=1.0, b_scale=1.0, y_scale=1.0>(x, x))"),
      "must be Add, Sub or Mul");
}

}  // namespace
}  // namespace tenon::testing
