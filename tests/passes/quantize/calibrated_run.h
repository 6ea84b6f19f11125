// What the tests of the quantising passes share.
#pragma once

#include <string>
#include <vector>

#include "formats/npz/npz.h"
#include "support/make_error.h"
#include "tests/harness/pass_run.h"

namespace tenon::testing {

using Names = std::vector<std::string>;

inline constexpr const char* kStatic = "static_quantize_pass";
inline constexpr const char* kDynamic = "dynamic_quantize_pass";
inline constexpr const char* kInt4 = "int4_quantize_pass";
inline constexpr const char* kRescale = "outlier_rescale_pass";

// Runs a pass with one input, x, as its calibration data.
struct Calibrated {
  explicit Calibrated(const Tensor& x) : feeds{{"x", x}} { WriteNpz(folder / "data.npz", feeds); }
  explicit Calibrated(const Ints& shape) : Calibrated(Random(DType::kFloat32, shape, 1)) {}

  PassRun Run(const std::string& pass, const std::string& text, const Weights& weights,
              PassSetup setup = {}) const {
    setup.options.Set("calibration", folder / "data.npz");
    return RunPass(pass, text, weights, setup);
  }

  TempDir folder;
  NamedTensors feeds;
};

// `body` makes y from x, and weights w, v and b.
inline std::string Products(const std::string& body) {
  return Format(
      "g (float[N,32] x, float[32,32] w, float[32,32] v, float[32] b) => (float[N,32] y) {{ {} }}",
      body);
}

inline const Weights kWeights = {{"w", -0.2, 0.2}, {"v", -0.2, 0.2}, "b"};
inline constexpr const char* kTwoProducts =
    "a = Gemm<transB = 1>(x, w, b) r = Relu(a) y = MatMul(r, v)";

// Each of these gives the condition that refuses a layer which no scheme takes.

inline std::string MissOfProduct(const char* pass, const std::string& body,
                                 const Options& options = {}, const Weights& weights = kWeights) {
  return Calibrated({64, 32})
      .Run(pass, Products(body), weights, {.options = options})
      .MissedAt("a");
}

inline std::string MissOfListed(const char* pass) {
  return MissOfProduct(pass, kTwoProducts, {{"keep_nodes", Names{"a"}}});
}

inline std::string MissOfTransposed(const char* pass) {
  return MissOfProduct(pass, "t = Transpose(x) a = Gemm<transA = 1>(t, w) y = MatMul(a, v)");
}

inline std::string MissBeforeFloor(const char* pass) {
  return MissOfProduct(pass, "a = MatMul(x, w) y = Floor(a)");
}

inline std::string MissOfInfinite(const char* pass) {
  return MissOfProduct(pass, "a = MatMul(x, w) y = Relu(a)", {}, {{"w", 1e39, 2e39}, "v", "b"});
}

inline std::string MissOfConvTranspose(const char* pass) {
  const char* text = R"(g (float[1,4,6,6] x, float[4,4,1,1] w) => (float[1,4,6,6] y) {
      y = ConvTranspose(x, w) })";
  return Calibrated({1, 4, 6, 6}).Run(pass, text, {"w"}).MissedAt("y");
}

// The product a counts a thousand times as much as c.
inline constexpr const char* kUnequalProducts = R"(
    k = Constant<value_float = 0.001>() a = MatMul(x, w) c = MatMul(x, v) d = Mul(c, k)
    y = Add(a, d))";

inline std::string MissOverBudget(const char* pass) {
  return MissOfProduct(pass, kUnequalProducts, {{"max_error", 0.001}});
}

// It reads far more than it computes.
inline constexpr const char* kThinProduct =
    "g (float[512,256] x, float[256,2] w) => (float[512,2] y) { y = MatMul(x, w) }";

inline constexpr const char* kNestedProducts = R"(
    m = ReduceMax<keepdims = 0>(x) z = Constant<value_float = 0.0>() c = Greater(m, z)
    y = If(c) <then_branch = t () => (float[N,32] a) { a = MatMul(x, w) },
               else_branch = e () => (float[N,32] d) { d = MatMul(x, v) }>)";

}  // namespace tenon::testing
