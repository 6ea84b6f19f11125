#include "ops/properties/properties.h"

namespace tenon::properties {

void AddPrecision(OpRegistry& ops) {
  Give(ops,
       "Attention Conv ConvTranspose Einsum GRU Gemm LSTM MatMul RNN tenon.FullyConnected "
       "tenon.FullyConnectedLayerNorm tenon.FusedConv tenon.MultiHeadAttention "
       "tenon.AdditiveScores tenon.AttentionPool",
       PrecisionRole::kProduct);
  Give(ops,
       "Compress Concat DepthToSpace Expand Flatten Gather GatherElements GatherND Identity Pad "
       "Reshape ReverseSequence Slice SpaceToDepth Split Squeeze Tile Transpose Trilu Unsqueeze "
       "Where tenon.ChannelShuffle tenon.Reorder",
       PrecisionRole::kMoves);
  Give(ops,
       "Abs Add ArgMax ArgMin AveragePool BatchNormalization Clip Div Dropout Equal "
       "GlobalAveragePool GlobalMaxPool Greater GreaterOrEqual IsNaN Less LessOrEqual Max "
       "MaxPool Mean Min Mul Neg ReduceMax ReduceMean ReduceMin ReduceSum Resize RotaryEmbedding"
       " ScatterElements ScatterND Sqrt Sub Sum TopK tenon.Rotary",
       PrecisionRole::kArithmetic);
  Give(ops,
       "Erf GroupNormalization InstanceNormalization LayerNormalization RMSNormalization Sign "
       "Softmax tenon.EmbeddingLayerNorm tenon.LstmCell tenon.SkipLayerNorm",
       PrecisionRole::kBounds);
  Give(ops, "Cosh CumSum Exp Pow Reciprocal ReduceL1 ReduceL2 ReduceProd ReduceSumSquare Sinh",
       PrecisionRole::kGrows);
  Give(ops,
       "Ceil Cos Floor LRN Log LogSoftmax LpNormalization Mod Range ReduceLogSum ReduceLogSumExp"
       " Round Sin Tan",
       PrecisionRole::kSensitive);
  Give(ops, "Cast Shape Size", PrecisionRole::kAnyType);

  Give(ops,
       "Conv ConvInteger ConvTranspose DeformConv Einsum GRU Gemm LSTM MatMul MatMulInteger RNN "
       "tenon.ExpandedDepthwise tenon.FullyConnected tenon.FullyConnectedLayerNorm "
       "tenon.Float16Conv tenon.FusedConv tenon.QuantizedConv tenon.QuantizedMatMul",
       RoundingRule{NoiseFlow::kLayer});
  Give(ops,
       "Add Attention BatchNormalization GroupNormalization InstanceNormalization "
       "LayerNormalization Mean Mul RMSNormalization RotaryEmbedding Sub Sum "
       "tenon.MultiHeadAttention tenon.Rotary tenon.SkipLayerNorm",
       RoundingRule{NoiseFlow::kMixes});
  Give(ops, "Clip Erf Hardmax Max Min Softmax", RoundingRule{NoiseFlow::kFlattens});
  Give(ops, "Div", RoundingRule{NoiseFlow::kMixes, ErrorGain::kPole, 1});
  Give(ops, "Acos Acosh Asin Atanh Log Pow Reciprocal Sqrt",
       RoundingRule{NoiseFlow::kMixes, ErrorGain::kPole});
  Give(ops,
       "BitCast DynamicQuantizeLinear Equal Greater GreaterOrEqual Less LessOrEqual NonZero "
       "QuantizeLinear Sign Unique",
       RoundingRule{NoiseFlow::kFlattens, ErrorGain::kThreshold});
  Give(ops, "Cos Sin Tan", RoundingRule{NoiseFlow::kMixes, ErrorGain::kCoordinate});
  Give(ops, "GridSample MaxRoiPool Resize RoiAlign",
       RoundingRule{NoiseFlow::kSelects, ErrorGain::kCoordinate, 1});
  Give(ops, "Ceil Floor Mod OneHot Range Round",
       RoundingRule{NoiseFlow::kFlattens, ErrorGain::kSteps});
  Give(ops, "Cast CastLike", RoundingRule{NoiseFlow::kSelects, ErrorGain::kSteps});
}

}  // namespace tenon::properties
