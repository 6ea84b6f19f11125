#include "backends/cpu/kernels/kernel_table.h"
#include "backends/cpu/kernels/operands.h"
#include "backends/cpu/kernels/parallel.h"
#include "backends/cpu/simd/rows.h"
#include "eval/indexing.h"

namespace tenon::cpu {
namespace {

Kernel MakeSoftmax(const KernelRequest& request) {
  const TensorSpec& x = request.inputs[0];
  const int64_t axis = NormalizeAxis(request.node.Int("axis"), x.rank());
  const int64_t outer = SizeBetween(x.shape, 0, axis), size = x.shape[axis];
  const int64_t inner = SizeBetween(x.shape, axis + 1, x.rank());
  const int threads = request.threads;
  const auto routine = request.node.Is("Softmax") ? Rows().softmax : Rows().log_softmax;
  const auto over_rows = [=](const float* from, float* to) {
    ParallelFor(threads, outer * inner, 4 * size, [&](int64_t first, int64_t end) {
      for (int64_t row = first; row < end; ++row) routine(from + row * size, to + row * size, size);
    });
  };

  Kernel kernel;
  if (inner == 1) {
    kernel =
        Kernel::Running([=](const Buffers& buffers) { over_rows(buffers.In(0), buffers.Out()); });
  } else {
    const LoopNest to_rows = Transposition({outer, size, inner}, {0, 2, 1}, x.dtype);
    const LoopNest from_rows = Transposition({outer, inner, size}, {0, 2, 1}, x.dtype);
    const auto run = [=](const Buffers& buffers) {
      to_rows.Run(threads, buffers.scratch, {buffers.In(0)});
      over_rows(buffers.Scratch(), buffers.Scratch());
      from_rows.Run(threads, buffers.Out(), {buffers.scratch});
    };
    kernel = Kernel::Running(run, x.byte_size());
  }
  kernel.may_overwrite = {0};
  return kernel;
}

}  // namespace

void AddSoftmaxKernels(KernelTable& table) {
  table["Softmax"] = table["LogSoftmax"] = {MakeSoftmax};
}

}  // namespace tenon::cpu
