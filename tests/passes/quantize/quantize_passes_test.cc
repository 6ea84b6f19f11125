#include <llvm/ADT/STLExtras.h>

#include "formats/npz/npz.h"
#include "ir/walk.h"
#include "support/make_error.h"
#include "tests/harness/pass_run.h"

namespace tenon::testing {
namespace {

using Names = std::vector<std::string>;

constexpr const char* kStatic = "static_quantize_pass";
constexpr const char* kDynamic = "dynamic_quantize_pass";
constexpr const char* kInt4 = "int4_quantize_pass";
constexpr const char* kRescale = "outlier_rescale_pass";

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
std::string Products(const std::string& body) {
  return Format(
      "g (float[N,32] x, float[32,32] w, float[32,32] v, float[32] b) => (float[N,32] y) {{ {} }}",
      body);
}

std::string Convolutions(const std::string& body) {
  return Format(
      "g (float[1,4,6,6] x, float[4,4,3,3] w, float[4,4,1,1] v, float[4] b) => (float[1,?,?,?] y)"
      " {{ {} }}",
      body);
}

const Weights kWeights = {{"w", -0.2, 0.2}, {"v", -0.2, 0.2}, "b"};
constexpr const char* kTwoProducts = "a = Gemm<transB = 1>(x, w, b) r = Relu(a) y = MatMul(r, v)";
constexpr const char* kBlock = R"(
    a = Conv<pads = [1, 1, 1, 1]>(x, w, b) r = Relu(a) c = Conv(r, v) s = Add(c, r) t = Relu(s)
    p = MaxPool<kernel_shape = [2, 2]>(t) d = Conv(p, v) y = Tanh(d))";

// Channel 0 is a hundred times the others.
Tensor WithOutlier(const Ints& shape, int64_t run) {
  std::vector<double> values = Random(DType::kFloat32, shape, 1).ToDoubles();
  for (size_t i = 0; i < values.size(); ++i) values[i] *= i / run % shape[1] == 0 ? 100 : 1;
  return F32(shape, values);
}

TEST_CASE("a residual block stays in 8 bits from its first layer to its last") {
  const Calibrated data({1, 4, 6, 6});
  const PassRun run = data.Run(kStatic, Convolutions(kBlock), kWeights);
  CHECK(run.GoldenDiff("block") == "");
  CHECK(run.Mismatch({}, data.feeds, 0.01, 0) == "");
}

TEST_CASE("the CPU's form adds a residual to the exact sum, and ends in floats") {
  const Calibrated data({1, 4, 6, 6});
  const PassRun run = data.Run(kStatic, Convolutions(kBlock), kWeights, {.target = "cpu"});
  CHECK(run.GoldenDiff("block_for_cpu") == "");
  CHECK(run.Mismatch({}, data.feeds, 0.01, 0) == "");
}

TEST_CASE("each scheme's products") {
  const Calibrated data({64, 32});
  for (const auto& [pass, atol] : {std::pair(kStatic, 0.03), {kDynamic, 0.03}, {kInt4, 0.25}}) {
    const PassRun run = data.Run(pass, Products(kTwoProducts), kWeights);
    CHECK(run.GoldenDiff("products") == "");
    CHECK(run.Mismatch({}, data.feeds, atol, 0) == "");
  }
}

TEST_CASE("transposed weights, addends and shared inputs") {
  const Calibrated data({64, 32});
  const std::string text = Products(R"(
      t = Transpose(w) a = MatMul(x, t) c = Add(b, a) d = Gemm(x, v, c) y = Add(d, x))");
  for (const auto& [pass, atol] : {std::pair(kStatic, 0.04), {kDynamic, 0.04}, {kInt4, 0.3}}) {
    const PassRun run = data.Run(pass, text, kWeights);
    CHECK(run.Operators().find("Transpose") == std::string::npos);
    CHECK(run.Mismatch({}, data.feeds, atol, 0) == "");
  }
}

TEST_CASE("no two neighbouring weights can saturate a 16-bit sum") {
  const Calibrated data({1, 4, 6, 6});
  const PassRun run = data.Run(kStatic, Convolutions("y = Conv(x, w)"), {Positive("w"), "v", "b"});
  const std::vector<Node*> nodes = AllNodes(run.model().graph());
  const Node* conv = *llvm::find_if(nodes, [](const Node* node) { return node->Is("Conv"); });
  const Ints levels = conv->input(1)->producer()->input(0)->constant()->ToInts();
  int64_t largest = 0;
  for (size_t i = 0; i < levels.size(); ++i) {
    if (i / 9 % 2 == 0) largest = std::max(largest, levels[i] + levels[i + 9]);
  }
  CHECK(largest > 120);
  CHECK(255 * largest <= INT16_MAX);
}

TEST_CASE("a bias that dwarfs the weights still fits int32") {
  const Calibrated data({1, 4, 6, 6});
  const PassRun run = data.Run(kStatic, Convolutions("y = Conv(x, w, b)"),
                               {{"w", -1e-9, 1e-9}, "v", Positive("b")});
  CHECK(run.Mismatch({}, data.feeds, 0.01, 0) == "");
}

TEST_CASE("a table is looked up in 8 bits") {
  const PassRun run = RunPass(
      kDynamic, "g (int64[N] x, float[512,32] w) => (float[N,32] y) { y = Gather(w, x) }", {"w"});
  CHECK(run.Operators() == "Gather Cast Gather Mul");
  CHECK(run.Mismatch({}, {{"x", I64({3}, {0, -1, 77})}}, 0.04, 0) == "");
}

TEST_CASE("a table that is tied to a product leaves no float copy") {
  const char* text = R"(g (int64[N] x, float[32,512] w) => (float[N,512] y) {
      t = Transpose(w) e = Gather(t, x) y = MatMul(e, w) })";
  const PassRun run = RunPass(kDynamic, text, {"w"});
  for (const Value* constant : run.model().Constants())
    CHECK((constant->dtype() != DType::kFloat32 || constant->constant()->size() <= 512));
  CHECK(run.Mismatch({}, {{"x", I64({3}, {0, -1, 77})}}, 0.15, 0) == "");
}

TEST_CASE("every scheme's refusals") {
  const Calibrated data({64, 32});
  for (const char* pass : {kStatic, kDynamic, kInt4}) {
    CAPTURE(pass);
    const auto missed = [&](const std::string& body, const Options& options = {}) {
      return data.Run(pass, Products(body), kWeights, {.options = options}).MissedAt("a");
    };
    CHECK(missed(kTwoProducts, {{"keep_nodes", Names{"a"}}}) == "not_listed");
    CHECK(missed("a = Gemm<alpha = 2.0>(x, w) y = MatMul(a, v)") == "plain_layer");
    CHECK(missed("a = MatMul(x, w) y = Floor(a)") == "not_magnified");
    CHECK(data.Run(pass, Products("a = MatMul(x, w) y = Relu(a)"), {{"w", 1e39, 2e39}, "v", "b"})
              .MissedAt("a") == "finite_weights");
    const char* spreads = R"(g (float[1,4,6,6] x, float[4,4,1,1] w) => (float[1,4,6,6] y) {
        y = ConvTranspose(x, w) })";
    CHECK(Calibrated({1, 4, 6, 6}).Run(pass, spreads, {"w"}).MissedAt("y") == "target_has_kernel");
  }
}

TEST_CASE("a layer that int8 would slow stays") {
  const char* text =
      "g (float[512,256] x, float[256,2] w) => (float[512,2] y) { y = MatMul(x, w) }";
  const Calibrated data({512, 256});
  CHECK(data.Run(kStatic, text, {"w"}).MissedAt("y") == "faster");
  CHECK(data.Run(kDynamic, text, {"w"}).MissedAt("y") == "faster");
  CHECK(!data.Run(kStatic, text, {"w"}, {.options = {{"all_layers", true}}}).Unchanged());
}

TEST_CASE("a nested graph has no fixed scales, but may have dynamic ones") {
  const Calibrated data({64, 32});
  const std::string text = Products(R"(
      m = ReduceMax<keepdims = 0>(x) z = Constant<value_float = 0.0>() c = Greater(m, z)
      y = If(c) <then_branch = t () => (float[N,32] a) { a = MatMul(x, w) },
                 else_branch = e () => (float[N,32] d) { d = MatMul(x, v) }>)");
  CHECK(data.Run(kStatic, text, kWeights).MissedAt("a") == "calibrated");
  const PassRun run = data.Run(kDynamic, text, kWeights);
  CHECK(run.Operators().find("MatMul ") == std::string::npos);
  CHECK(run.Mismatch({}, data.feeds, 0.03, 0) == "");
}

TEST_CASE("a budget keeps the layer that loses the most") {
  const Calibrated data({64, 32});
  const std::string text = Products(R"(
      k = Constant<value_float = 0.001>() a = MatMul(x, w) c = MatMul(x, v) d = Mul(c, k)
      y = Add(a, d))");
  for (const char* pass : {kStatic, kDynamic, kInt4}) {
    CAPTURE(pass);
    const PassRun run = data.Run(pass, text, kWeights, {.options = {{"max_error", 0.001}}});
    CHECK(run.MissedAt("a") == "within_budget");
    CHECK(run.MissedAt("c") == "no miss");
    CHECK(run.Mismatch({}, data.feeds, 0.001, 0) == "");
    CHECK_ERROR(data.Run(pass, text, kWeights, {.options = {{"max_error", 1e-9}}}),
                "cannot be met");
  }
}

TEST_CASE("an outlying channel moves into the weights") {
  const Calibrated data(WithOutlier({64, 32}, 1));
  const PassSetup dynamic = {.options = {{"scheme", std::string("dynamic")}}};
  const auto once = [&](const std::string& body) {
    return data.Run(kRescale, Products(body), kWeights, dynamic);
  };
  const PassRun folded =
      once("s = Mul(x, b) r = Relu(s) a = MatMul(r, w) c = Gemm(r, v) y = Add(a, c)");
  CHECK(folded.GoldenDiff("folded") == "");
  CHECK(!folded.Unchanged());
  CHECK(folded.Mismatch({}, data.feeds, 1e-4) == "");
  const PassRun multiplied = once("a = MatMul(x, w) y = Add(a, x)");
  CHECK(multiplied.Operators() == "Mul MatMul Add");
  CHECK(multiplied.Mismatch({}, data.feeds, 1e-4) == "");
}

TEST_CASE("the rescaling's refusals") {
  CHECK(Calibrated({64, 32}).Run(kRescale, Products("y = MatMul(x, w)"), kWeights).MissedAt("y") ==
        "lowers_error");
  const char* conv = R"(g (float[1,32,4,4] x, float[32,1,1,1] w) => (float[1,32,4,4] y) {
      y = Conv<group = 32>(x, w) })";
  CHECK(Calibrated(WithOutlier({1, 32, 4, 4}, 16)).Run(kRescale, conv, {"w"}).MissedAt("y") ==
        "folds_into_source");
}

}  // namespace
}  // namespace tenon::testing
