#include "tests/backends/cpu_run.h"

namespace tenon::testing {
namespace {

TEST_CASE("a result's memory is used again once the caller lets go of it, and not before") {
  Tensor kept;
  {
    Executor executor(CpuProgram(Parse("g (float[n] x) => (y) { y = Neg(x) }")));
    const auto negated = [&](int64_t size, double value) {
      return executor.Run(std::vector<Datum>{Tensor::Full(DType::kFloat32, {size}, value)})[0]
          .tensor();
    };
    const std::byte* first = negated(5000, 1).bytes();
    // Had the block been freed, this would be given its place.
    const Tensor decoy = Tensor::Allocate(DType::kFloat32, {5120});
    kept = negated(5001, 2);
    CHECK(kept.bytes() == first);
    CHECK(negated(5001, 3).bytes() != first);
  }
  CHECK(kept == Tensor::Full(DType::kFloat32, {5001}, -2));
}

}  // namespace
}  // namespace tenon::testing
