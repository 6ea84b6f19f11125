#include "support/make_error.h"
#include "tests/backends/gpu/gpu_run.h"

namespace tenon::testing {
namespace {

PassRun Pack(std::string_view nodes, const std::string& target = "cuda") {
  const std::string text = Format(R"(<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
    g (float[N,32] x, uint8[3,2,8] b, float[3,2] s, float[3,2] fed, int32[32] groups, int4[32,3] w,
       float[2,3] down, float[32,1] across) => (y) {{ {} }})",
                                  nodes);
  return RunPass("gpu_blocked_product_pass", text,
                 {{"b", 0, 256}, "s", {"w", -8, 8}, "down", "across"}, {.target = target});
}

std::string NBits(std::string_view operands) {
  return Format("y = com.microsoft.MatMulNBits<K=32, N=3, block_size=16>(x, {})", operands);
}

std::string Dequantized(std::string_view weights, std::string_view product = "MatMul") {
  return Format("d = DequantizeLinear{}  y = {}(x, d)", weights, product);
}

TEST_CASE("gpu_blocked_product_pass: packs both forms, for a target that tenon runs") {
  for (const std::string& nodes :
       {NBits("b, s"), Dequantized("<axis=0, block_size=16>(w, down)")}) {
    const PassRun run = Pack(nodes);
    CHECK(run.Operators() == "tenon.BlockedMatMul");
    CHECK(run.Mismatch() == "");
    CHECK(Pack(nodes, "onnx").Unchanged());
  }
}

TEST_CASE("gpu_blocked_product_pass: refusals") {
  const auto missed = [](const std::string& nodes) { return Pack(nodes).MissedAt("y"); };
  CHECK(missed(NBits("b, fed")) == "constant_weights");
  CHECK(missed(NBits("b, s, s")) == "whole_zero_points");
  CHECK(missed(NBits(R"(b, s, "", groups)")) == "blocks_are_runs");
  CHECK(missed(Dequantized("<block_size=16>(w, across)")) == "blocks_along_sums");
  CHECK(missed(Dequantized("<axis=0, block_size=20>(w, down)")) == "blocks_fill_words");
  CHECK(missed(Dequantized("<axis=0, block_size=16>(w, down)", "Gemm<alpha=2.0>")) ==
        "plain_product");
}

}  // namespace
}  // namespace tenon::testing
