#include "passes/transformer/transformer_passes.h"

#include "passes/transformer/passes.h"

namespace tenon {

void AddTransformerPasses(PassRegistry& passes) {
  passes.Add(transformer::EmbeddingEltwiseLayernormFusePass());
  passes.Add(transformer::FcElementwiseLayernormFusePass());
  passes.Add(transformer::MultiheadMatmulFusePass());
  passes.Add(transformer::SkipLayernormFusePass());
}

}  // namespace tenon
