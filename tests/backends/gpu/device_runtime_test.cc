// Plans that span the host and a device. Det is an operator that the GPU does not have.
#include <thread>

#include "backends/gpu/gpu_backend.h"
#include "runtime/device/weight_upload.h"
#include "tests/backends/gpu/gpu_run.h"
#include "tests/backends/gpu/recording_device.h"
#include "tests/harness/jobs.h"

namespace tenon::testing {
namespace {

using Inputs = std::vector<Datum>;

constexpr const char* kNegate = "g (float[N, 100] x) => (y) { y = Neg(x) }";

Tensor Rows(int64_t count, double value) {
  return Tensor::Full(DType::kFloat32, {count, 100}, value);
}

TEST_CASE("tensors are copied only where the other side reads them, and once") {
  const GpuRun run = RunOnGpu(R"(g (float[100, 2, 2] x) => (y) {
      a = Neg(x)  b = Neg(a)  c = Det(b)  d = Det(b)  e = Add(c, d)  y = Add(e, c) })",
                              {.may_fall_back = true});
  CHECK(run.mismatch == "");
  CHECK(run.launches == "Neg Neg Det@reference Det@reference Add Add");
  CHECK(run.copies == "Upload(x) Download(b) Upload(c) Upload(d) Download(y)");
}

TEST_CASE("a value stays on the device from one plan to the next") {
  const GpuRun run = RunOnGpu(R"(g (float[2, 100] x, bool[3] k) => (y, n) {
      a = Neg(x)  n = NonZero(k)  y = Neg(a) })",
                              {.may_fall_back = true});
  CHECK(run.mismatch == "");
  CHECK(run.copies == "Upload(x) Copy(a) Copy(a) Download(y)");
}

TEST_CASE("what a Loop carries and captures crosses to the device once") {
  const GpuRun run = RunOnGpu(R"(g (float[2, 100] x, float[2, 100] step) => (y) {
      n = Constant<value = int64 {3}>()  yes = Constant<value = bool {1}>()
      y = Loop(n, yes, x) <body = b (int64 i, bool go, float[2, 100] sum) => (bool on, next) {
        on = Identity(go)  next = Add(sum, step) }> })");
  CHECK(run.mismatch == "");
  CHECK(run.copies ==
        "Upload(sum) Upload(step) Copy(step) Copy(next) Copy(sum) Copy(step) "
        "Copy(next) Copy(sum) Copy(step) Copy(next) Download(y)");
}

TEST_CASE("a branch reads from the device and leaves its result there") {
  const GpuRun run = RunOnGpu(R"(g (float[2, 100] x, bool c) => (y) {
      a = Neg(x)
      b = If(c) <then_branch = t () => (r) { r = Neg(a) }, else_branch = e () => (r) { r = Neg(a) }>
      y = Neg(b) })");
  CHECK(run.mismatch == "");
  CHECK(run.copies == "Upload(x) Copy(a) Copy(a) Copy(r) Copy(b) Download(y)");
}

TEST_CASE("the caller's device buffers go in and come out with no copy to the host") {
  Executor executor(GpuProgram(Parse(kNegate)));
  std::vector<Located> values = {{Rows(2, 5)}};
  executor.ToDevice(values[0]);
  values[0].host = {};
  std::vector<Located> first = executor.RunInPlace(values);
  std::vector<KernelTime> profile;
  std::vector<Located> second = executor.RunInPlace(first, {.profile = &profile});
  for (const KernelTime& entry : profile) CHECK((entry.op == "Copy" || entry.op == "Neg"));
  CHECK(second[0].host.IsNone());
  executor.ToHost(first[0]);
  executor.ToHost(second[0]);
  CHECK(Mismatch(first[0].host, Rows(2, -5)) == "");
  CHECK(Mismatch(second[0].host, Rows(2, 5)) == "");

  values[0].device.shape = {2, 99};
  CHECK_ERROR(executor.RunInPlace(values), "input 'x' has shape [2, 99]");
  values[0].device.shape = {2000, 100};
  CHECK_ERROR(executor.RunInPlace(values), "is not in the OpenCL device's memory");
  CHECK_ERROR(Executor(CpuProgram(Parse(kNegate))).RunInPlace(first), "has no device");
}

TEST_CASE("an index out of range is an error, and the next run is sound") {
  Executor executor(
      GpuProgram(Parse("g (float[4, 100] x, int64[2] i) => (y) { y = Gather(x, i) }")));
  CHECK_ERROR(executor.Run(Inputs{Rows(4, 1), I64({2}, {0, 1 << 30})}), "(OutOfRange) Gather 'y'");
  CHECK(Mismatch(executor.Run(Inputs{Rows(4, 1), I64({2}, {0, -4})})[0], Rows(2, 1)) == "");
}

TEST_CASE("a run that fails on the host leaves no fault of the device's to the next") {
  Executor executor(GpuProgram(Parse(R"(g (float[4, 100] x, int64[2] i, int64[1] s) => (y, z) {
      y = Gather(x, i)  z = ConstantOfShape(s) })")));
  CHECK_THROWS(executor.Run(Inputs{Rows(4, 1), I64({2}, {0, 4}), I64({1}, {-1})}));
  CHECK_NOTHROW(executor.Run(Inputs{Rows(4, 1), I64({2}, {0, 3}), I64({1}, {1})}));
}

TEST_CASE("an observer sees the device's tensors") {
  Executor executor(GpuProgram(Parse("g (float[2, 100] x) => (y) { a = Neg(x)  y = Neg(a) }")));
  NamedTensors seen;
  executor.Run(Inputs{Rows(2, 3)}, {.observer = [&](const Value& value, const Tensor& tensor) {
                 seen[value.name()] = tensor.Copy();
               }});
  CHECK(Mismatch(seen["a"], Rows(2, -3)) == "");
  CHECK(Mismatch(seen["y"], Rows(2, 3)) == "");
}

TEST_CASE("weights are uploaded once, ahead of the run, and only as the kernel reads them") {
  std::unique_ptr<Model> model = ParseWithWeights(
      "g (float[N, 4, 5, 5] x, float[8, 4, 3, 3] w, float[8] b) => (y) { y = Conv(x, w, b) }",
      {"w", "b"});
  const auto backends = JobFor("opencl").backends;
  const auto weights = std::make_shared<WeightCache>(backends[0]->device());
  UploadWeights(*model, *backends[0], *weights);
  constexpr size_t kBytes = 4 * (8 * 4 * 3 * 3 + 8);
  CHECK(weights->uploaded_bytes() == kBytes);

  const Inputs inputs[] = {SeededInputs(*model, {{"N", 1}}), SeededInputs(*model, {{"N", 2}})};
  const Inputs expected[] = {Reference()->Run(model->graph(), inputs[0]),
                             Reference()->Run(model->graph(), inputs[1])};
  const auto program = std::make_shared<Program>(std::move(model), backends, Reference(),
                                                 ProgramOptions{.threads = 1, .weights = weights});
  std::string faults[2];
  const auto run = [&](int i) {
    faults[i] = Mismatches(Executor(program).Run(inputs[i]), expected[i]);
  };
  std::thread other(run, 0);
  run(1);
  other.join();
  CHECK(faults[0] + faults[1] == "");
  CHECK(program->uploaded_bytes() == kBytes);
}

TEST_CASE("a graph that the GPU refuses altogether is never copied") {
  const GpuRun run = RunOnGpu("g (double[100] x) => (y) { y = Neg(x) }", {.may_fall_back = true});
  CHECK(run.mismatch == "");
  CHECK(run.copies == "");
}

TEST_CASE("a whole program is one recording, which is made anew when the arena moves") {
  const auto device = std::make_shared<RecordingDevice>();
  std::unique_ptr<Model> model =
      RunPass("runtime_context_cache_pass",
              "g (float[N, 100] x, float[N, 100] z) => (y) { a = Neg(x)  y = Add(a, z) }", {},
              {.target = "cpu"})
          .model()
          .Clone();
  Executor executor(std::make_shared<Program>(
      std::move(model),
      std::vector{MakeGpuBackend("opencl", [&](const GpuOptions&) { return device; }, {})},
      Reference(), ProgramOptions{}));
  const auto check = [&](int64_t rows, double z) {
    CHECK(Mismatch(executor.Run(Inputs{Rows(rows, 1), Rows(rows, z)})[0], Rows(rows, z - 1)) == "");
  };
  for (int run = 0; run < 4; ++run) check(2, run);
  CHECK(device->recordings == 1);
  CHECK(device->replays == 3);
  check(64, 7);
  check(2, 8);
  check(2, 9);
  CHECK(device->recordings == 2);
}

}  // namespace
}  // namespace tenon::testing
