#include "ops/transformer/transformer_ops.h"

namespace tenon {

void AddTransformerOps(OpRegistry& ops) {
  AddMultiHeadAttention(ops);
  AddRotary(ops);
  AddSumNorms(ops);
}

}  // namespace tenon
