#include "ops/fused/blocked_matmul.h"

#include "backends/cpu/kernels/kernel_table.h"
#include "backends/cpu/kernels/narrow_floats.h"
#include "backends/cpu/kernels/operands.h"
#include "backends/cpu/kernels/parallel.h"
#include "backends/cpu/kernels/products.h"
#include "rewrite/rewriter.h"

namespace tenon::cpu {
namespace {

using blocked_matmul::kBias, blocked_matmul::kLevels, blocked_matmul::kResidual,
    blocked_matmul::kScales, blocked_matmul::kX, blocked_matmul::kZeros;

static_assert(blocked_matmul::kPanelColumns == BlockedMatrix::kPanelColumns);

Kernel MakeBlockedMatMul(const KernelRequest& request) {
  const Node& node = request.node;
  const int64_t depth = node.Int("depth");
  const BlockedProduct sizes = {.rows = request.inputs[kX].size() / depth,
                                .columns = node.Int("columns"),
                                .depth = depth,
                                .b = {.bits = static_cast<int>(node.Int("bits")),
                                      .block_size = node.Int("block_size"),
                                      .blocks = request.inputs[kScales].shape[1],
                                      .scale_format = FormatOf(request.inputs[kScales].dtype)},
                                .activation = EpilogueOf(node)};
  const bool rounds =
      node.Int("rounds_input") != 0 && sizes.b.block_size <= BlockedProduct::kLongestRoundedBlock;
  ScratchPlan scratch;
  const ScratchPlan::Part strips = scratch.Bytes(request.threads * sizes.scratch_bytes());
  const ScratchPlan::Part rounded =
      scratch.Bytes(rounds ? sizes.rows * sizes.rounded_row_bytes() : 0);
  const auto run = [=, threads = request.threads](const Buffers& buffers) {
    BlockedProduct p = sizes;
    p.a = buffers.In(kX);
    p.b.levels = buffers.In<uint8_t>(kLevels);
    p.b.scales = buffers.In<std::byte>(kScales);
    p.b.zero_points = buffers.In<uint8_t>(kZeros);
    p.c = buffers.Out();
    p.bias = buffers.In(kBias);
    p.addend = buffers.In(kResidual);
    if (rounds) {
      ParallelFor(threads, p.rows, 2 * p.depth, [&](int64_t first, int64_t end) {
        RoundRows(p, first, end, rounded.In<std::byte>(buffers));
      });
      p.rounded = rounded.In<std::byte>(buffers);
    }
    MultiplyInParallel(threads, p, strips.In<std::byte>(buffers));
  };
  Kernel kernel = Kernel::Running(run, scratch.byte_size());
  if (request.Has(kResidual)) kernel.may_overwrite = {kResidual};
  return kernel;
}

Verdict SupportsBlockedMatMul(const Node& node) {
  if (node.output()->dtype() != DType::kFloat32) return Verdict::No("it is not in float32");
  return node.input(kScales)->dtype() == DType::kFloat64 ? Verdict::No("its scales are float64")
                                                         : true;
}

// The scales of 4-bit weights are a fifth of their bytes.
void NarrowScales(Node& node, Rewriter& rewriter, int /*threads*/) {
  const Value& scales = *node.input(kScales);
  if (!scales.constant() || scales.dtype() != DType::kFloat32 || scales.use_count() > 1) return;
  const DType dtype = NarrowestExactType(*scales.constant());
  if (dtype == DType::kFloat32) return;
  rewriter.Rewrite(node, [&] {
    rewriter.SetInput(node, kScales,
                      rewriter.Constant(Narrowed(*scales.constant(), dtype), scales.name()));
  });
}

}  // namespace

void AddBlockedMatMulKernel(KernelTable& table) {
  table[blocked_matmul::kOp] = {
      .make = MakeBlockedMatMul, .supports = SupportsBlockedMatMul, .pack_weights = NarrowScales};
}

}  // namespace tenon::cpu
