// Placement, binding and caching, seen from a backend that counts what it is asked.

#include <algorithm>
#include <functional>

#include "rewrite/rewriter.h"
#include "runtime/backend.h"
#include "support/make_error.h"
#include "tests/backends/cpu_run.h"
#include "tests/harness/jobs.h"

namespace tenon::testing {
namespace {

using Inputs = std::vector<Datum>;

// Runs only Neg, and not on 13 elements.
class NegBackend : public Backend {
 public:
  std::string_view name() const override { return "neg"; }
  Verdict Supports(const Node& node) const override {
    return node.Is("Neg") ? Verdict(true) : Verdict::No("it is no Neg");
  }
  Kernel MakeKernel(const KernelRequest& request) const override {
    const int64_t size = request.inputs[0].size();
    if (size == 13) throw Unimplemented("an unlucky size");
    ++kernels;
    return {[this, size](const Buffers& buffers) -> Launch {
      ++binds;
      return [=, x = buffers.In(0), y = buffers.Out()] {
        std::transform(x, x + size, y, std::negate());
      };
    }};
  }

  mutable int kernels = 0;
  mutable int binds = 0;
};

struct Fixture {
  std::shared_ptr<const Program> Make(std::unique_ptr<Model> model, size_t max_plans = 8) {
    return std::make_shared<Program>(std::move(model), backends, Reference(),
                                     ProgramOptions{1, max_plans});
  }

  std::shared_ptr<NegBackend> neg = std::make_shared<NegBackend>();
  std::vector<std::shared_ptr<const Backend>> backends = {neg};
};

Tensor Ones(int64_t size) { return Tensor::Full(DType::kFloat32, {size}, 1); }

TEST_CASE_FIXTURE(Fixture,
                  "a refused node goes to the next backend or the evaluator, and is reported") {
  backends.push_back(JobFor("cpu").backends[0]);
  const auto program = Make(Parse("g (float[N] x) => (y) { a = Neg(x)  b = Exp(a)  y = Atan(b) }"));
  std::string report;
  for (const Fallback& fallback : program->fallbacks()) {
    report +=
        Format("{} {} {} ({}); ", fallback.node, fallback.op, fallback.backend, fallback.reason);
  }
  CHECK(report == "b Exp cpu (it is no Neg); y Atan reference (it is no Neg); ");
  Executor executor(program);
  CHECK(Launches(executor, {Ones(2)}) == "Neg@neg Exp Atan@reference");
  CHECK(Launches(executor, {Ones(13)}) == "Neg Exp Atan@reference");
  CHECK(Mismatch(executor.Run(Inputs{Ones(13)})[0],
                 Tensor::Full(DType::kFloat32, {13}, 0.3525134)) == "");
}

TEST_CASE("a refused operator is decomposed, and its pieces judged") {
  const auto program = CpuProgram(Parse("g (float[3] x) => (y) { y = Mish(x) }"));
  Executor executor(program);
  CHECK(program->fallbacks().empty());
  CHECK(Launches(executor, {Ones(3)}) == "Softplus Tanh Mul");
}

TEST_CASE_FIXTURE(Fixture, "operators that run nowhere are listed") {
  CHECK_ERROR(Make(Parse("g (float[3] x) => (float[3] y) { a = custom.B(x)  y = custom.A(a) }")),
              "(Unimplemented) no kernel for custom.A, custom.B");
}

TEST_CASE_FIXTURE(Fixture,
                  "plans are cached up to a bound, and keep the kernels whose sizes stay") {
  Executor executor(
      Make(Parse("g (float[N] x, float[5] k) => (y, z) { y = Neg(x)  z = Neg(k) }"), 2));
  const auto kernels_made_for = [&](int64_t size) {
    executor.Run(Inputs{Ones(size), Ones(5)});
    return std::exchange(neg->kernels, 0);
  };
  CHECK(kernels_made_for(1) == 2);
  CHECK(kernels_made_for(2) == 1);
  CHECK(kernels_made_for(1) == 0);
  CHECK(kernels_made_for(3) == 1);
  CHECK(kernels_made_for(1) == 0);
  CHECK(kernels_made_for(2) == 1);
}

TEST_CASE_FIXTURE(Fixture, "with the hint, only launches whose addresses moved are bound again") {
  const auto binds_in_second_run = [&](bool hint) {
    auto model = Parse(
        "g (float[4] x) => (y) { a = Neg(x)  b = Neg(a)  c = Neg(b)  d = Neg(c)  y = Neg(d) }");
    Rewriter rewriter(*model);
    rewriter.Rewrite(model->graph().returns(),
                     [&] { rewriter.SetHint(std::string(kCacheRuntimeContextHint), hint); });
    Executor executor(Make(model->Clone()));
    const Inputs first = {Ones(4)}, second = {F32({4}, {1, 2, 3, 4})};
    const Inputs kept = executor.Run(first);
    neg->binds = 0;
    CHECK(Mismatch(executor.Run(second)[0], F32({4}, {-1, -2, -3, -4})) == "");
    return neg->binds;
  };
  CHECK(binds_in_second_run(false) == 5);
  CHECK(binds_in_second_run(true) == 2);
}

TEST_CASE("a thread count that cannot be had is refused") {
  CHECK_ERROR(CpuProgram(Parse("g (float x) => (y) { y = Neg(x) }"), {}, {.threads = -1}),
              "cannot run on -1 threads");
}

TEST_CASE("a run streams each weight in one form, and no table") {
  const auto model = ParseWithWeights(R"(
    g (int64[2] ids, float[100,8] table, float[8,16] w, float[16] bias) => (y) {
      x = Gather(table, ids)  p = MatMul(x, w)  y = Add(p, bias) })",
                                      {"table", "w", "bias"});
  const auto program = CpuProgram(model->Clone());
  Executor(program).Run(SeededInputs(*model));
  CHECK(program->packed_bytes() == 8 * 16 * sizeof(float));
  CHECK(program->streamed_bytes() == (8 * 16 + 16) * sizeof(float));
}

}  // namespace
}  // namespace tenon::testing
