// Seeded layers of every kind. They take minutes, and run only with --no-skip.

#include <random>

#include "support/make_error.h"
#include "support/text.h"
#include "tests/backends/gpu/tiled/layers.h"

namespace tenon::testing {
namespace {

class Dice {
 public:
  int64_t Between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine_() % (high - low + 1));
  }
  // Half of them are whole vectors.
  int64_t Size(int64_t most) { return Toss() ? Between(1, most) : 4 * Between(1, (most + 3) / 4); }
  bool Toss() { return Between(0, 1) == 1; }
  std::string Maybe(const std::string& text) { return Toss() ? text : ""; }
  std::string List(int64_t count, int64_t low, int64_t high) {
    std::vector<std::string> numbers(count);
    for (std::string& number : numbers) number = std::to_string(Between(low, high));
    return Join(numbers, ",");
  }

 private:
  std::mt19937_64 engine_{1};
};

Layer Product(Dice& dice) {
  const int64_t m = dice.Size(dice.Toss() ? 8 : 700), n = dice.Size(500), k = dice.Size(150);
  if (dice.Toss()) {
    const Ints batch = {dice.Between(1, 2), dice.Between(1, 3)};
    return {"MatMul", {Format("{},1,{},{}", batch[0], m, k), Format("{},{},{}", batch[1], k, n)}};
  }
  const bool a = dice.Toss(), b = dice.Toss();
  return {Format("Gemm<transA={:d}, transB={:d}>", a, b),
          {Format("{},{}", a ? k : m, a ? m : k), Format("{},{}", b ? n : k, b ? k : n),
           Format("{}", n)}};
}

Layer Windowed(Dice& dice, const std::string& op) {
  const bool pools = op.ends_with("Pool");
  const int64_t axes = dice.Between(1, 3), groups = dice.Toss() ? 1 : dice.Size(4);
  const int64_t inputs = dice.Size(dice.Toss() ? 2 : 20), outputs = dice.Size(dice.Toss() ? 2 : 40);
  const std::string kernel = dice.List(axes, pools ? 2 : 1, 3);
  std::string text = dice.Maybe("~") + op + "<kernel_shape=[" + kernel + "]";
  text += dice.Maybe(Format(", strides=[{}]", dice.List(axes, 1, 3)));
  text += dice.Maybe(Format(", dilations=[{}]", dice.List(axes, 1, 2)));
  text += dice.Maybe(Format(", pads=[{}]", dice.List(2 * axes, 0, pools ? 1 : 2)));
  text += pools ? dice.Maybe(", ceil_mode=1") : Format(", group={}", groups);
  if (op == "AveragePool") text += dice.Maybe(", count_include_pad=1");
  std::string x = dice.Maybe("~");
  x += Format("{},{},", dice.Between(1, 2), groups * inputs);
  x += dice.List(axes, 5, axes == 3 ? 8 : 20);
  if (pools) return {text + ">", {x}, op == "MaxPool" ? 2 : 1};
  const std::string w = op == "Conv" ? Format("{},{},{}", groups * outputs, inputs, kernel)
                                     : Format("{},{},{}", groups * inputs, outputs, kernel);
  return {text + ">", {x, dice.Maybe("=") + w, Format("{}", groups * outputs)}};
}

Layer Attention(Dice& dice) {
  const int64_t heads = dice.Size(40), queries = dice.Size(80), keys = dice.Size(140);
  const int64_t depth = dice.Size(80), value_depth = dice.Size(140);
  const bool keys_last = dice.Toss(), values_last = dice.Toss();
  return {
      Format(R"(tenon.MultiHeadAttention<k_axes="{}", v_axes="{}", y_axes="{}",
                    steps=["Mul", "Max", "Keep"]>)",
             keys_last ? "hds" : "shd", values_last ? "ds" : "sd", dice.Toss() ? "sbd" : "bhsd"),
      {Format("2,{},{},{}", heads, queries, depth),
       keys_last ? Format("{},{},{}", heads, depth, keys) : Format("{},{},{}", keys, heads, depth),
       values_last ? Format("{},{}", value_depth, keys) : Format("{},{}", keys, value_depth),
       Format("{},1,1", heads), Format("{}", keys), Format("?{},{}", queries, keys), "=1"}};
}

void Sweep(int programs, const std::function<Layer(Dice&)>& make) {
  constexpr int kLayersPerProgram = 8;
  Dice dice;
  for (int program = 0; program < programs; ++program) {
    std::vector<Layer> layers(kLayersPerProgram);
    for (Layer& layer : layers) layer = make(dice);
    CHECK(LayerFaults(layers) == "");
  }
}

TEST_CASE("sweep of products" * doctest::skip()) { Sweep(4, Product); }

TEST_CASE("sweep of attention" * doctest::skip()) { Sweep(2, Attention); }

TEST_CASE("sweep of convolutions" * doctest::skip()) {
  for (const char* op : {"Conv", "ConvTranspose"}) {
    Sweep(5, [&](Dice& dice) { return Windowed(dice, op); });
  }
}

TEST_CASE("sweep of pools" * doctest::skip()) {
  for (const char* op : {"MaxPool", "AveragePool", "LpPool"}) {
    Sweep(2, [&](Dice& dice) { return Windowed(dice, op); });
  }
}

}  // namespace
}  // namespace tenon::testing
