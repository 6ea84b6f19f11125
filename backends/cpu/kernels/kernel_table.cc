#include "backends/cpu/kernels/kernel_table.h"

#include <utility>

#include "runtime/lowering/layout.h"
#include "support/make_error.h"

namespace tenon::cpu {

Verdict OnFloat32(const Node& node) {
  for (const Values* values : {&node.inputs(), &node.outputs()}) {
    for (const Value* value : *values) {
      if (value && value->dtype() != DType::kFloat32) {
        return Verdict::No(
            Format("{} is {}, not float32", Describe(*value), ToString(value->dtype())));
      }
    }
  }
  return true;
}

Verdict FirstIsFloat32(const Node& node) {
  if (node.input(0)->dtype() == DType::kFloat32) return true;
  return Verdict::No(Format("its operand is {}", ToString(node.input(0)->dtype())));
}

Verdict OnIndicesOrFloat32(const Node& node) {
  const DType dtype = node.input(0)->dtype();
  return dtype == DType::kInt32 || dtype == DType::kInt64 ? Verdict(true) : FirstIsFloat32(node);
}

Verdict OnAnyType(const Node& node) {
  if (IsComputable(node.input(0)->dtype())) return true;
  return Verdict::No(Format("its operand is {}", ToString(node.input(0)->dtype())));
}

Convention KeepsLayout(const Node& node, Layout hint) {
  const bool holds = CanHold(hint, node.input(0)->type()) && CanHold(hint, node.output()->type());
  return holds ? Convention{{hint}, hint} : Convention{};
}

std::function<Convention(const Node&, Layout)> KeepsLayoutGiven(std::vector<size_t> known_inputs) {
  return [known_inputs = std::move(known_inputs)](const Node& node, Layout hint) {
    Convention convention = KeepsLayout(node, hint);
    convention.known_inputs = known_inputs;
    return convention;
  };
}

Convention NeedsChannelsLast(const Node& /*node*/, Layout /*hint*/) {
  return {{Layout::kChannelsLast}, Layout::kChannelsLast};
}

Convention FollowsResult(const Node& node, Layout hint) {
  const Value& result = *node.output();
  if (hint == Layout::kPlain || !CanHold(hint, result.type())) return {};
  Convention convention = {.output_layout = hint};
  for (const Value* input : node.inputs()) {
    const bool can_follow = input && input->rank() == result.rank() && CanHold(hint, input->type());
    const bool is_image = can_follow && !input->constant() && input->dim(1) != 1 &&
                          input->type().ElementCount() != input->dim(0) * input->dim(1);
    const bool follows = is_image || (can_follow && input->layout() == hint);
    convention.input_layouts.push_back(follows ? hint : Layout::kPlain);
  }
  return convention;
}

const KernelTable& AllKernels() {
  static const KernelTable kTable = [] {
    KernelTable table;
    AddAttentionKernel(table);
    AddBlockedMatMulKernel(table);
    AddCastKernel(table);
    AddChannelGroupKernels(table);
    AddConvKernels(table);
    AddConvTransposeKernel(table);
    AddCopyKernels(table);
    AddDecoderStepKernels(table);
    AddExpandedDepthwiseKernel(table);
    AddGeneratorKernels(table);
    AddGroupQueryAttentionKernel(table);
    AddIndexedElementKernels(table);
    AddIndexingKernels(table);
    AddIntegerProductKernels(table);
    AddLocalResponseNormKernel(table);
    AddMatMulKernels(table);
    AddNormKernels(table);
    AddPadKernel(table);
    AddPointwiseKernels(table);
    AddPoolKernels(table);
    AddQuantizeKernels(table);
    AddQuantizedActivationKernels(table);
    AddRecurrentKernels(table);
    AddReduceKernels(table);
    AddResizeKernel(table);
    AddRowKernels(table);
    AddSamplingKernels(table);
    AddSelectionKernels(table);
    AddSoftmaxKernels(table);
    AddTopKKernel(table);
    FlushDenormalsInProducts(table);
    return table;
  }();
  return kTable;
}

}  // namespace tenon::cpu
