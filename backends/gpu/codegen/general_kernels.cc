#include "backends/gpu/codegen/generator_table.h"

namespace tenon::gpu {

void AddGeneralKernels(GeneratorTable&) {}

}  // namespace tenon::gpu
