#include "backends/gpu/tiled/tiled_kernels.h"

namespace tenon::gpu {

void AddTiledKernels(GeneratorTable& table) {
  AddAttentionKernel(table);
  AddBlockedMatMulKernel(table);
  AddConvKernels(table);
  AddGroupQueryAttentionKernel(table);
  AddIntegerProductKernels(table);
  AddMatMulKernels(table);
  AddPoolKernels(table);
  AddRecurrentKernels(table);
}

}  // namespace tenon::gpu
