#include "backends/accelerator/mends.h"

#include <algorithm>
#include <vector>

#include "ops/op_def.h"

namespace tenon {
namespace {

using enum Aspect;

struct Mend {
  std::string_view pass;
  std::vector<std::string_view> operators;
  std::vector<Aspect> aspects;
};

// The first row that has both the operator and the aspect is the answer.
const std::vector<Mend>& Mends() {
  static const std::vector<Mend> kMends = {
      {"simplify_with_basic_ops_pass", {"Dropout", "Identity"}, {kOperator}},
      {"conv_legalize_pass", {"Conv"}, {kKernel, kDilation, kUniformDilation}},
      {"conv_transpose_legalize_pass", {"ConvTranspose"}, {kKernel, kDilation, kUniformDilation}},
      {"window_legalize_pass",
       {"AveragePool", "Conv", "ConvTranspose", "LpPool", "MaxPool"},
       {kAttribute, kRank, kSpatialRank}},
      {"window_legalize_pass", {"AveragePool", "MaxPool"}, {kCountsPadding, kOpset}},
      {"pad_legalize_pass", {"Pad"}, {kOperator, kOpset, kAttribute, kRank, kPadsLastTwoAxes}},
      {"resize_legalize_pass", {"Resize"}, {kOperator, kOpset, kAttribute, kRank, kSpatialRank}},
      {"reduce_legalize_pass",
       {"CumSum", "GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool", "ReduceL1", "ReduceL2",
        "ReduceLogSum", "ReduceLogSumExp", "ReduceMean", "ReduceProd", "ReduceSum",
        "ReduceSumSquare"},
       {kOperator, kRange, kReducedSize, kReducedAxes, kRank, kSpatialRank}},
      {"norm_legalize_pass",
       {"GroupNormalization", "InstanceNormalization", "LRN", "LayerNormalization",
        "LpNormalization", "MeanVarianceNormalization", "RMSNormalization"},
       {kOperator, kOpset, kRange, kReducedSize, kLastAxis, kRank, kSpatialRank, kAttribute}},
      {"variadic_legalize_pass", {"Max", "Min"}, {kInputs, kOpset}},
      {"variadic_legalize_pass", {"Mean", "Sum"}, {kOperator, kInputs, kRange}},
      {"power_legalize_pass", {"Pow"}, {kOperator, kOpset, kRange, kConstant, kEither}},
      {"domain_legalize_pass", {"Acosh", "Asinh", "Cos", "Log", "Sin", "Tan"}, {kRange}},
      {"elementwise_legalize_pass",
       {"Abs", "Celu", "Clip", "Elu", "Gelu", "HardSigmoid", "LeakyRelu", "Neg", "PRelu",
        "Reciprocal", "Relu", "Selu", "Sigmoid", "Softplus", "Softsign", "ThresholdedRelu", "Xor"},
       {kOperator, kType}},
      {"elementwise_legalize_pass", {"Clip", "Gelu"}, {kOpset, kConstant}},
      {"elementwise_legalize_pass", {"Mod"}, {kOperator, kRange}},
      {"elementwise_legalize_pass", {"Div"}, {kFloatRange}},
      {"layer_legalize_pass",
       {"BatchNormalization", "Gemm", "LogSoftmax", "STFT", "Softmax"},
       {kOperator}},
      {"layer_legalize_pass", {"BatchNormalization"}, {kFloatRange}},
      {"layer_legalize_pass", {"LogSoftmax", "Softmax"}, {kOpset, kLastAxis}},
      {"layer_legalize_pass", {"GRU", "LSTM", "RNN"}, {kAbsent}},
      {"movement_legalize_pass",
       {"DepthToSpace", "Flatten", "Range", "SpaceToDepth", "Split", "Squeeze", "Trilu",
        "Unsqueeze"},
       {kOperator}},
      {"movement_legalize_pass", {"DepthToSpace", "Slice"}, {kOpset, kAttribute}},
  };
  return kMends;
}

// A Cast between int64 and another integer type is where narrowing ends.
bool CanBeNarrowed(const Node& node, const Breach& breach) {
  return breach.value && breach.value->dtype() == DType::kInt64 &&
         (!node.Is("Cast") || IsFloat(node.input(0)->dtype()));
}

}  // namespace

std::string_view MendingPass(const Node& node, const Breach& breach) {
  for (const Mend& mend : Mends()) {
    if (std::ranges::count(mend.aspects, breach.aspect) > 0 &&
        std::ranges::count(mend.operators, node.op().id) > 0) {
      return mend.pass;
    }
  }
  if (breach.aspect == kFloatRange) return "mask_legalize_pass";
  if (breach.aspect == kAnyRank) return "rank_legalize_pass";
  if ((breach.aspect == kAnyType || breach.aspect == kType) && CanBeNarrowed(node, breach))
    return "integer_legalize_pass";
  const bool is_of_types = breach.aspect == kAnyType;
  return Def(node).decomposition() && !is_of_types ? "decompose_legalize_pass" : "";
}

}  // namespace tenon
