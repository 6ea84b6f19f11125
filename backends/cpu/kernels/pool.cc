// Windowed pools, with the channels in the vector lanes.

#include "backends/cpu/kernels/integer_windows.h"
#include "backends/cpu/kernels/kernel_table.h"
#include "backends/cpu/kernels/sliding_window.h"
#include "support/make_error.h"

namespace tenon::cpu {
namespace {

Verdict SupportsPool(const Node& node) {
  if (node.outputs().size() > 1) return Verdict::No("it gives indices");
  if (std::ssize(node.Attr("kernel_shape").AsInts()) > SlidingWindow::kMaxAxes) {
    return Verdict::No("it has more than three spatial axes");
  }
  return node.Is("MaxPool") && node.input(0)->dtype() == DType::kUInt8 ? Verdict(true)
                                                                       : OnFloat32(node);
}

Kernel MakePool(const KernelRequest& request) {
  if (request.inputs[0].dtype == DType::kUInt8) return IntegerMaxPool(request);
  const Node& node = request.node;
  ScratchPlan scratch;
  const SlidingWindow window(request.threads, request.inputs[0].shape,
                             PoolWindow(node, ToDims(request.inputs[0].shape)),
                             node.IntOr("count_include_pad", 0) != 0, scratch);
  if (window.has_empty_window()) throw Unimplemented("a window lies wholly in the padding");
  const auto pool = node.Is("MaxPool") ? Windows().max_pool : Windows().average_pool;
  const auto run = [=](const Buffers& buffers) {
    window.ForEachRow(
        buffers, [&](const WindowRow& row, int64_t offset) { pool(row, buffers.Out() + offset); });
  };
  return Kernel::Running(run, scratch.byte_size());
}

}  // namespace

void AddPoolKernels(KernelTable& table) {
  table["MaxPool"] = table["AveragePool"] = {MakePool, SupportsPool, NeedsChannelsLast};
}

}  // namespace tenon::cpu
