#include "passes/transformer/transformer_passes.h"

namespace tenon {

void AddTransformerPasses(PassRegistry& /*passes*/) {}

}  // namespace tenon
