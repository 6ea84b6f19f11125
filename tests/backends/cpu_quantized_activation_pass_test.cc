#include "support/make_error.h"
#include "tests/backends/cpu_run.h"

namespace tenon::testing {
namespace {

constexpr const char* kPass = "cpu_quantized_activation_pass";

// `a` is the image and `c` a convolution of it. The scales are powers of two, so nothing rounds
// but what is quantised.
std::string Graph(std::string_view nodes, std::string_view outputs) {
  return Format(R"(
    g (uint8[2,6,5,5] x, uint8[2,6,1,1] gate, float[2,6,5,5] f, float fed, int8[6,6,3,3] w, int8[5,5] m) => ({})
      <float s = {{0.125}}, uint8 z = {{101}}, float t = {{0.25}}, uint8 u = {{77}}, int8 signed = {{-27}},
       float ws = {{0.015625}}, float fine = {{0.00390625}}, float zero = {{0}}, float six = {{6}},
       float[1,1,1,1,1] deep = {{2}}, float[6] list = {{1,2,1,2,1,2}}> {{
      a = DequantizeLinear(x, s, z)  k = DequantizeLinear(w, ws)  c = Conv<pads=[1,1,1,1]>(a, k)  {} }})",
                outputs, nodes);
}
const Weights kWeights = {{"w", -9, 9}, {"m", -9, 9}};
const NamedTensors kFeeds = {{"x", Random(DType::kUInt8, {2, 6, 5, 5}, 1, 0, 256)},
                             {"gate", Random(DType::kUInt8, {2, 6, 1, 1}, 2, 0, 256)}};

PassRun Run(std::string_view nodes, std::string_view outputs = "y", const char* target = "cpu") {
  return RunPass(
      kPass, Graph(nodes, outputs), kWeights,
      {.target = target, .first = {"dead_code_elimination_pass", "cpu_quantized_product_pass"}});
}

// The graph is the golden one, and both the evaluator and the kernels give the original's results.
std::string Faults(std::string_view nodes, const char* golden) {
  const PassRun run = Run(nodes);
  const std::vector<Datum> inputs = SeededInputs(run.original(), {}, kFeeds);
  const auto program = CpuProgram(run.model().Clone(), {{"cpu_layout_pass"}});
  return run.GoldenDiff(golden) + run.Mismatch({}, kFeeds) +
         (program->fallbacks().empty() ? "" : "it fell back") +
         Mismatches(Executor(program).Run(inputs),
                    Reference()->Run(run.original().graph(), inputs));
}

constexpr std::string_view kRounded = "q = QuantizeLinear(c, t, u)  d = DequantizeLinear(q, t, u) ";
std::string Rounded(std::string_view nodes) { return Format("{} {}", kRounded, nodes); }

TEST_CASE("cpu_quantized_activation_pass: what follows a product joins its epilogue") {
  CHECK(Faults("r = Clip(c, zero, six)  y = QuantizeLinear(r, s, z)", "clip") == "");
  CHECK(Faults(Rounded("e = Add(a, d)  r = Relu(e)  y = QuantizeLinear(r, s, z)"),
               "rounded_residual") == "");
  CHECK(Faults("n = DequantizeLinear(m, ws)  p = MatMul(a, n)  e = Add(p, f)  y = Gelu(e)",
               "float_residual") == "");
  CHECK(
      Faults(Rounded("g = Sigmoid(d)  gq = QuantizeLinear(g, fine)  gd = DequantizeLinear(gq, fine)"
                     "  e = Mul(d, gd)  y = QuantizeLinear(e, s, z)"),
             "swish") == "");
}

TEST_CASE("cpu_quantized_activation_pass: int8 activations become uint8") {
  CHECK(Faults("q = QuantizeLinear(c, t, signed)  d = DequantizeLinear(q, t, signed)"
               "  e = Conv<pads=[1,1,1,1]>(d, k)  y = Add(e, d)",
               "unsigned") == "");
}

TEST_CASE("cpu_quantized_activation_pass: operators without weights") {
  CHECK(Faults("h = Tanh(a)  e = Mul(h, six)  y = QuantizeLinear(e, s, z)", "lookup") == "");
  CHECK(Faults("g = DequantizeLinear(gate, fine)  e = Mul(g, a)  r = Relu(e)  y = "
               "QuantizeLinear(r, s, z)",
               "binary") == "");
  CHECK(Faults("p = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(a)  y = QuantizeLinear(p, s, z)",
               "max_pool") == "");
  CHECK(Faults(Rounded("j = Concat<axis=1>(a, d)  y = QuantizeLinear(j, s, z)"), "concat") == "");
  CHECK(Faults("y = GlobalAveragePool(a)", "global_average_pool") == "");
  CHECK(Faults("p = AveragePool<kernel_shape=[3,3], pads=[1,0,0,1], count_include_pad=1>(a)"
               "  y = QuantizeLinear(p, s, z)",
               "average_pool") == "");
}

TEST_CASE(
    "cpu_quantized_activation_pass: a table needs one level, and constants that are numbers") {
  for (const char* other : {"f", "fed", "deep"})
    CHECK(Run(Format("e = Mul(a, {})  y = QuantizeLinear(e, s, z)", other)).Unchanged());
  CHECK(Run("h = Tanh(a)  y = QuantizeLinear(h, list)").Unchanged());
  CHECK(Run("h = Softmax(a)  y = QuantizeLinear(h, s, z)").Unchanged());
}

TEST_CASE("cpu_quantized_activation_pass: refusals") {
  CHECK(Run("y = QuantizeLinear(c, fed, z)").MissedAt("y") == "one_fixed_scale");
  CHECK(Run("y = QuantizeLinear(c, list)").MissedAt("y") == "one_fixed_scale");
  CHECK(Run("y = QuantizeLinear(c, zero, z)").MissedAt("y") == "one_fixed_scale");
  CHECK(Run("q = QuantizeLinear(f, t, signed)  y = Neg(q)").MissedAt("q") == "only_dequantized");
  CHECK(Run("r = Relu(c)  y = Add(r, f)").MissedAt("y") == "ends_in_sum");
  CHECK(Run("q = QuantizeLinear(c, t, u)  d = DequantizeLinear(q, s, u)  y = Add(d, f)")
            .MissedAt("y") == "ends_in_sum");
  CHECK(Run("y = Add(c, fed)").MissedAt("y") == "residual_has_result_shape");
  CHECK(Run("y = QuantizeLinear(c, s, z)", "y, c").MissedAt("y") == "no_outside_use");
  const auto pool = [](const char* window, const char* scale = "s") {
    return Run(Format("p = AveragePool<{}>(a)  y = QuantizeLinear(p, {}, z)", window, scale))
        .MissedAt("y");
  };
  CHECK(pool("kernel_shape=[2,2]") == "means_avoid_ties");
  CHECK(pool("kernel_shape=[3,3]", "t") == "means_avoid_ties");
  CHECK(pool("kernel_shape=[3,3], pads=[1,1,1,1]") == "every_mean_has_all_taps");
  CHECK(pool("kernel_shape=[3,3], ceil_mode=1") == "every_mean_has_all_taps");
  CHECK(pool(R"(kernel_shape=[3,3], auto_pad="SAME_UPPER")") == "every_mean_has_all_taps");
  CHECK(Run("h = Tanh(a)  y = QuantizeLinear(h, s, z)", "y", "onnx").Unchanged());
}

}  // namespace
}  // namespace tenon::testing
