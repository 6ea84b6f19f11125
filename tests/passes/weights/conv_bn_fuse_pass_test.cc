#include "support/make_error.h"
#include "tests/harness/pass_run.h"

namespace tenon::testing {
namespace {

constexpr const char* kPass = "conv_bn_fuse_pass";

const Weights kWeights = {"w", "b", "gamma", "beta", "mean", Positive("var")};

// `layer` makes `c` from an input of 4 channels, and has 4 itself.
PassRun Fuse(const std::string& layer, const Weights& weights = kWeights,
             const char* type = "float", const char* outputs = "") {
  return RunPass(kPass,
                 Format(R"(
    g ({0}[N,4,5,5] x, {0}[4,2,3,3] w, {0}[4] b, {0}[4] gamma, {0}[4] beta, {0}[4] mean, {0}[4] var)
        => ({0}[N,4,?,?] y {2}) {{
      {1}
      y = BatchNormalization(c, gamma, beta, mean, var)
    }})",
                        type, layer, outputs),
                 weights);
}

constexpr const char* kConv = "c = Conv<group = 2>(x, w, b)";

TEST_CASE("a Conv without a bias gets the folded one") {
  const PassRun run = Fuse("c = Conv<group = 2, pads = [1, 1, 1, 1]>(x, w)");
  CHECK(run.GoldenDiff("no_bias") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("a grouped ConvTranspose is scaled along its output channels, in any float type") {
  for (const char* type : {"float", "double"}) {
    const PassRun run =
        Fuse("c = ConvTranspose<group = 2, strides = [2, 2]>(x, w, b)", kWeights, type);
    CHECK(run.Operators() == "ConvTranspose");
    CHECK(run.Mismatch() == "");
  }
  const PassRun half = Fuse(kConv, kWeights, "float16");
  CHECK(half.Operators() == "Conv");
  CHECK(half.Mismatch({}, {}, 1e-2, 1e-2) == "");
}

TEST_CASE("another reader of the weights keeps the old ones") {
  const PassRun run = Fuse("c = Conv<group = 2>(x, w, b) z = Conv<group = 2>(x, w, b)", kWeights,
                           "float", ", float[N,4,3,3] z");
  CHECK(run.Operators() == "Conv Conv");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("a BatchNormalization stays unless everything is constant and private") {
  CHECK(Fuse(kConv, kWeights, "float", ", float[N,4,3,3] c").MissedAt("y") == "no_outside_use");
  CHECK(Fuse(kConv, {"b", "gamma", "beta", "mean", Positive("var")}).MissedAt("y") ==
        "constant_weights");
  CHECK(Fuse(kConv, {"w", "b", "gamma", "beta", Positive("var")}).MissedAt("y") ==
        "constant_statistics");
  CHECK(Fuse(kConv, {"w", "b", "gamma", "beta", "mean", {"var", -2, -1}}).MissedAt("y") ==
        "positive_variance");
}

TEST_CASE("weights that would leave float16's range are not made") {
  const auto scaled = [](double size) {
    const Weights weights = {{"w", size, 2 * size}, "b", {"gamma", size, 2 * size}, "beta", "mean",
                             Positive("var")};
    return Fuse(kConv, weights, "float16");
  };
  CHECK(scaled(400).MissedAt("y") == "fits_type");
  CHECK(scaled(1e-3).MissedAt("y") == "fits_type");
}

TEST_CASE("a BatchNormalization in training mode stays") {
  const PassRun run = RunPass(kPass, R"(
    g (float[2,1,3] x, float[1,1,1] w, float[1] s) => (float[2,1,3] y) {
      c = Conv(x, w)
      y, new_mean, new_var = BatchNormalization<training_mode = 1>(c, s, s, s, s)
    })",
                              {"w", Positive("s")});
  CHECK(run.MissedAt("y") == "inference_mode");
}

TEST_CASE("a Conv with no input channels has no weights to scale") {
  const PassRun run = RunPass(kPass, R"(
    g (float[2,0,3] x, float[1,0,1] w, float[1] s) => (float[2,1,3] y) {
      c = Conv(x, w)
      y = BatchNormalization(c, s, s, s, s)
    })",
                              {"w", Positive("s")});
  CHECK(run.MissedAt("y") == "per_channel");
}

TEST_CASE("a large shared weight is copied only if the copies are equal") {
  const auto run = [](const char* second_scale) {
    return RunPass("conv_bn_fuse_pass",
                   std::string(R"(
      g (float[1,160,1] x, float[160,160,1] w, float[160] s, float[160] t) => (float[1,160,1] y) {
        a = Conv(x, w) n = BatchNormalization(a, s, s, s, s)
        c = Conv(n, w) y = BatchNormalization(c, )") +
                       second_scale + ", s, s, s) }",
                   {"w", Positive("s"), "t"});
  };
  CHECK(run("t").MissedAt("y") == "unshared_weights");
  CHECK(run("s").Operators() == "Conv Conv");
}

}  // namespace
}  // namespace tenon::testing
