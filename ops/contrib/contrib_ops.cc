#include "ops/contrib/contrib_ops.h"

#include "ops/interfaces.h"
#include "support/make_error.h"

namespace tenon {

OpDef& contrib::Define(OpRegistry& ops, std::string_view name) {
  return ops.Add(Format("{}.{}", ContribOp::kDomain, name)).Implements(ContribOp{});
}

void AddContribOps(OpRegistry& ops) {
  contrib::AddActivations(ops);
  contrib::AddAttention(ops);
  contrib::AddDynamicQuantizeLstm(ops);
  contrib::AddFusedLayers(ops);
  contrib::AddGatherBlockQuantized(ops);
  contrib::AddGroupQueryAttention(ops);
  contrib::AddIntegerProducts(ops);
  contrib::AddMatMulNBits(ops);
  contrib::AddMultiHeadAttention(ops);
  contrib::AddNorms(ops);
  contrib::AddQLinear(ops);
  contrib::AddQuantizedEmbedding(ops);
  contrib::AddRelativePositionBias(ops);
  contrib::AddRotaryEmbedding(ops);
  for (const char* name :
       {"BiasAdd", "BiasSplitGelu", "EmbedLayerNormalization", "FusedConv", "FusedGemm",
        "GroupNorm", "NhwcConv", "RelativePositionBias", "SkipGroupNorm"}) {
    ops.Edit(Format("{}.{}", ContribOp::kDomain, name)).Implements(LacksBFloat16{});
  }
}

}  // namespace tenon
