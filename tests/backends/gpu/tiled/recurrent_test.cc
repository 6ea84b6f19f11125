#include "backends/gpu/tiled/tiled_kernels.h"
#include "tests/backends/gpu/gpu_run.h"
#include "tests/backends/gpu/tiled/layers.h"

namespace tenon::testing {
namespace {

Tensor Lengths(const Ints& lengths) {
  return Tensor::FromInts(DType::kInt32, {std::ssize(lengths)}, lengths);
}

TEST_CASE("recurrent layers") {
  CHECK(LayerFaults({
            {"LSTM<direction=\"bidirectional\", clip=1.5>",
             {"4,3,5", "=2,24,5", "=2,24,6", "=2,48", Lengths({4, 0, 3}), "2,3,6", "2,3,6", "2,18"},
             3},
            {"GRU<direction=\"reverse\", layout=1>",
             {"2,3,4", "1,15,4", "1,15,5", "1,30", "", "2,1,5"},
             2},
            {"GRU<linear_before_reset=1>", {"2,1,3", "=1,900,3", "=1,900,300", "=1,1800"}},
            {R"(RNN<direction="bidirectional", activations=["Softsign", "Relu"]>)",
             {"3,1,2", "=2,3,2", "=2,3,3"},
             2},
        }) == "");
}

TEST_CASE("a sequence that is too long is an error") {
  const char* text = R"(
    g (float[2,1,1] x, float[1,1,1] w, int32[1] n) => (y) { y = RNN(x, w, w, "", n) })";
  Executor executor(GpuProgram(Parse(text)));
  const std::vector<Datum> inputs = {F32({2, 1, 1}, {1, 2}), F32({1, 1, 1}, {1}), Lengths({3})};
  CHECK_ERROR(executor.Run(inputs), "(OutOfRange)");
}

TEST_CASE("a state that shared memory cannot hold is refused") {
  gpu::GeneratorTable table;
  gpu::AddTiledKernels(table);
  const auto model = Parse(R"(
    g (float[2,1,1] x, float[1,3000,1] w, float[1,3000,3000] r) => (y) { y = RNN(x, w, r) })");
  CHECK(table.Supports(*model->graph().outputs()[0]->producer()).reason() ==
        "its hidden size is over 2730");
}

}  // namespace
}  // namespace tenon::testing
