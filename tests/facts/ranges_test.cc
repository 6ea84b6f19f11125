#include "facts/ranges.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "api/builtins.h"
#include "support/make_error.h"
#include "tests/harness/pass_run.h"

namespace tenon::testing {
namespace {

const Value& Output(const Model& model) { return *model.graph().outputs()[0]; }

std::string ProvedOf(std::string_view text) {
  const std::unique_ptr<Model> model = Parse(text);
  return ToString(Ranges(*model).Proved(Output(*model)));
}

std::string ProvedOfBody(const char* body) {
  return ProvedOf(
      Format("g (float[2,4] x) => (y) <float[4,2] w = {{1,0, -2,0, 3,1, 0,1}}, float[4] k = "
             "{{2,2,2,2}}> {{ {} }}",
             body));
}

TEST_CASE("a range follows from operators and weights") {
  CHECK(ProvedOfBody("y = Add(x, x)") == "[-inf, inf]");
  CHECK(ProvedOfBody("y = Mul(x, x)") == "[0, inf]");
  CHECK(ProvedOfBody("y = Softmax(x)") == "[0, 1]");
  CHECK(ProvedOfBody("y = LayerNormalization(x, k)") == "[-4, 4]");
  CHECK(ProvedOfBody("s = Sigmoid(x) y = MatMul(s, w)") == "[-2, 4]");
  CHECK(ProvedOfBody("t = Tanh(x) y = ReduceSum(t)") == "[-8, 8]");
  CHECK(ProvedOfBody("t = Tanh(x) y = Div(k, t)") == "[-inf, inf]");
  CHECK(ProvedOfBody("y = ArgMax<axis=1>(x)") == "[0, 3]");
}

TEST_CASE("an integer that may wrap around has its type's range") {
  CHECK(ProvedOf("g (uint8[2] x) => (y) { w = Cast<to=6>(x) y = Add(w, w) }") == "[0, 510]");
  CHECK(ProvedOf("g (uint8[2] x) => (y) <uint8 k = {1}> { y = Add(x, k) }") == "[0, 255]");
}

TEST_CASE("a long chain takes no deep recursion") {
  Model model(Ops());
  GraphBuilder builder(model.graph());
  Value* x =
      builder.Emit("Tanh", {builder.AddInput("x", Type::OfTensor(DType::kFloat32, Dims{2}))});
  for (int i = 0; i < 100'000; ++i) x = builder.Emit("Neg", {x});
  CHECK(ToString(Ranges(model).Proved(*x)) == "[-1, 1]");
}

// Each takes values of [2, 4, 4] for $a and $b, and gives one. `w`, `v`, `cw` and `p` are weights.
const std::vector<std::string> kSteps = {
    "Abs($a)",
    "Acos($a)",
    "Add($a, $b)",
    "Asinh($a)",
    "Atan($a)",
    "Ceil($a)",
    "Celu($a)",
    "Clip($a, low, high)",
    "Cos($a)",
    "Cosh($a)",
    "Div($a, $b)",
    "Elu<alpha=-2.0>($a)",
    "Erf($a)",
    "Exp($a)",
    "Floor($a)",
    "Gelu($a)",
    "HardSigmoid($a)",
    "HardSwish($a)",
    "LeakyRelu<alpha=-0.5>($a)",
    "Log($a)",
    "Max($a, $b)",
    "Mean($a, $b, v)",
    "Min($a, $b)",
    "Mish($a)",
    "Mod<fmod=1>($a, $b)",
    "Mul($a, $b)",
    "Mul($a, $a)",
    "Neg($a)",
    "PRelu($a, v)",
    "Pow($a, three)",
    "Pow($a, $b)",
    "Reciprocal($a)",
    "Relu($a)",
    "Round($a)",
    "Selu($a)",
    "Sigmoid($a)",
    "Sign($a)",
    "Sin($a)",
    "Sinh($a)",
    "Softplus($a)",
    "Softsign($a)",
    "Sqrt($a)",
    "Sub($a, $b)",
    "Sub($a, v)",
    "Tan($a)",
    "Tanh($a)",
    "ThresholdedRelu<alpha=0.3>($a)",
    "MatMul($a, w)",
    "MatMul(w, $a)",
    "MatMul($a, $b)",
    "Conv<pads=[1,1]>($a, cw, v)",
    "ConvTranspose<pads=[1,1]>($a, cw, v)",
    "Softmax($a)",
    "Softmax<axis=1>($a)",
    "LogSoftmax($a)",
    "LayerNormalization($a, v, p)",
    "InstanceNormalization($a, v, p)",
    "GroupNormalization<num_groups=2>($a, v, p)",
    "BatchNormalization($a, v, v, v, p)",
    "LpNormalization($a)",
    "CumSum<exclusive=1>($a, axis)",
    "Trilu($a)",
    "AveragePool<kernel_shape=[3], pads=[1,1], count_include_pad=1>($a)",
    "MaxPool<kernel_shape=[3], pads=[1,1]>($a)",
    "Transpose<perm=[0,2,1]>($a)"};
const std::vector<std::string> kReductions = {"ReduceL1",        "ReduceL2",       "ReduceLogSum",
                                              "ReduceLogSumExp", "ReduceMax",      "ReduceMean",
                                              "ReduceSum",       "ReduceSumSquare"};

std::string RandomGraph(std::mt19937& random) {
  constexpr int kLength = 4;
  std::string body = "t0 = Clip(x, low, high)\n";
  for (int i = 1; i <= kLength; ++i) {
    std::string step = kSteps[random() % kSteps.size()];
    for (size_t at = step.find('$'); at != std::string::npos; at = step.find('$'))
      step.replace(at, 2,
                   Format("t{}", step[at + 1] == 'a' ? i - 1 : static_cast<int>(random() % i)));
    body += Format("t{} = {}\n", i, step);
  }
  const int low = static_cast<int>(random() % 7) - 4;
  return Format(
      R"(g (float[2,4,4] x, float[4,4] w, float[4] v, float[4,4,3] cw, float[4] p) => (t1, t2, t3, t4, r)
      <float low = {{{}}}, float high = {{{}}}, float three = {{3}}, int64 axis = {{1}}, int64[1] axes = {{2}}> {{
    {} r = {}(t{}, axes) }})",
      low, low + 1 + static_cast<int>(random() % 3), body,
      kReductions[random() % kReductions.size()], kLength);
}

TEST_CASE("every element that the evaluator computes lies in its proved range") {
  std::mt19937 random(7);
  int bounded = 0;
  for (int trial = 0; trial < 1500; ++trial) {
    const std::string text = RandomGraph(random);
    const std::unique_ptr<Model> model = ParseWithWeights(text, {"w", "v", "cw", Positive("p")});
    const Ranges ranges(*model);
    const std::vector<Datum> results =
        Reference()->Run(model->graph(), {Random(DType::kFloat32, {2, 4, 4}, trial, -5, 6)});
    for (size_t i = 0; i < results.size(); ++i) {
      const std::vector<double> numbers = results[i].tensor().ToDoubles();
      if (std::ranges::any_of(numbers, [](double number) { return !std::isfinite(number); })) break;
      const Interval proved = ranges.Proved(*model->graph().outputs()[i]);
      const Interval seen = Interval::Of(results[i].tensor());
      bounded += std::isfinite(proved.Magnitude()) ? 1 : 0;
      const Interval rounded = proved + Interval::Around0(1e-5 * seen.Magnitude());
      REQUIRE_MESSAGE(rounded.Contains(seen), Format("output {} is {}, not in {}, in {}", i,
                                                     ToString(seen), ToString(proved), text));
    }
  }
  CHECK(bounded > 4000);
}

struct Calibrated {
  explicit Calibrated(const Tensor& x)
      : calibration(
            std::make_shared<Calibration>("data.npz", [x] { return NamedTensors{{"x", x}}; })) {}

  std::unique_ptr<Model> model = Parse("g (float[1,2] x) => (y, t) { y = Add(x, x) t = Tanh(y) }");
  std::shared_ptr<Calibration> calibration;
  int runs = 0;
  ModelRunner runner = [this](const Model& run, const NamedTensors& feeds,
                              const ValueObserver& observer) {
    ++runs;
    return BuiltinRunner(Reference(), /*threads=*/1)(run, feeds, observer);
  };
};

TEST_CASE("an observed range is kept apart from a proved one, and needs a margin") {
  Calibrated job(F32({1, 2}, {-1, 2}));
  const Ranges ranges(*job.model, job.calibration, job.runner);
  CHECK(ranges.Within(*job.model->graph().outputs()[1], {-1, 1}) == Grounds::kProved);
  CHECK(job.runs == 0);
  const Value& y = Output(*job.model);
  CHECK(ToString(ranges.Observed(y).value()) == "[-2, 4]");
  CHECK(ToString(ranges.Proved(y)) == "[-inf, inf]");
  CHECK(ranges.Within(y, {-5, 5}) == Grounds::kObserved);
  CHECK(ranges.Within(y, {-4.5, 4.5}) == Grounds::kNone);
  CHECK(Ranges(*job.model).Within(y, {-5, 5}) == Grounds::kNone);
}

TEST_CASE("the model runs again only after it has changed, and not within one pass") {
  Calibrated job(F32({1, 2}, {-1, 2}));
  const auto observed = [&] {
    return ToString(
        Ranges(*job.model, job.calibration, job.runner).Observed(Output(*job.model)).value());
  };
  CHECK(observed() == "[-2, 4]");
  const Ranges ranges(*job.model, job.calibration, job.runner);
  CHECK(ranges.Observed(Output(*job.model)).has_value());
  Rewriter rewriter(*job.model);
  Node& sum = *job.model->graph().first();
  rewriter.Replace(sum, [&] {
    return Values{rewriter.Emit("Mul", {sum.input(0), rewriter.Scalar(DType::kFloat32, 2)})};
  });
  CHECK(ToString(ranges.Observed(Output(*job.model)).value()) == "[-2, 4]");
  CHECK(job.runs == 1);
  CHECK(observed() == "[-2, 4]");
  CHECK(job.runs == 2);
}

TEST_CASE("data with several samples is run one at a time") {
  for (const Ints& shape : {Ints{3, 2}, Ints{3, 1, 2}}) {
    Calibrated job(F32(shape, {0, 1, -3, 0, 0, 5}));
    CHECK(
        ToString(
            Ranges(*job.model, job.calibration, job.runner).Observed(Output(*job.model)).value()) ==
        "[-6, 10]");
    CHECK(job.runs == 3);
  }
  Calibrated job(F32({1, 3}, {0, 1, 2}));
  CHECK_ERROR(Ranges(*job.model, job.calibration, job.runner).Observed(Output(*job.model)),
              "calibration data 'data.npz'");
}

}  // namespace
}  // namespace tenon::testing
