// A program of its own, since it counts every allocation.
#include "facts/calibration.h"

#include <atomic>
#include <cstdlib>
#include <new>

#include "api/builtins.h"
#include "ops/graph_builder.h"
#include "rewrite/rewriter.h"
#include "support/make_error.h"
#include "tests/harness/pass_run.h"

namespace {

std::atomic<size_t> allocations = 0;

}  // namespace

[[gnu::noinline]] void* operator new(size_t size) {
  ++allocations;
  if (void* memory = std::malloc(size)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return std::malloc(size);
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t /*size*/) noexcept {
  std::free(memory);
}

namespace tenon::testing {
namespace {

size_t AllocationsToCalibrate(int inputs, int samples) {
  Model model(Builtins()->ops());
  GraphBuilder builder(model.graph());
  NamedTensors data;
  Values terms;
  for (int index = 0; index < inputs; ++index) {
    const std::string name = Format("x{}", index);
    terms.push_back(builder.AddInput(name, Type::OfTensor(DType::kFloat32, Dims{1, 2})));
    data[name] = Tensor::Full(DType::kFloat32, {samples, 2}, 1);
  }
  builder.SetOutputs({builder.Emit("Sum", terms)});
  Calibration calibration("data.npz", [&] { return data; });
  const size_t before = allocations;
  const auto seen = calibration.Observe(model, BuiltinRunner(Reference(), /*threads=*/1));
  CHECK(seen->Find(*model.graph().outputs()[0])->peak == inputs);
  return allocations - before;
}

TEST_CASE("ten times the inputs, or the samples, take about ten times the work") {
  CHECK(AllocationsToCalibrate(5000, 1) < 15 * AllocationsToCalibrate(500, 1));
  CHECK(AllocationsToCalibrate(1, 5000) < 15 * AllocationsToCalibrate(1, 500));
}

TEST_CASE("one run gives the extent and the magnitudes, and placing nodes needs no other") {
  const std::unique_ptr<Model> model = Parse("g (float[4] x) => (y) { y = Add(x, x) }");
  Calibration calibration("data.npz",
                          [] { return NamedTensors{{"x", F32({4}, {0, -0.25, 3, -kUnbounded})}}; });
  const ModelRunner runner = BuiltinRunner(Reference(), /*threads=*/1);
  const auto seen = calibration.Observe(*model, runner);
  const Observation& y = *seen->Find(*model->graph().outputs()[0]);
  CHECK(ToString(y.extent) == "[-inf, 6]");
  CHECK(y.peak == 6);
  CHECK(y.least == 0.5);

  Rewriter rewriter(*model);
  Node& sum = *model->graph().first();
  rewriter.Rewrite(sum, [&] { rewriter.SetPlacement(sum, "chip"); });
  CHECK(calibration.Observe(*model, runner) == seen);
}

}  // namespace
}  // namespace tenon::testing
