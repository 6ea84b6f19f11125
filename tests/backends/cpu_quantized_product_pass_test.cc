#include "support/make_error.h"
#include "tests/backends/cpu_run.h"

namespace tenon::testing {
namespace {

constexpr const char* kPass = "cpu_quantized_product_pass";

std::string Graph(std::string_view nodes, std::string_view outputs = "y") {
  return Format(R"(
    g (uint8[2,5,6,6] x, uint8[6,6] rows, int8[6,6] fed, uint8[1,34000] wide, float[6] fed_scales,
       int8[6,5,3,3] w, int8[5,1,3,3] depthwise, int8[1,5,3,3] thin, int8[6,6] m, int8[34000,2] deep, float[6] ws, int8[6] wz,
       float[6] b, float[6,1,1] planes, int32[6] levels, uint8[6] row_zeros) => ({})
      <float xs = {{0.02}}, uint8 xz = {{100}}, float s = {{0.01}}, int8 z = {{3}}, float ys = {{0.7}}> {{ {} }})",
                outputs, nodes);
}
const Weights kWeights = {
    {"w", -128, 128}, {"depthwise", -128, 128}, {"thin", -128, 128}, {"m", -128, 128},
    {"deep", -9, 9},  {"ws", 0.005, 0.02},      {"wz", -9, 9},       "b",
    "planes",         {"levels", -9000, 9000}};
const NamedTensors kFeeds = {{"x", Random(DType::kUInt8, {2, 5, 6, 6}, 1, 0, 256)},
                             {"rows", Random(DType::kUInt8, {6, 6}, 2, 0, 256)}};

PassRun Run(std::string_view nodes, std::string_view outputs = "y") {
  return RunPass(kPass, Graph(nodes, outputs), kWeights, {.target = "cpu"});
}

// The graph is the golden one, and both the evaluator and the kernels give the original's results.
std::string Faults(std::string_view nodes, const char* golden, double atol = 1e-4) {
  const PassRun run = Run(nodes);
  const std::vector<Datum> inputs = SeededInputs(run.original(), {}, kFeeds);
  const auto program = CpuProgram(run.model().Clone());
  return run.GoldenDiff(golden) + run.Mismatch({}, kFeeds, atol) +
         (program->fallbacks().empty() ? "" : "it fell back") +
         Mismatches(Executor(program).Run(inputs), Reference()->Run(run.original().graph(), inputs),
                    atol);
}

TEST_CASE("cpu_quantized_product_pass: static quantisation") {
  CHECK(Faults("a = DequantizeLinear(x, xs, xz)  f = DequantizeLinear<axis=0>(w, ws, wz)"
               "  y = Conv<pads=[1,0,1,2]>(a, f, b)",
               "qdq_conv") == "");
  CHECK(Faults("a = DequantizeLinear(rows, xs, xz)  f = DequantizeLinear<axis=0>(m, ws, wz)"
               "  y = Gemm<transB=1>(a, f, b)",
               "qdq_gemm") == "");
  CHECK(Faults("a = DequantizeLinear(x, xs)  f = DequantizeLinear(m, s)  p = MatMul(a, f)  y = "
               "Add(p, b)",
               "qdq_matmul") == "");
}

TEST_CASE("cpu_quantized_product_pass: dynamic quantisation") {
  CHECK(Faults("p = MatMulInteger(x, m, xz, wz)  c = Cast<to=1>(p)  y = Mul(fed_scales, c)",
               "dynamic_matmul", 1e-2) == "");
  CHECK(Faults("p = ConvInteger(x, w, xz, z)  c = Cast<to=1>(p)  t = Mul(c, s)  y = Add(t, planes)",
               "dynamic_conv", 1e-3) == "");
}

// A sum that falls on a tie may be rounded to the other level.
TEST_CASE("cpu_quantized_product_pass: the QLinear operators") {
  CHECK(Faults("y = QLinearConv(x, xs, xz, w, ws, wz, ys, xz, levels)", "qlinear_conv", 1) == "");
  CHECK(Faults("y = QLinearMatMul(x, xs, xz, m, s, z, ys, xz)", "qlinear_matmul", 1) == "");
  CHECK(Faults("y = QLinearConv<group=5>(x, xs, xz, depthwise, s, z, ys, xz)", "qlinear_depthwise",
               1) == "");
}

TEST_CASE("cpu_quantized_product_pass: refusals") {
  const auto qdq = [](const char* x, const char* w, const char* product) {
    return Run(Format("a = DequantizeLinear{}  f = DequantizeLinear{}  y = {}(a, f)", x, w,
                      product))
        .MissedAt("y");
  };
  CHECK(qdq("(rows, xs)", "(fed, s)", "MatMul") == "constant_weights");
  CHECK(qdq("(rows, xs)", "(m, s)", "Gemm<alpha=2.0>") == "plain_layer");
  CHECK(qdq("(rows, ws, row_zeros)", "(m, s)", "MatMul") == "plain_layer");
  CHECK(qdq("(x, xs)", "(thin, s)", "Conv") == "several_outputs");
  CHECK(qdq("(rows, ws)", "(m, s)", "MatMul") == "one_number_per_channel");
  CHECK(qdq("(rows, xs)", "<axis=0>(m, ws)", "MatMul") == "one_number_per_channel");
  CHECK(qdq("(wide, xs)", "(deep, s)", "MatMul") == "sums_fit_int32");
  // These six numbers run along the width, of which the image has as many as it has channels.
  constexpr std::string_view kSums = "p = ConvInteger<pads=[1,1,1,1]>(x, w)  c = Cast<to=1>(p) ";
  CHECK(Run(Format("{} y = Mul(c, ws)", kSums)).MissedAt("y") == "one_number_per_channel");
  CHECK(Run(Format("{} t = Mul(c, s)  y = Add(t, b)", kSums)).Operators() ==
        "tenon.QuantizedConv Add");
  CHECK(Run(Format("{} y = Mul(c, s)", kSums), "y, p").MissedAt("y") == "no_outside_use");
  CHECK(RunPass(kPass, Graph(Format("{} y = Mul(c, s)", kSums)), kWeights).Unchanged());
}

}  // namespace
}  // namespace tenon::testing
