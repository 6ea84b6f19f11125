#include <algorithm>
#include <thread>

#include "ops/graph_builder.h"
#include "tests/backends/cpu_run.h"

namespace tenon::testing {
namespace {

using Inputs = std::vector<Datum>;

Executor OnCpu(std::string_view text) {
  return Executor(CpuProgram(Parse(text), {{"runtime_context_cache_pass"}}));
}

// Runs one executor on each set of inputs in turn.
std::string MismatchOverRuns(std::string_view text, const std::vector<Inputs>& runs) {
  Executor executor = OnCpu(text);
  const auto model = Parse(text);
  std::string faults;
  for (const Inputs& inputs : runs) {
    faults += Mismatches(executor.Run(inputs), Reference()->Run(model->graph(), inputs));
  }
  return faults;
}

Tensor Floats(Ints shape, uint64_t seed = 1) {
  return Random(DType::kFloat32, std::move(shape), seed);
}

TEST_CASE("a wrong input is named, with the cause") {
  Executor executor = OnCpu("g (float[N,3] a, float[N,3] b) => (y) { y = Add(a, b) }");
  const Tensor good = Floats({2, 3});
  CHECK_ERROR(executor.Run(Inputs{good, {}}), "(PreconditionNotMet) input 'b' is not set");
  CHECK_ERROR(executor.Run(Inputs{good}), "the model has 2 inputs, but 1 were given");
  CHECK_ERROR(executor.Run(Inputs{good.Cast(DType::kFloat64), good}),
              "input 'a' is float64, but the model takes float32");
  CHECK_ERROR(executor.Run(Inputs{good, Floats({6})}),
              "input 'b' has shape [6], but the model takes [N, 3]");
  CHECK_ERROR(executor.Run(Inputs{Floats({2, 4}), good}), "Axis 1 is fixed at 3");
  CHECK_ERROR(executor.Run(Inputs{good, Floats({1, 3})}), "'N' is 2 in input 'a'");
  CHECK_ERROR(executor.Run(Inputs{Datum::Sequence(DType::kFloat32, {good}), good}),
              "input 'a' is a sequence");
  CHECK(executor.Run(Inputs{good, good}).size() == 1);
}

TEST_CASE("an input that is left out takes its default") {
  Executor executor = OnCpu("g (float[2] x, float[2] k = {10, 20}) => (y) { y = Add(x, k) }");
  const Tensor x = F32({2}, {1, 2});
  CHECK(Mismatch(executor.Run(Inputs{x, {}})[0], F32({2}, {11, 22})) == "");
  CHECK(Mismatch(executor.Run(Inputs{x, x})[0], F32({2}, {2, 4})) == "");
}

TEST_CASE("shape arithmetic and reshapes cost no launch, at any size") {
  constexpr std::string_view kText = R"(
    g (float[B,S,4] x) => (y) <int64[1] one = {1}, int64[1] rest = {-1}> {
      shape = Shape(x)  s = Gather(shape, one)  target = Concat<axis=0>(s, rest)
      flat = Reshape(x, target)
      f = Cast<to=1>(s)  root = Sqrt(f)
      y = Div(flat, root) })";
  Executor executor = OnCpu(kText);
  CHECK(Launches(executor, {Floats({2, 5, 4})}) == "Div");
  CHECK(MismatchOverRuns(kText,
                         {{Floats({2, 5, 4})}, {Floats({5, 2, 4})}, {Floats({2, 5, 4}, 2)}}) == "");
}

TEST_CASE("sizes that depend on data") {
  CHECK(MismatchOverRuns(R"(
    g (float[12] x, int64[2] shape) => (y, z) {
      r = Relu(x)  at = NonZero(r)  picked = Gather(x, at)  y = Neg(picked)
      doubled = Add(shape, shape)  half = Sub(doubled, shape)
      m = Reshape(r, half)  t = Transpose(m)  u = Reshape(t, shape)  z = Add(m, u) })",
                         {{Floats({12}, 1), I64({2}, {3, 4})},
                          {Floats({12}, 2), I64({2}, {2, 6})},
                          {Tensor::Zeros(DType::kFloat32, {12}), I64({2}, {3, 4})}}) == "");
}

TEST_CASE("a loop's body runs on the backend, and its results outlive the arena") {
  constexpr std::string_view kText = R"(
    g (float[N,4] x, int64 n) => (y, all) <int64[1] zero = {0}, int64[1] one = {1}> {
      base = Neg(x)
      last, all = Loop<body = b (int64 i, bool go, grown) => (again, next, row) {
        again = Identity(go)
        from = Unsqueeze(i, zero)  to = Add(from, one)
        line = Slice(base, from, to)  t = Tanh(line)  row = Squeeze(t, zero)
        next = Concat<axis=0>(grown, t) }>(n, , base)
      y = Exp(last) })";
  const auto count = [](int64_t n) { return I64({}, {n}); };
  CHECK(MismatchOverRuns(kText, {{Floats({12, 4}), count(12)}, {Floats({3, 4}), count(2)}}) == "");
  Executor executor = OnCpu(kText);
  CHECK(Launches(executor, {Floats({3, 4}), count(1)}).find('@') == std::string::npos);
}

TEST_CASE("results belong to the caller") {
  Executor executor = OnCpu(R"(
    g (float[2,2] x) => (same, flat, part, twice) <int64[1] all = {-1}, int64 one = {1}> {
      same = Identity(x)  flat = Reshape(x, all)  twice = Add(x, x)  n = Neg(x)  part = Gather(n, one) })");
  Tensor x = F32({2, 2}, {1, 2, 3, 4});
  const Inputs first = executor.Run(Inputs{x});
  std::fill_n(x.mutable_data<float>(), 4, 9.f);
  executor.Run(Inputs{x});
  CHECK(Mismatches(first, {F32({2, 2}, {1, 2, 3, 4}), F32({4}, {1, 2, 3, 4}), F32({2}, {-3, -4}),
                           F32({2, 2}, {2, 4, 6, 8})}) == "");
}

TEST_CASE("a buffer is overwritten only once none of its views is read again") {
  CHECK(CpuMismatch(R"(
    g (float[4,6] x) => (y) <int64[2] shape = {4,6}, int64 one = {1}> {
      a = Neg(x)  view = Reshape(a, shape)  b = Exp(a)  c = Add(b, view)
      row = Gather(c, one)  d = Mul(c, row)  y = Tanh(d) })") == "");
}

TEST_CASE("a chain of 100,000 nodes runs in one buffer") {
  auto model = std::make_unique<Model>(Ops());
  GraphBuilder builder(model->graph());
  Value* value = builder.AddInput("x", Type::OfTensor(DType::kFloat32, Dims{16}));
  for (int i = 0; i < 100000; ++i) value = builder.Emit("Neg", {value});
  builder.SetOutputs({builder.Emit("ReduceSum", {value})});
  Executor executor(CpuProgram(std::move(model)));
  CHECK(Mismatch(executor.Run(Inputs{Tensor::Full(DType::kFloat32, {16}, 2)})[0], F32({1}, {32})) ==
        "");
  CHECK(executor.arena_bytes() == 64);
}

TEST_CASE("an observer sees every value, row-major") {
  const auto model = ParseWithWeights(R"(g (float[1,8,2,2] x, float[8,8,1,1] w) => (y) {
    c = Conv(x, w)  r = Relu(c)  s = Shape(r)  y = Reshape(r, s) })",
                                      {"w"});
  const Inputs inputs = SeededInputs(*model);
  NamedTensors seen;
  const RunOptions options = {
      [&](const Value& value, const Tensor& tensor) { seen[value.name()] = tensor.Copy(); }};
  Executor(std::make_shared<Program>(model->Clone(), std::vector<std::shared_ptr<const Backend>>(),
                                     Reference(), ProgramOptions()))
      .Run(inputs, options);
  const NamedTensors expected = std::exchange(seen, {});
  Executor(CpuProgram(model->Clone(), {{"cpu_layout_pass"}})).Run(inputs, options);
  CHECK(expected.size() == 4);
  for (const auto& [name, tensor] : expected) CHECK(Mismatch(seen.at(name), tensor) == "");
}

TEST_CASE("executors on several threads share one program, and its packed weights") {
  const auto model = ParseWithWeights(R"(
    g (float[N,8,5,5] x, float[8,8,3,3] w, float[5,64] m) => (y, z) {
      c = Conv<pads=[1,1,1,1]>(x, w)  y = MatMul(c, m)  z = MatMul(x, m) })",
                                      {"w", "m"});
  const auto program = CpuProgram(model->Clone(), {{"runtime_context_cache_pass"}}, {.threads = 2});
  Executor(program).Run(SeededInputs(*model));
  CHECK(program->packed_bytes() >= (8 * 8 * 9 + 5 * 64) * sizeof(float));
  const size_t packed = program->packed_bytes();
  Executor(program).Run(SeededInputs(*model));
  CHECK(program->packed_bytes() == packed);

  std::vector<std::string> faults(4);
  std::vector<std::thread> threads;
  for (std::string& fault : faults) {
    threads.emplace_back([&] {
      Executor executor(program);
      for (const int64_t batch : {1, 2, 1, 4}) {
        const Inputs inputs = SeededInputs(*model, {{"N", batch}});
        fault += Mismatches(executor.Run(inputs), Reference()->Run(model->graph(), inputs));
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(faults == std::vector<std::string>(4));
}

}  // namespace
}  // namespace tenon::testing
