// Runs that are queued on the caller's stream. The mock does no work until something waits.
#include "tests/backends/cuda/callers_stream.h"

#include <cstdlib>
#include <optional>

#include "backends/gpu/cuda/cuda_device.h"
#include "backends/gpu/gpu_backend.h"
#include "runtime/executor.h"
#include "tests/harness/harness.h"

namespace tenon::testing {
namespace {

constexpr int64_t kBad = 4;

std::shared_ptr<const Program> CudaProgram(const char* text, const Logger& logger = {}) {
  setenv("TENON_CXX", "g++", /*overwrite=*/0);
  setenv("TENON_KERNEL_CACHE", "", /*overwrite=*/1);
  return std::make_shared<Program>(
      Parse(text), std::vector{MakeGpuBackend("cuda", OpenCudaDevice, {.logger = logger})},
      Reference(), ProgramOptions{.threads = 1, .max_plans = 1});
}

// Looks up rows of a table whose i-th row is full of i.
class Lookup {
 protected:
  Lookup() {
    const char* text = R"(g (int64[1, N] ids) => (y) {
        table = Constant<value = float[4, 2] {0, 0, 1, 1, 2, 2, 3, 3}>()
        y = Gather(table, ids) })";
    // It is never destroyed, and so compiles its kernels once.
    static const auto* const kProgram = new auto(CudaProgram(text));
    executor.emplace(*kProgram, callers.handle);
  }

  Located Ids(int64_t id, int64_t count = 3) {
    Located ids = {Tensor::Full(DType::kInt64, {1, count}, static_cast<double>(id))};
    executor->ToDevice(ids);
    ids.host = {};
    return ids;
  }

  Located Run(const Located& ids) { return executor->RunInPlace({&ids, 1})[0]; }

  std::string Differs(Located rows, double id, int64_t count = 3) {
    executor->ToHost(rows);
    return Mismatch(rows.host, Tensor::Full(DType::kFloat32, {1, count, 2}, id));
  }

  CallersStream callers{0};
  std::optional<Executor> executor;
};

TEST_CASE_FIXTURE(Lookup, "a run with a Gather waits for nothing") {
  const Located ids = Ids(2);
  Run(ids);
  int64_t arrived = 0;
  cuMemcpyDtoHAsync(&arrived, reinterpret_cast<CUdeviceptr>(ids.device.data.get()), sizeof arrived,
                    callers.handle);
  Run(ids);
  const Located rows = Run(ids);
  CHECK(arrived == 0);
  CHECK(Differs(rows, 2) == "");
  CHECK(arrived == 2);
}

TEST_CASE_FIXTURE(Lookup, "a fault outlasts later runs, and is thrown once") {
  const Located good = Ids(1);
  Run(Ids(kBad));
  Located rows = Run(good);
  SUBCASE("by a wait") { CHECK_ERROR(executor->Wait(), "(OutOfRange) Gather 'y'"); }
  SUBCASE("by a copy to the host") {
    CHECK_ERROR(executor->ToHost(rows), "(OutOfRange) Gather 'y'");
  }
  SUBCASE("by the first run after the caller's own wait") {
    cuStreamSynchronize(callers.handle);
    CHECK_ERROR(Run(good), "(OutOfRange) an earlier run on the stream: Gather 'y'");
  }
  CHECK(Differs(Run(good), 1) == "");
}

TEST_CASE_FIXTURE(Lookup,
                  "a fault outlasts its plan, though more plans follow than there are flags") {
  const std::vector<Located> good = {Ids(1, 3), Ids(1, 5)};
  Run(good[1]);
  Run(Ids(kBad));
  int thrown = 0;
  for (int run = 1; run <= 600; ++run) {
    try {
      Run(good[run % 2]);
    } catch (const Error& error) {
      CHECK(error.category() == ErrorCategory::kOutOfRange);
      ++thrown;
    }
  }
  executor->Wait();
  CHECK(thrown == 1);
}

TEST_CASE_FIXTURE(Lookup, "a captured run outlasts its plan's place, and reports its faults") {
  const Located ids = Ids(0), three = Ids(3), bad = Ids(kBad);
  const Located held = Run(ids);
  Located rows;
  const CUgraphExec graph = callers.Capture([&] { rows = Run(ids); });
  REQUIRE(graph);
  // This takes the one place for a plan, and a larger arena.
  CHECK(Differs(Run(Ids(1, 900)), 1, 900) == "");
  const auto launch = [&](const Located& values) {
    cuMemcpyDtoDAsync(reinterpret_cast<CUdeviceptr>(ids.device.data.get()),
                      reinterpret_cast<CUdeviceptr>(values.device.data.get()), 3 * sizeof(int64_t),
                      callers.handle);
    cuGraphLaunch(graph, callers.handle);
  };
  launch(bad);
  CHECK_ERROR(executor->Wait(), "(OutOfRange) Gather 'y'");
  launch(three);
  CHECK(Differs(rows, 3) == "");
  CHECK(Differs(held, 0) == "");
  cuGraphExecDestroy(graph);
}

TEST_CASE_FIXTURE(Lookup, "what cannot be captured is refused, and leaves the capture whole") {
  const Located ids = Ids(1), longer = Ids(1, 5);
  Located rows = Run(ids);
  const CUgraphExec graph = callers.Capture([&] {
    CHECK_ERROR(Run({Tensor::Zeros(DType::kInt64, {1, 3})}), "cannot copy from the host while");
    CHECK_ERROR(Run(longer), "(PreconditionNotMet) cannot plan for new sizes while");
    CHECK_ERROR(executor->ToHost(rows), "cannot copy to the host while");
    CHECK_ERROR(executor->Wait(), "cannot wait while");
  });
  REQUIRE(graph);
  cuGraphExecDestroy(graph);
}

TEST_CASE("a fault that nothing is left to throw is a warning") {
  std::string warnings;
  Logger logger;
  logger.SetSink([&](LogLevel, std::string_view text) { warnings += text; });
  const CallersStream callers(0);
  const auto program =
      CudaProgram("g (float[4, 2] x, int64[1, 3] ids) => (y) { y = Gather(x, ids) }", logger);
  const std::vector<Located> inputs = {{Tensor::Zeros(DType::kFloat32, {4, 2})},
                                       {Tensor::Full(DType::kInt64, {1, 3}, kBad)}};
  Executor(program, callers.handle).RunInPlace(inputs);
  CHECK(warnings.starts_with("a run that nobody waited for failed: Gather 'y'"));
}

}  // namespace
}  // namespace tenon::testing
