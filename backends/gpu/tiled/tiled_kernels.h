// The generators of the operators that read each element many times.
#pragma once

#include "backends/gpu/codegen/generator_table.h"

namespace tenon::gpu {

void AddTiledKernels(GeneratorTable& table);

// Its parts, one per source file.
void AddAttentionKernel(GeneratorTable& table);
void AddBlockedMatMulKernel(GeneratorTable& table);
void AddConvKernels(GeneratorTable& table);
void AddGroupQueryAttentionKernel(GeneratorTable& table);
void AddIntegerProductKernels(GeneratorTable& table);
void AddMatMulKernels(GeneratorTable& table);
void AddPoolKernels(GeneratorTable& table);
void AddRecurrentKernels(GeneratorTable& table);

}  // namespace tenon::gpu
