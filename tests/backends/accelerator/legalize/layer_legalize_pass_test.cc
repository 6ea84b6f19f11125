#include "tests/backends/accelerator/legalize/lowering.h"

namespace tenon::testing {
namespace {

const char* const kPass = "layer_legalize_pass";

const char* const kGemm =
    "g (float[3,2] x, float[4,3] w, float[4] b) => (y) { y = Gemm<transA=1, transB=1, alpha=2.0, "
    "beta=0.5>(x, w, b) }";

std::string BatchNorm(const char* results, int training) {
  return Format(R"(g (float[2,3,4] x, float[3] w, float[3] b, float[3] m, float[3] v) => (y) {{
    {} = BatchNormalization<training_mode={}>(x, w, b, m, v) }})",
                results, training);
}

std::string Cell(const char* lengths) {
  return Format(
      R"(g (float[4,2,3] x, float[1,8,3] w, float[1,8,2] r) => (y) <int32[2] n = {{{}}}> {{
    y = LSTM<hidden_size=2>(x, w, r, , n) }})",
      lengths);
}

std::string Fourier(const char* x, int length) {
  return Format(R"(g (float[{}] x, float[{}] w) => (y) <int64 step = {{8}}> {{
    y = STFT<onesided=0>(x, step, w) }})",
                x, length);
}

TEST_CASE("Gemm is a MatMul with its factors folded") {
  const PassRun run = Legalize(kPass, kGemm, {{"w", "b"}, ChipWithout({"Gemm"})});
  CHECK(run.GoldenDiff("gemm") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("each layer comes to fit") {
  const std::string chip = ChipWithout({"BatchNormalization", "LogSoftmax", "Softmax"});
  CHECK(LoweringFault(BatchNorm("y", 0), {{"w", "b", "m", Positive("v")}, chip}) == "");
  for (const char* op : {"Softmax", "LogSoftmax"}) {
    const std::string text = Format("g (float[2,5,3] x) => (y) {{ y = {}<axis=1>(x) }}", op);
    CHECK(LoweringFault(text, {.target = AtOpset9()}) == "");
    CHECK(LoweringFault(text, {.target = chip}) == "");
  }
  CHECK(LoweringFault(Cell("4, 4"), {{"w", "r"}}) == "");
  CHECK(LoweringFault(Fourier("2,70,1", 20), {{"w"}}) == "");
}

TEST_CASE("a layer that means more than its plain form is kept") {
  CHECK(Legalize(kPass, BatchNorm("y, rm, rv", 1), {.target = ChipWithout({"BatchNormalization"})})
            .MissedAt("y") == "inference_mode");
  CHECK(Legalize(kPass, "g (int32[2,2] x) => (y) { y = Gemm<alpha=0.5>(x, x) }",
                 {.target = ChipWithout({"Gemm"})})
            .MissedAt("y") == "float_type");
  CHECK(Legalize(kPass, Cell("4, 3")).MissedAt("y") == "full_sequences");
  CHECK(Legalize(kPass, Fourier("2,70,2", 20)).MissedAt("y") == "real_signal");
  CHECK(Legalize(kPass, Fourier("N,L,1", 20)).MissedAt("y") == "fixed_sizes");
  CHECK(Legalize(kPass, Fourier("1,9000,1", 8192)).MissedAt("y") == "small_matrix");
  CHECK(Legalize(kPass, kGemm, {.target = ChipWithout({"Gemm", "MatMul"})}).MissedAt("y") ==
        "pieces_fit");
}

}  // namespace
}  // namespace tenon::testing
