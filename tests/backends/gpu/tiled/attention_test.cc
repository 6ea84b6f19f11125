#include <cmath>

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

TEST_CASE("attention in float16, with several queries to a thread") {
  const Tensor swamped = Tensor::FromDoubles(DType::kFloat16, {2, 1, 1, 1}, {0, -65504});
  CHECK(
      LayerFaults({{Attention(R"(steps=["Add"])"), {"2,32,37,8", "2,32,9,8", "2,32,9,8", swamped}}},
                  DType::kFloat16) == "");
}

}  // namespace
}  // namespace tenon::testing
