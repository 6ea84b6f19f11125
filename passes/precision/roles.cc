#include "passes/precision/roles.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringMap.h>

#include <algorithm>
#include <utility>

#include "ops/op_def.h"

namespace tenon::precision {
namespace {

// A sum of this many modest terms still fits, and a running sum still notices each of them.
constexpr int64_t kLongestShortAxis = 64;

constexpr std::pair<Role, const char*> kRoles[] = {
    {Role::kProduct,
     "Attention Conv ConvTranspose Einsum GRU Gemm LSTM MatMul RNN tenon.FullyConnected "
     "tenon.FullyConnectedLayerNorm tenon.FusedConv tenon.MultiHeadAttention "
     "tenon.AdditiveScores tenon.AttentionPool"},
    {Role::kMoves,
     "Compress Concat DepthToSpace Expand Flatten Gather GatherElements GatherND Identity Pad "
     "Reshape ReverseSequence Slice SpaceToDepth Split Squeeze Tile Transpose Trilu Unsqueeze "
     "Where tenon.ChannelShuffle tenon.Reorder"},
    {Role::kArithmetic,
     "Abs Add ArgMax ArgMin AveragePool BatchNormalization Clip Div Dropout Elu Equal Gelu "
     "GlobalAveragePool GlobalMaxPool Greater GreaterOrEqual HardSwish IsNaN LeakyRelu Less "
     "LessOrEqual Max MaxPool Mean Min Mish Mul Neg PRelu ReduceMax ReduceMean ReduceMin ReduceSum "
     "Relu Resize RotaryEmbedding ScatterElements ScatterND Selu Sqrt Sub Sum Swish "
     "ThresholdedRelu TopK Upsample tenon.Rotary"},
    {Role::kBounds,
     "Erf GroupNormalization HardSigmoid InstanceNormalization LayerNormalization "
     "RMSNormalization Sigmoid Sign Softmax Softsign Tanh tenon.EmbeddingLayerNorm "
     "tenon.LstmCell tenon.SkipLayerNorm"},
    {Role::kGrows,
     "Cosh CumSum Exp Pow Reciprocal ReduceL1 ReduceL2 ReduceProd ReduceSumSquare Sinh"},
    {Role::kSensitive,
     "Ceil Cos Floor LRN Log LogSoftmax LpNormalization Mod Range ReduceLogSum ReduceLogSumExp "
     "Round Sin Softplus Tan"},
    {Role::kAnyType, "Cast Shape Size"},
};

// Empty for an operator to which the model gives a meaning of its own.
std::string_view KeyOf(const Node& node) {
  if (Has(node, Trait::kOpaque) || Has(node, Trait::kLocalFunction)) return {};
  return node.op().domain.empty() ? node.op().name : node.op().id;
}

bool ReducesFew(const Node& node) {
  const Dim terms =
      FloorDiv(node.input(0)->type().ElementCount(), node.output()->type().ElementCount());
  return terms.IsNumber() && terms.number() <= kLongestShortAxis;
}

// An outer product, or an Einsum whose result has every label.
bool AddsNothingUp(const Node& node) {
  if (node.Is("MatMul")) return node.input(0)->dim(-1) == 1;
  if (!node.Is("Einsum")) return false;
  const auto [operands, result] = llvm::StringRef(node.String("equation")).split("->");
  return llvm::all_of(operands, [&](char c) { return !llvm::isAlpha(c) || result.contains(c); });
}

}  // namespace

Role RoleOf(const Node& node) {
  static const llvm::StringMap<Role> kByName = [] {
    llvm::StringMap<Role> by_name;
    for (const auto& [role, names] : kRoles) {
      for (const llvm::StringRef name : llvm::split(names, ' ')) by_name[name] = role;
    }
    return by_name;
  }();
  if (node.Is("Mul") && node.input(0) == node.input(1)) return Role::kGrows;
  if (node.Is("ReduceSum") && !ReducesFew(node)) return Role::kGrows;
  if (node.Is("ReduceMean") && !ReducesFew(node)) return Role::kSensitive;
  // Tables of positions times frequencies are made so.
  if (AddsNothingUp(node)) return Role::kArithmetic;
  return kByName.lookup(KeyOf(node));
}

bool IsOneOf(const Node& node, std::initializer_list<std::string_view> ops) {
  return std::find(ops.begin(), ops.end(), KeyOf(node)) != ops.end();
}

bool IsFloat32(const Value* value) {
  return value && value->type().IsTensor() && value->dtype() == DType::kFloat32;
}

bool FollowsNode(const Node& node, size_t operand) {
  return IsFloat32(node.input(operand)) &&
         (operand == 0 || !IsOneOf(node, {"Dropout", "Resize", "Upsample"}));
}

}  // namespace tenon::precision
