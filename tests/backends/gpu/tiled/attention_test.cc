#include <cmath>
#include <map>

#include "tests/backends/gpu/gpu_run.h"
#include "tests/backends/gpu/tiled/layers.h"

namespace tenon::testing {
namespace {

std::string Attention(const std::string& attributes) {
  return "tenon.MultiHeadAttention<" + attributes + ">";
}

TEST_CASE("attention reads heads in place") {
  const Tensor qkv = Random(DType::kFloat32, {2, 70, 48}, 1, -2, 2);
  CHECK(LayerFaults({
            {Attention(R"(scale=0.35, steps=["Add"], y_axes="bsd", q_axes="bsd", k_axes="bsd",
                          v_axes="bsd", q_columns=[0,8,2,8], k_columns=[16,8,2,8],
                          v_columns=[32,8,2,8])"),
             {qkv, qkv, qkv, "2,1,1,70"}},
            {Attention(R"(k_axes="bhds", k_repeats=2, v_repeats=2, y_axes="bshd",
                          steps=["Div", "Tanh", "Drop"])"),
             {"1,4,3,70", "1,2,70,5", "1,2,5,131", F32({}, {3}), "?3,5", "="}},
        }) == "");
}

TEST_CASE("attention to keys that are masked, wholly or for a block") {
  constexpr int64_t kKeys = 130;
  // The rows: all hidden; all but the last; all swamped; one NaN; one +inf; none.
  std::vector<double> mask(6 * kKeys);
  std::fill_n(mask.begin(), 2 * kKeys - 1, -INFINITY);
  std::fill_n(mask.begin() + 2 * kKeys, kKeys, Lowest(DType::kFloat32));
  mask[3 * kKeys + 2] = NAN;
  mask[4 * kKeys + 70] = INFINITY;
  const std::vector<LayerOperand> operands = {"1,1,6,4", "1,1,130,4", "1,1,130,4",
                                              F32({6, kKeys}, mask)};
  CHECK(LayerFaults({{Attention(R"(steps=["Add"])"), operands},
                     {Attention(R"(steps=["Add"], nans_to_zero=1)"), operands}}) == "");
}

TEST_CASE("attention skips the tiles that a causal mask hides, but not a NaN behind it") {
  constexpr int64_t kTokens = 132, kDepth = 4;
  std::vector<double> mask(kTokens * kTokens);
  for (int64_t at = 0; at < kTokens * kTokens; ++at)
    mask[at] = at % kTokens > at / kTokens ? Lowest(DType::kFloat32) : 0;
  // The last token is ordinary; has a NaN in its key; an infinite value; a key that outweighs the
  // mask.
  const auto with_last = [](uint64_t seed, const std::map<int64_t, float>& by_entry) {
    Tensor x = Random(DType::kFloat32, {4, 1, kTokens, kDepth}, seed);
    for (const auto& [entry, value] : by_entry)
      x.mutable_data<float>()[(entry + 1) * kTokens * kDepth - 1] = value;
    return x;
  };
  const Tensor q = Random(DType::kFloat32, {4, 1, kTokens, kDepth}, 1, 2, 3);
  CHECK(LayerFaults({{Attention(R"(steps=["Add"], scale=1.0)"),
                      {q, with_last(2, {{1, NAN}, {3, 3e38F}}), with_last(3, {{2, INFINITY}}),
                       F32({kTokens, kTokens}, mask)}}}) == "");
}

TEST_CASE("attention with a padding mask, at a length that varies and ends inside a tile") {
  CHECK(GpuMismatch(R"(g (float[B,2,S,32] x, float[B,1,1,S] mask) => (y) {
                         y = tenon.MultiHeadAttention<steps=["Add"]>(x, x, x, mask) })",
                    {.sizes = {{"B", 2}, {"S", 19}}}) == "");
}

TEST_CASE("a decoder's attention splits its keys, and merges parts that are wholly masked") {
  constexpr int64_t kKeys = 333;
  // The entries: the first keys hidden; all hidden; one NaN.
  std::vector<double> mask(3 * kKeys);
  std::fill_n(mask.begin(), 200, -INFINITY);
  std::fill_n(mask.begin() + kKeys, kKeys, -INFINITY);
  mask[2 * kKeys + 300] = NAN;
  const GpuRun run =
      RunOnGpu(R"(
    g (float[3,6,1,8] q, float[3,2,T,8] k, float[3,2,T,6] v, float[3,1,1,T] mask) => (y) {
      y = tenon.MultiHeadAttention<k_repeats=3, v_repeats=3, steps=["Add"], nans_to_zero=1>(q, k, v, mask) })",
               {.feeds = {{"mask", F32({3, 1, 1, kKeys}, mask)}}, .sizes = {{"T", kKeys}}});
  CHECK(run.mismatch == "");
  CHECK(run.kernels == "attention attention_merge");
}

TEST_CASE("attention in float16, with several queries to a thread") {
  const Tensor swamped = Tensor::FromDoubles(DType::kFloat16, {2, 1, 1, 1}, {0, -65504});
  CHECK(
      LayerFaults({{Attention(R"(steps=["Add"])"), {"2,32,37,8", "2,32,9,8", "2,32,9,8", swamped}}},
                  DType::kFloat16) == "");
}

}  // namespace
}  // namespace tenon::testing
