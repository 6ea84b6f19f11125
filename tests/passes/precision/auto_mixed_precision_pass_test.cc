#include "formats/npz/npz.h"
#include "ir/walk.h"
#include "support/make_error.h"
#include "support/text.h"
#include "tests/harness/pass_run.h"

namespace tenon::testing {
namespace {

using Names = std::vector<std::string>;

// `body` makes y from x, weights w and v, and whatever it declares in `inputs`.
PassRun Mix(const std::string& body, const PassSetup& setup = {}, const std::string& inputs = "") {
  return RunPass("auto_mixed_precision_pass",
                 Format("g (float[N,4] x, float[4,4] w, float[4,4] v{}) => (float[N,4] y) {{ {} }}",
                        inputs, body),
                 {"w", "v"}, setup);
}

std::string RoughMismatch(const PassRun& run, const NamedTensors& feeds = {}) {
  return run.Mismatch({}, feeds, 1e-2, 1e-2);
}

// The operators, Casts aside, that compute in 16 bits.
std::string Narrowed(const PassRun& run) {
  Names ops;
  for (const Node* node : AllNodes(run.model().graph())) {
    if (!node->Is("Cast") && BitWidth(node->output()->dtype()) == 16) ops.push_back(node->op().id);
  }
  return Join(ops, " ");
}

constexpr const char* kLayers = "a = MatMul(x, w) r = Relu(a) y = MatMul(r, v)";

TEST_CASE("layers are narrowed between one Cast in and one out") {
  const PassRun run = Mix(kLayers);
  CHECK(run.GoldenDiff("layers") == "");
  CHECK(RoughMismatch(run) == "");
}

TEST_CASE("bf16 is written only where the opset has it") {
  const Options bf16 = {{"precision", std::string("bf16")}};
  CHECK(Mix(kLayers, {.options = bf16}).Mismatch({}, {}, 5e-2, 5e-2) == "");
  CHECK(Narrowed(Mix(kLayers, {.options = bf16})) == "MatMul Relu MatMul");
  CHECK_ERROR(Mix(kLayers, {.opset = 12, .options = bf16}), "precision bf16 changed nothing");
  const char* conv = R"(g (float[1,2,4] x, float[2,2,1] w, float[4,4] v) => (y) {
      m = MatMul(x, v) y = Conv(m, w) })";
  const PassRun run = RunPass("auto_mixed_precision_pass", conv, {"w", "v"}, {.options = bf16});
  CHECK(run.MissedAt("y") == "target_has_type");
  CHECK(Narrowed(RunPass("auto_mixed_precision_pass", conv, {"w", "v"},
                         {.opset = 22, .options = bf16})) == "MatMul Conv");
}

TEST_CASE("a value has one Cast however many read it, and Casts do not follow Casts") {
  const PassRun run = Mix(R"(
      f = Cast<to = 1>(flags) a = MatMul(x, w) b = MatMul(x, v) c = MatMul(f, v)
      s = Sum(a, b, c) shape = Shape(s) h = Cast<to = 10>(s) r = Reshape(h, shape)
      y = Cast<to = 1>(r))",
                          {}, ", bool[N,4] flags");
  CHECK(run.Operators() == "Cast Cast MatMul MatMul MatMul Sum Shape Reshape Cast");
  CHECK(RoughMismatch(run) == "");
}

TEST_CASE("listed nodes and operators stay, and unknown ones are errors") {
  const PassRun run = Mix(kLayers, {.options = {{"keep_nodes", Names{"y"}}}});
  CHECK(run.MissedAt("y") == "not_listed");
  CHECK(Narrowed(run) == "MatMul Relu");
  CHECK(Narrowed(Mix(kLayers, {.options = {{"keep_ops", Names{"Relu"}}}})) == "MatMul MatMul");
  CHECK(Mix(kLayers, {.target = "cpu",
                      .options = {{"keep_ops", Names{"MatMul"}}},
                      .first = {"fc_elementwise_add_act_fuse_pass"}})
            .Unchanged());
  CHECK_ERROR(Mix(kLayers, {.options = {{"keep_nodes", Names{"z"}}}}), "there is no node 'z'");
  CHECK_ERROR(Mix(kLayers, {.options = {{"keep_ops", Names{"Rleu"}}}}), "no operator 'Rleu'");
  CHECK_ERROR(Mix(kLayers, {.options = {{"precision", std::string("fp8")}}}), "not 'fp8'");
}

TEST_CASE("cheap nodes between sensitive ones stay with them") {
  const PassRun run = Mix("a = MatMul(x, w) s = Softplus(a) r = Relu(s) y = Log(r)");
  CHECK(run.MissedAt("s") == "safe_operator");
  CHECK(run.MissedAt("r") == "worth_its_casts");
  CHECK(run.Operators() == "Cast MatMul Cast Softplus Relu Log");
  // Narrowing the Add would take a Cast of `s` too.
  CHECK(Narrowed(Mix("a = MatMul(x, w) s = Softplus(a) y = Add(a, s)")) == "MatMul");
}

TEST_CASE("a spelt-out normalisation keeps its squares and its epsilon") {
  const PassRun run = Mix(R"(
      a = MatMul(x, w) last = Constant<value_ints = [-1]>() square = Mul(a, a)
      mean = ReduceMean(square, last) epsilon = Constant<value_float = 1e-20>()
      guarded = Add(mean, epsilon) root = Sqrt(guarded) n = Div(a, root) y = MatMul(n, v))");
  CHECK(run.MissedAt("square") == "safe_operator");
  CHECK(run.MissedAt("guarded") == "constants_fit");
  CHECK(run.MissedAt("n") == "operands_fit");
  CHECK(Narrowed(run) == "MatMul MatMul");
  for (const double size : {0.0, 1000.0}) {
    CHECK(RoughMismatch(run, {{"x", Tensor::Full(DType::kFloat32, {3, 4}, size)}}) == "");
  }
}

TEST_CASE("only long sums stay") {
  static constexpr std::string_view kText = R"(g (float[N,4] x, float[4,{}] w) => (y) {{
      a = MatMul(x, w) last = Constant<value_ints = [-1]>() y = ReduceSum(a, last) }})";
  const auto narrowed = [&](int length) {
    return Narrowed(RunPass("auto_mixed_precision_pass", Format(kText, length), {"w"}));
  };
  CHECK(narrowed(8) == "MatMul ReduceSum");
  CHECK(narrowed(500) == "MatMul");
}

TEST_CASE("a mask is saturated where it only decides a Softmax") {
  const NamedTensors feeds = {{"drop", F32({3, 4}, {0, 0, 1, 1, 0, 0, 0, 0, 1, 1, 1, 1})}};
  const std::string mask =
      "low = Constant<value_float = -3.4028234e38>() mask = Mul(drop, low) a = MatMul(x, w) ";
  const PassRun run =
      Mix(mask + "s = Add(a, mask) p = Softmax(s) y = MatMul(p, v)", {}, ", float[N,4] drop");
  CHECK(run.GoldenDiff("mask") == "");
  CHECK(RoughMismatch(run, feeds) == "");

  for (const char* use : {"s = Add(a, mask) t = Add(s, mask) p = Softmax(t) y = MatMul(p, v)",
                          "s = Add(a, mask) y = Relu(s)"}) {
    const PassRun kept = Mix(mask + use, {}, ", float[N,4] drop");
    CHECK(kept.MissedAt("s") == "operands_fit");
    CHECK(RoughMismatch(kept, {{"drop", F32({3, 4}, {0, 0, 1, 1, 0, 0, 0, 0, 1, 0, 1, 1})}}) == "");
  }
}

TEST_CASE("an input in a mask's place is saturated, so a row that is all masked stays finite") {
  const PassRun run = Mix("a = MatMul(x, w) s = Add(a, mask) p = Softmax(s) y = MatMul(p, v)", {},
                          ", float[N,4] mask");
  CHECK(Narrowed(run) == "MatMul Add Softmax MatMul");
  CHECK(RoughMismatch(run, {{"mask", Tensor::Full(DType::kFloat32, {3, 4}, -1e30)}}) == "");
}

TEST_CASE("a large constant is followed into a loop") {
  const PassRun run = Mix(R"(
      big = Constant<value_float = 1e6>() b = Mul(x, big) once = Constant<value_int = 1>()
      y = Loop(once, , b) <body = step (int64 t, bool go, s) => (again, next) {
        again = Identity(go) p = MatMul(s, w) next = Tanh(p) }>)");
  CHECK(run.MissedAt("p") == "operands_fit");
  CHECK(RoughMismatch(run) == "");
}

TEST_CASE("a large factor is not taken for a mask") {
  const PassRun run = Mix(R"(
      a = MatMul(x, w) big = Constant<value_float = 1e6>() b = Mul(a, big) c = Neg(b)
      d = Div(c, big) y = Tanh(d))");
  CHECK(run.MissedAt("b") == "constants_fit");
  CHECK(Narrowed(run) == "MatMul");
  CHECK(RoughMismatch(run) == "");
}

TEST_CASE("sizes and angles keep their digits") {
  const PassRun sizes = Mix(R"(
      a = MatMul(x, w) count = Size(a) n = Cast<to = 1>(count) b = Div(a, n) y = MatMul(b, v))");
  CHECK(sizes.MissedAt("b") == "operands_fit");
  const PassRun angles = Mix(R"(
      a = MatMul(x, w) p = Cast<to = 1>(position) t = Add(p, a) s = Sin(t) y = MatMul(s, v))",
                             {}, ", int64[N,4] position");
  CHECK(angles.MissedAt("t") == "operands_fit");
  CHECK(angles.MissedAt("a") == "not_magnified");
  CHECK(RoughMismatch(angles, {{"position", Tensor::Full(DType::kInt64, {3, 4}, 4097)}}) == "");
}

TEST_CASE("whole numbers stay, wherever they come from and however they are moved") {
  for (const char* whole :
       {"p = Cast<to = 1>(ids)", "p = Floor(x)", "c = Cast<to = 1>(ids) p = Add(c, x)",
        "c = Cast<to = 1>(ids) p = Where(flags, c, x)",
        "table = Constant<value_floats = [2049.0, 2050.0, 2051.0, 2052.0]>() p = Add(x, table)"}) {
    CAPTURE(whole);
    const PassRun run = Mix(Format("{} a = MatMul(p, w) t = Tanh(a) y = MatMul(t, v)", whole), {},
                            ", int32[N,4] ids, bool[N,4] flags");
    CHECK(run.MissedAt("a") == "operands_fit");
    CHECK(Narrowed(run) == "MatMul");
  }
  CHECK(Narrowed(Mix("p = Cast<to = 1>(bytes) y = MatMul(p, w)", {}, ", uint8[N,4] bytes")) ==
        "MatMul");
}

TEST_CASE("a mask that is made of integers does not hold attention back") {
  const PassRun run = Mix(R"(
      f = Cast<to = 1>(drop) low = Constant<value_float = -10000.0>() mask = Mul(f, low)
      a = MatMul(x, w) s = Add(a, mask) p = Softmax(s) y = MatMul(p, v))",
                          {}, ", int64[N,4] drop");
  CHECK(Narrowed(run) == "MatMul Add Softmax MatMul");
}

TEST_CASE("a model that has nothing to gain is refused") {
  CHECK_ERROR(Mix("y = Relu(x)"), "no float32 product or large weight");
}

TEST_CASE("Resize keeps its scales in float32") {
  const PassRun run = RunPass("auto_mixed_precision_pass", R"(
      g (float[1,2,4] x, float[2,2,1] w) => (y) {
        c = Conv(x, w) scales = Constant<value_floats = [1.0, 1.0, 2.0]>()
        r = Resize(c, , scales) y = Conv(r, w) })",
                              {"w"});
  CHECK(run.Operators() == "Cast Conv Resize Conv Cast");
  CHECK(RoughMismatch(run) == "");
}

TEST_CASE("quantised layers are left to the runtime") {
  const PassRun run = Mix(R"(
      scale = Constant<value_float = 0.1>() q = QuantizeLinear(x, scale)
      d = DequantizeLinear(q, scale) y = MatMul(d, w))");
  CHECK(run.MissedAt("y") == "not_quantized");
  CHECK(run.Unchanged());
}

TEST_CASE("values that come near the limit on the calibration data stay") {
  const TempDir folder;
  const NamedTensors feeds = {{"x", Random(DType::kFloat32, {3, 4}, 1, -100, 100)}};
  WriteNpz(folder / "data.npz", feeds);
  const char* body = R"(
      a = MatMul(x, w) k = Constant<value_float = 5000.0>() b = Mul(a, k) c = Div(b, k)
      y = MatMul(c, v))";
  CHECK(Mix(body).Mismatch({}, feeds, 0.5) != "");
  const PassRun run = Mix(body, {.options = {{"calibration", folder / "data.npz"}}});
  CHECK(run.MissedAt("b") == "fits_calibration");
  CHECK(Narrowed(run) == "MatMul MatMul");
  CHECK(run.Mismatch({}, feeds, 0.5) == "");

  WriteNpz(folder / "other.npz", {{"z", feeds.at("x")}});
  CHECK_ERROR(Mix(body, {.options = {{"calibration", folder / "other.npz"}}}), "other.npz");
}

TEST_CASE("a budget keeps the layer whose rounding a cancellation magnifies") {
  const TempDir folder;
  const NamedTensors feeds = {{"x", Random(DType::kFloat32, {16, 4}, 1)}};
  WriteNpz(folder / "data.npz", feeds);
  const char* text = R"(
      k = Constant<value_float = 200.0>() far = Add(x, k) a = MatMul(far, w)
      mean = ReduceMean<axes = [0]>(a) centred = Sub(a, mean) y = MatMul(centred, v))";
  PassSetup setup = {.opset = 17, .options = {{"calibration", folder / "data.npz"}}};
  CHECK(Mix(text, setup).Mismatch({}, feeds, 0.01, 0) != "");
  setup.options.Set("max_error", 0.005);
  const PassRun run = Mix(text, setup);
  CHECK(run.MissedAt("a") == "within_budget");
  CHECK(Narrowed(run) == "MatMul");
  CHECK(run.Mismatch({}, feeds, 0.01, 0) == "");
}

TEST_CASE("every sample of the calibration data counts") {
  const TempDir folder;
  const auto calibrated = [&](double last) {
    std::vector<double> two_samples(8, 0.01);
    two_samples.back() = last;
    WriteNpz(folder / "data.npz",
             {{"x", Tensor::FromDoubles(DType::kFloat32, {2, 1, 4}, two_samples)}});
    return Mix("y = MatMul(x, w)", {.options = {{"calibration", folder / "data.npz"}}});
  };
  CHECK(Narrowed(calibrated(1)) == "MatMul");
  CHECK(calibrated(1e6).MissedAt("y") == "fits_calibration");
}

TEST_CASE("a nested graph is narrowed inside its own interface") {
  const PassRun run = Mix(R"(
      a = MatMul(x, w)
      y = If(c) <then_branch = t () => (float[N,4] b) { b = MatMul(a, v) },
                 else_branch = e () => (float[N,4] d) { d = Exp(a) }>)",
                          {}, ", bool c");
  CHECK(run.GoldenDiff("branches") == "");
  for (const double c : {0, 1}) {
    CHECK(RoughMismatch(run, {{"c", Tensor::Scalar(DType::kBool, c)}}) == "");
  }
}

}  // namespace
}  // namespace tenon::testing
