#include "backends/cpu/kernels/kernel_table.h"

#include <algorithm>

#include "runtime/layout.h"
#include "support/errors.h"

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

Verdict OnAnyType(const Node& node) {
  if (IsComputable(node.input(0)->dtype())) return true;
  return Verdict::No(Format("its operand is {}", ToString(node.input(0)->dtype())));
}

Convention KeepsLayout(const Node& node, Layout wish) {
  const auto holds = [&](const Value* value) { return CanHold(wish, value->type()); };
  if (!holds(node.input(0)) || !std::all_of(node.outputs().begin(), node.outputs().end(), holds)) {
    return {};
  }
  return {{wish}, wish};
}

const KernelTable& AllKernels() {
  static const KernelTable kTable = [] {
    KernelTable table;
    AddCastKernel(table);
    AddConvKernels(table);
    AddConvTransposeKernel(table);
    AddCopyKernels(table);
    AddGeneratorKernels(table);
    AddIndexingKernels(table);
    AddMatMulKernels(table);
    AddNormKernels(table);
    AddPadKernel(table);
    AddPointwiseKernels(table);
    AddPoolKernels(table);
    AddQuantizeKernels(table);
    AddRecurrentKernels(table);
    AddReduceKernels(table);
    AddResizeKernel(table);
    AddSoftmaxKernels(table);
    return table;
  }();
  return kTable;
}

}  // namespace tenon::cpu
