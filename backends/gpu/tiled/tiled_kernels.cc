#include "backends/gpu/tiled/tiled_kernels.h"

namespace tenon::gpu {

void AddTiledKernels(GeneratorTable& table) {
  AddAttentionKernel(table);
  AddConvKernels(table);
  AddMatMulKernels(table);
  AddPoolKernels(table);
  AddRecurrentKernels(table);
}

}  // namespace tenon::gpu
