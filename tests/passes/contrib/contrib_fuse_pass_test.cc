#include "support/make_error.h"
#include "tests/harness/pass_run.h"

namespace tenon::testing {
namespace {

PassRun Run(const std::string& text, const Weights& weights = {}, int64_t opset = 21) {
  return RunPass("contrib_fuse_pass", text, weights, {.opset = opset, .target = "onnxruntime"});
}

constexpr const char* kColumns = R"(q_axes = "bsd", k_axes = "bsd", v_axes = "bsd", y_axes = "bsd",
  q_columns = [0, 2, 2, 2], k_columns = [4, 2, 2, 2], v_columns = [8, 2, 2, 2], scale = 0.5)";

PassRun SelfAttention(const char* attributes, const char* operands, const char* fill = "-inf") {
  return Run(Format(R"(
    g (float[N,S,4] x, float[4,12] w, float[12] b, float[M,1,1,S] mask, bool[S,S] keep,
       bool[2,S,S] by_head) => (y) <float fill = {{{}}}> {{
      product = MatMul(x, w)
      qkv = Add(b, product)
      y = tenon.MultiHeadAttention<{} {}>(qkv, qkv, qkv {})
    }})",
                    fill, kColumns, attributes, operands),
             {"w", "b"});
}

PassRun CrossAttention(const char* keys, const char* attributes = "") {
  return Run(Format(R"(
    g (float[N,S,4] q, float[{0}] k, float[{0}] v) => (y) {{
      y = tenon.MultiHeadAttention<q_axes = "bsd", q_columns = [0, 2, 2, 2], y_axes = "bsd" {1}>(
          q, k, v)
    }})",
                    keys, attributes));
}

TEST_CASE("self-attention takes in its projection's bias, and its masks become one bias") {
  const PassRun run = SelfAttention(R"(, steps = ["Keep", "Add"])", ", keep, fill, mask", "-3e38");
  CHECK(run.GoldenDiff("self") == "");
  CHECK(run.Mismatch() == "");
  CHECK(run.Mismatch({{"N", 1}}) == "");
  CHECK(run.Mismatch({{"M", 1}}) == "");
}

TEST_CASE("a query that sees no key still gives zeros") {
  const PassRun run = SelfAttention(R"(, steps = ["Drop"], nans_to_zero = 1)", ", keep, fill");
  const Tensor hidden = Tensor::FromInts(DType::kBool, {2, 2}, {1, 1, 0, 1});
  CHECK(!run.Unchanged());
  CHECK(run.Mismatch({{"S", 2}}, {{"keep", hidden}}) == "");
}

TEST_CASE("attention to a cache") {
  const PassRun run = CrossAttention("N,2,T,2");
  CHECK(run.GoldenDiff("cache") == "");
  CHECK(run.Mismatch({{"T", 5}}) == "");
}

TEST_CASE("attention that ONNX Runtime's operators cannot express stays") {
  CHECK(CrossAttention("N,1,T,2", ", k_repeats = 2, v_repeats = 2").MissedAt("y") ==
        "heads_side_by_side");
  CHECK(CrossAttention("1,2,T,2").MissedAt("y") == "same_sizes");
  CHECK(SelfAttention(R"(, steps = ["Mul"])", ", mask").MissedAt("y") == "steps_make_bias");
  CHECK(SelfAttention(R"(, steps = ["Keep"])", ", keep, fill", "-1e4").MissedAt("y") ==
        "steps_make_bias");
  CHECK(SelfAttention(R"(, steps = ["Keep"], nans_to_zero = 1)", ", by_head, fill").MissedAt("y") ==
        "steps_make_bias");
}

TEST_CASE("what the opset lacks becomes ONNX Runtime's operator") {
  const std::string text = R"(
    g (float[N,4] x, float[4] scale) => (y) {
      t = Gelu<approximate = "tanh">(x)
      y = RMSNormalization<epsilon = 0.5>(t, scale)
    })";
  const PassRun run = Run(text, {}, 17);
  CHECK(run.GoldenDiff("old_opset") == "");
  CHECK(run.Mismatch() == "");
  CHECK(Run(text, {}, 23).Unchanged());
}

}  // namespace
}  // namespace tenon::testing
