#include "support/make_error.h"
#include "tests/harness/pass_run.h"

namespace tenon::testing {
namespace {

constexpr const char* kPass = "contrib_lower_pass";

std::string Attention(const char* attributes = "") {
  return Format(R"(
    g (float[N,S,4] x, float[4,12] w, float[12] b, int32[N] lengths) => (y) {{
      y = com.microsoft.Attention<num_heads = 2 {}>(x, w, b, lengths)
    }})",
                attributes);
}

TEST_CASE("a target that runs gets fused operators, and any other gets standard ones") {
  const PassRun fused = RunPass(kPass, Attention(), {"w", "b"}, {.target = "cpu"});
  CHECK(fused.GoldenDiff("fused") == "");
  CHECK(fused.Mismatch() == "");
  const PassRun standard = RunPass(kPass, Attention(), {"w", "b"});
  CHECK(standard.Operators().find('.') == std::string::npos);
  CHECK(standard.Mismatch() == "");
}

TEST_CASE("pieces that the opset lacks are decomposed too") {
  constexpr const char* kText = R"(
    g (float[N,4] x, float[4] scale) => (y) { y = SimplifiedLayerNormalization(x, scale) })";
  CHECK(RunPass(kPass, kText, {}, {.opset = 23}).Operators() == "RMSNormalization");
  CHECK(RunPass(kPass, kText).Operators() == "Pow ReduceMean Add Sqrt Div Mul Mul");
}

TEST_CASE("a node that cannot be spelt is an error") {
  CHECK_ERROR(RunPass(kPass, Attention(", past_present_share_buffer = 1")),
              "'past_present_share_buffer' is not supported");
  CHECK_ERROR(RunPass(kPass, "g (float[2] x) => (y) { y = com.microsoft.Unheard(x) }"), "Unheard");
}

TEST_CASE("only what the target lacks and can be spelt") {
  const Options missing = {{"only_missing", true}};
  CHECK(RunPass(kPass, Attention(", past_present_share_buffer = 1"), {}, {.options = missing})
            .MissedAt("y") == "decomposes");
  constexpr const char* kGelus = R"(
    g (float[4] x) => (y) { t = com.microsoft.FastGelu(x) y = com.microsoft.Gelu(t) })";
  CHECK(RunPass(kPass, kGelus, {}, {.target = "migraphx", .options = missing}).Operators() ==
        "com.microsoft.FastGelu Gelu");
}

TEST_CASE("only the operators that hold a layer") {
  constexpr const char* kText = R"(
    g (float[N,4] x, float[4,4] w) => (y) {
      a = com.microsoft.FusedMatMul(x, w) b = com.microsoft.Gelu(a)
      y = com.microsoft.FusedMatMul<transB = 1>(b, x) })";
  const PassRun run = RunPass(kPass, kText, {"w"}, {.options = {{"only_layers", true}}});
  CHECK(run.Operators() == "MatMul com.microsoft.Gelu com.microsoft.FusedMatMul");
  CHECK(run.Mismatch() == "");
}

}  // namespace
}  // namespace tenon::testing
