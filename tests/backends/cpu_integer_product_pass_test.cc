#include "support/make_error.h"
#include "tests/backends/cpu_run.h"

namespace tenon::testing {
namespace {

std::string Graph(std::string_view nodes) {
  return Format(R"(
    g (uint8[1,16,14,14] x, uint8 xz, int8[2,14] fed, uint8[3,14] rows, uint8[3] row_zeros, uint8[1,600] wide,
       uint8[2,8,3,3] w, uint8[2] wz, int8[1,14,5] m, int8[14,5] flat, int8[5] mz, uint8[600,1] deep) => (y) {{ {} }})",
                nodes);
}
const Weights kWeights = {{"w", 0, 256},   {"wz", 0, 256}, {"m", -128, 128},
                          {"flat", -9, 9}, {"mz", -9, 9},  {"deep", 200, 256}};
const NamedTensors kFeeds = {{"x", Random(DType::kUInt8, {1, 16, 14, 14}, 1, 0, 256)},
                             {"xz", Tensor::Scalar(DType::kUInt8, 200)}};

PassRun Widen(std::string_view nodes, const char* target = "cpu") {
  return RunPass("cpu_integer_product_pass", Graph(nodes), kWeights, {.target = target});
}

// Empty if the CPU's results are the evaluator's to the last unit, after `passes`.
std::string Inexactness(std::string_view nodes, const std::vector<PassEntry>& passes) {
  const auto model = ParseWithWeights(Graph(nodes), kWeights);
  const std::vector<Datum> inputs = SeededInputs(*model, {}, kFeeds);
  const auto program = CpuProgram(model->Clone(), passes);
  if (!program->fallbacks().empty()) return "it fell back";
  return Mismatch(Executor(program).Run(inputs)[0], Reference()->Run(model->graph(), inputs)[0], 0,
                  0);
}

TEST_CASE("cpu_integer_product_pass: the results are exact") {
  constexpr std::string_view kConv = "y = ConvInteger<group=2, pads=[1,0,1,2]>(x, w, xz, wz)";
  const PassRun run = Widen(kConv);
  CHECK(run.GoldenDiff("conv") == "");
  CHECK(run.Mismatch({}, kFeeds, 0, 0) == "");
  CHECK(Inexactness(kConv,
                    {{"cpu_integer_product_pass"}, {"cpu_layout_pass"}, {"cpu_winograd_pass"}}) ==
        "");
  CHECK(Inexactness("y = MatMulInteger(x, m, xz, mz)", {{"cpu_integer_product_pass"}}) == "");
}

TEST_CASE("cpu_integer_product_pass: refusals") {
  CHECK(Widen("t = Transpose(fed)  y = MatMulInteger(x, t)").MissedAt("y") == "constant_weights");
  CHECK(Widen("y = MatMulInteger(rows, m, row_zeros)").MissedAt("y") == "simple_zero_points");
  CHECK(Widen("y = MatMulInteger(wide, deep)").MissedAt("y") == "sums_are_exact");
  CHECK(Widen("y = MatMulInteger(x, flat)").MissedAt("y") == "no_faster_integer_kernel");
  CHECK(Widen("y = MatMulInteger(x, m)", "onnx").Unchanged());
}

}  // namespace
}  // namespace tenon::testing
