#include "ops/properties/properties.h"

namespace tenon::properties {

void AddAxisRoles(OpRegistry& ops) {
  Give(ops,
       "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
       "ReduceSum ReduceSumSquare",
       AxisRole::kReduces);
  Give(ops, "LogSoftmax Softmax", AxisRole::kNormalizesAxis);
  Give(ops, "ArgMax ArgMin Hardmax LpNormalization TopK", AxisRole::kAlongAxis);
  Give(ops, "LayerNormalization RMSNormalization", AxisRole::kNormalizesFromAxis);
  Give(ops,
       "AveragePool BatchNormalization Col2Im Conv ConvInteger ConvTranspose DepthToSpace DFT "
       "GlobalAveragePool GlobalLpPool GlobalMaxPool GroupNormalization InstanceNormalization "
       "LpPool LRN MaxPool QLinearConv SpaceToDepth STFT",
       AxisRole::kPerSample);
}

}  // namespace tenon::properties
