#include <algorithm>
#include <cmath>

#include "support/make_error.h"
#include "tests/backends/cpu_run.h"

namespace tenon::testing {
namespace {

constexpr const char *kPass = "cpu_blocked_product_pass",
                     *kEpilogues = "fc_elementwise_add_act_fuse_pass";

std::string WithContrib(std::string_view graph) {
  return Format(R"(<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]> {})", graph);
}

PassRun Pack(std::string_view nodes) {
  const std::string text = Format(R"(
    g (float[N,40] x, uint8[3,3,8] b, float[3,3] s, uint8[3,2] z, float[3,3] float_z, float[3,3] fed,
       int32[40] groups, uint8[3,5,4] short_b, float[3,5] short_s, float[3] bias, float[N,3] addend,
       int4[40,3] w, int4[3,3] w_z, uint8[3,40] rows, float[40,1] across,
       float[1,1] single) => (y) {{ {} }})",
                                  nodes);
  return RunPass(kPass, WithContrib(text),
                 {{"b", 0, 256},
                  "s",
                  {"z", 0, 256},
                  "float_z",
                  {"short_b", 0, 256},
                  "short_s",
                  "bias",
                  {"w", -8, 8},
                  {"w_z", -8, 8},
                  {"rows", 0, 256},
                  "across",
                  "single"},
                 {.target = "cpu"});
}

std::string NBits(std::string_view operands, int block_size = 16) {
  return Format("y = com.microsoft.MatMulNBits<K=40, N=3, block_size={}>(x, {})", block_size,
                operands);
}

TEST_CASE("cpu_blocked_product_pass: packs MatMulNBits") {
  const PassRun run = Pack(NBits(R"(b, s, z, "", bias)"));
  CHECK(run.GoldenDiff("matmul_nbits") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("cpu_blocked_product_pass: packs a blocked DequantizeLinear") {
  const PassRun run =
      Pack("d = DequantizeLinear<axis=0, block_size=16>(w, s, w_z)  y = MatMul(x, d)");
  CHECK(run.GoldenDiff("dequantized") == "");
  CHECK(run.Mismatch() == "");
  for (const char* product :
       {"y = Gemm<transB=1>(x, d, bias)", "t = Transpose(d)  y = MatMul(x, t)"}) {
    const PassRun other = Pack(Format("d = DequantizeLinear<block_size=16>(rows, s)  {}", product));
    CHECK(other.Operators() == "tenon.BlockedMatMul");
    CHECK(other.Mismatch({}, {}, 1e-3) == "");
  }
}

TEST_CASE("cpu_blocked_product_pass: shared weights are packed once") {
  const PassRun run = Pack(R"(d = DequantizeLinear<axis=0, block_size=16>(w, s)
                              p = MatMul(x, d)  r = Relu(x)  q = MatMul(r, d)  y = Add(p, q))");
  CHECK(run.model().Constants().size() ==
        Pack("d = DequantizeLinear<axis=0, block_size=16>(w, s)  y = MatMul(x, d)")
            .model()
            .Constants()
            .size());
  CHECK(run.Mismatch() == "");
}

TEST_CASE("cpu_blocked_product_pass: refusals") {
  CHECK(Pack(NBits("b, fed")).MissedAt("y") == "constant_weights");
  CHECK(Pack(NBits("b, s, float_z")).MissedAt("y") == "whole_zero_points");
  CHECK(Pack(NBits("b, s, z, groups")).MissedAt("y") == "blocks_are_runs");
  CHECK(Pack(NBits("short_b, short_s", 8)).MissedAt("y") == "blocks_fill_words");
  const auto missed = [](std::string_view weights, std::string_view product = "MatMul(x, d)") {
    return Pack(Format("d = DequantizeLinear{}  y = {}", weights, product)).MissedAt("y");
  };
  CHECK(missed("<axis=0, block_size=16>(w, fed)") == "constant_weights");
  CHECK(
      Pack("d = DequantizeLinear<axis=0, block_size=16>(w, single)  y = MatMul(x, d)").Unchanged());
  CHECK(missed("<block_size=16>(w, across)") == "blocks_along_sums");
  CHECK(missed("<axis=0, block_size=14>(w, s)") == "blocks_fill_words");
  CHECK(missed("<axis=0, block_size=16>(w, s)", "Gemm<alpha=2.0>(x, d)") == "plain_product");
  CHECK(missed("<axis=0, block_size=16>(w, s)", "Gemm(x, d, addend)") == "plain_product");
}

struct Layer {
  int64_t rows, depth, columns, block_size, bits;
  bool has_zero_points, rounds;
  // The type that holds its scales exactly.
  DType scales;
};

// Each block's largest magnitude becomes 127.
Tensor RoundedToInt8(const Tensor& x, int64_t block_size) {
  Tensor rounded = x.Copy();
  const int64_t depth = x.dim(-1);
  for (int64_t at = 0; at < x.size();) {
    const std::span block(rounded.mutable_data<float>() + at,
                          std::min(block_size, depth - at % depth));
    const float peak = std::abs(std::ranges::max(block, {}, [](float v) { return std::abs(v); }));
    for (float& value : block) value = std::nearbyint(value * (127 / peak)) * (peak / 127);
    at += std::ssize(block);
  }
  return rounded;
}

void CheckLayer(const Layer& layer) {
  const int64_t blocks = (layer.depth + layer.block_size - 1) / layer.block_size;
  const std::string text = Format(
      R"(g (float[{0},{1}] x, float[{0},{2}] residual, uint8[{2},{3},{4}] b, {5}[{2},{3}] narrow,
            uint8[{2},{6}] z, float[{2}] bias) => (y) {{
        s = Cast<to=1>(narrow)
        p = com.microsoft.MatMulNBits<K={1}, N={2}, block_size={7}, bits={8}, accuracy_level={9}>(x, b, s{10})
        q = Add(p, bias)  r = Add(q, residual)  y = {11}(r) }})",
      layer.rows, layer.depth, layer.columns, blocks, layer.block_size * layer.bits / 8,
      layer.scales == DType::kFloat32 ? "float" : ToString(layer.scales),
      (blocks * layer.bits + 7) / 8, layer.block_size, layer.bits, layer.rounds ? 4 : 0,
      layer.has_zero_points ? ", z" : "", layer.rows % 2 == 0 ? "Relu" : "Softsign");
  INFO(text);
  const double scale = 1.0 / (1 << layer.bits);
  const auto model = ParseWithWeights(
      WithContrib(text), {{"b", 0, 256}, {"narrow", -scale, scale}, {"z", 0, 256}, "bias"});
  const std::vector<Datum> inputs = SeededInputs(*model);
  std::vector<Datum> seen = inputs;
  if (layer.rounds && layer.bits != 2)
    seen[0] = RoundedToInt8(inputs[0].tensor(), layer.block_size);
  Executor executor(CpuProgram(model->Clone(), {{"constant_folding_pass"}, {kPass}, {kEpilogues}},
                               {.threads = layer.rows % 3 == 0 ? 1 : 2}));
  CHECK(Launches(executor, inputs).starts_with("tenon.BlockedMatMul"));
  CHECK(Mismatches(executor.Run(inputs), Reference()->Run(model->graph(), seen)) == "");
}

TEST_CASE("tenon.BlockedMatMul: every tile, with and without rounding") {
  constexpr DType kScales[] = {DType::kFloat32, DType::kFloat16, DType::kBFloat16};
  int64_t index = 0;
  for (const int64_t rows : {1, 2, 3, 4, 5, 6, 7, 13, 66}) {
    for (const int64_t bits : {4, 8}) {
      for (const bool rounds : {false, true}) {
        ++index;
        const int64_t block_size = 16 << (index % 3);
        CheckLayer({rows, 2 * block_size, 1 + index * 7 % 90, block_size, bits, index % 5 < 2,
                    rounds, kScales[index / 3 % 3]});
      }
    }
  }
}

TEST_CASE("tenon.BlockedMatMul: short last blocks, long blocks, and products that threads share") {
  for (const bool rounds : {false, true}) {
    CheckLayer({1, 45, 20, 32, 4, true, rounds, DType::kFloat32});
    CheckLayer({3, 64, 20, 32, 2, rounds, rounds, DType::kFloat32});
    CheckLayer({1, 512, 200, 256, 8, true, rounds, DType::kFloat32});
    CheckLayer({25, 1001, 70, 128, 4, false, rounds, DType::kBFloat16});
    CheckLayer({100, 64, 131, 32, 4, true, rounds, DType::kFloat16});
  }
}

TEST_CASE(
    "tenon.BlockedMatMul: rounding keeps a NaN or an infinity to its row, and zeros are zeros") {
  const auto model = ParseWithWeights(WithContrib(R"(
    g (float[4,32] x, uint8[1,2,8] b, float[1,2] s) => (y) {
      y = com.microsoft.MatMulNBits<K=32, N=1, block_size=16, accuracy_level=4>(x, b, s) })"),
                                      {{"b", 0, 256}, "s"});
  Tensor x = Tensor::Zeros(DType::kFloat32, {4, 32});
  x.mutable_data<float>()[3] = NAN;
  x.mutable_data<float>()[50] = INFINITY;
  x.mutable_data<float>()[70] = 1e-42F;
  const std::vector<double> y = Executor(CpuProgram(model->Clone(), {{kPass}}))
                                    .Run(std::vector<Datum>{x})[0]
                                    .tensor()
                                    .ToDoubles();
  CHECK(std::isnan(y[0]));
  CHECK(!std::isfinite(y[1]));
  CHECK(std::abs(y[2]) < 1e-40);
  CHECK(y[3] == 0);
}

TEST_CASE("weights that 16 bits hold exactly are kept in 16 bits") {
  for (const char* type : {"float16", "bfloat16"}) {
    for (const int64_t rows : {1, 5, 20}) {
      const auto model = ParseWithWeights(Format(R"(
        g (float[{},901] x, {}[901,75] narrow, float[75] bias) => (y) {{
          w = Cast<to=1>(narrow)  p = MatMul(x, w)  q = Add(p, bias)  y = Tanh(q) }})",
                                                 rows, type),
                                          {{"narrow", -0.1, 0.1}, "bias"});
      const auto program =
          CpuProgram(model->Clone(), {{"constant_folding_pass"}, {kEpilogues}}, {.threads = 2});
      const std::vector<Datum> inputs = SeededInputs(*model);
      const std::vector<Datum> expected = Reference()->Run(model->graph(), inputs);
      CHECK(Mismatches(Executor(program).Run(inputs), expected) == "");
      CHECK(Mismatches(Reference()->Run(program->model().graph(), inputs), expected) == "");
      CHECK(program->streamed_bytes() == 901 * 80 * 2 + 75 * 4);
    }
  }
}

}  // namespace
}  // namespace tenon::testing
