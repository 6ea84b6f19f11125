// What the tests of quantised chips share.
#pragma once

#include <string>
#include <string_view>

#include "tests/backends/accelerator/legalize/lowering.h"

namespace tenon::testing {

// A chip with uint8 activations and int8 weights. `rows` are further operators and `scheme` further
// members of "quantized", each followed by a comma.
inline std::string Npu(std::string_view rows = "", std::string_view scheme = "") {
  return ProfileFile(Format(
      R"({{"name": "npu", "quantized": {{{} "activations": "uint8", "weights": "int8"}},
           "operators": [{} "Add", "Concat", "Conv", "Gemm", "MatMul", "MaxPool", "Mul", "Pad",
                         "Reshape", "Slice", "Transpose"]}})",
      scheme, rows));
}

// Runs `pass` on `nodes`, in which Q and DQ stand for the two operators. The scales are powers of
// two, so that float32 is exact.
inline PassRun RunQuantized(const std::string& pass, std::string nodes,
                            const std::string& target = Npu(), std::string_view outputs = "y") {
  for (const auto& [brief, full] :
       {std::pair("= DQ", "= DequantizeLinear"), std::pair("= Q(", "= QuantizeLinear(")}) {
    for (size_t at = 0; (at = nodes.find(brief, at)) != std::string::npos;)
      nodes.replace(at, std::string_view(brief).size(), full);
  }
  const std::string text = Format(R"(
    g (uint8[1,3,4,4] x, int8[1,3,4,4] signed, uint8[N,4] rows, uint8[N,2,4] stack, float fed,
       int8[3,3,1,1] w, uint8[3,3,1,1] unsigned, int8[3,1,1,1] depthwise, int8[4,3] m,
       float[4,3] reals, int32[3] levels) => ({})
      <float s = {{0.125}}, float t = {{4.0}}, uint8 z = {{100}}, uint8 zero = {{0}}, int8 sz = {{-3}},
       float[3] ws = {{0.25, 0.5, 0.125}}, int8[3] wz = {{1, 0, -2}}, float[3] b = {{1, -2, 3}},
       int64[2] flat = {{1, -1}}> {{ {} }})",
                                  outputs, nodes);
  return RunPass(pass, text,
                 {{"w", -9, 9},
                  {"unsigned", 120, 140},
                  {"depthwise", -9, 9},
                  {"m", -9, 9},
                  "reals",
                  {"levels", -99, 99}},
                 {.target = target});
}

// Empty if the results are the original's, bit for bit.
inline std::string Inexact(const PassRun& run) {
  return run.Mismatch({},
                      {{"x", Random(DType::kUInt8, {1, 3, 4, 4}, 1, 0, 256)},
                       {"signed", Random(DType::kInt8, {1, 3, 4, 4}, 2, -128, 128)},
                       {"rows", Random(DType::kUInt8, {3, 4}, 3, 0, 256)}},
                      0, 0);
}

inline std::string Faults(const PassRun& run, const std::string& golden) {
  return run.GoldenDiff(golden) + Inexact(run);
}

}  // namespace tenon::testing
