#include "api/paddle/operator_types.h"

#include <llvm/ADT/StringExtras.h>

#include <map>
#include <set>

#include "api/builtins.h"
#include "support/make_error.h"

namespace paddle_infer {
namespace {

std::vector<std::string> OperatorsOf(llvm::StringRef type) {
  // The types that are not their operator's name in snake case.
  static const std::map<std::string_view, std::string_view> kRenamed = {
      {"batch_norm", "BatchNormalization"},
      {"bicubic_interp", "Resize"},
      {"bilinear_interp", "Resize"},
      {"bmm", "MatMul"},
      {"conv2d", "Conv"},
      {"conv2d_transpose", "ConvTranspose"},
      {"conv3d", "Conv"},
      {"depthwise_conv2d", "Conv"},
      {"divide", "Div"},
      {"elementwise_mul", "Mul"},
      {"embedding", "Gather"},
      {"fc", "MatMul Gemm"},
      {"grid_sampler", "GridSample"},
      {"group_norm", "GroupNormalization"},
      {"instance_norm", "InstanceNormalization"},
      {"layer_norm", "LayerNormalization"},
      {"lookup_table", "Gather"},
      {"matmul", "MatMul Gemm"},
      {"mean", "ReduceMean"},
      {"mul", "MatMul Gemm"},
      {"multiclass_nms", "NonMaxSuppression"},
      {"multiply", "Mul"},
      {"nearest_interp", "Resize"},
      {"pad3d", "Pad"},
      {"pool2d", "MaxPool AveragePool GlobalAveragePool GlobalMaxPool"},
      {"relu6", "Clip"},
      {"rnn", "LSTM GRU RNN"},
      {"scale", "Mul Add"},
      {"silu", "Swish"},
      {"subtract", "Sub"},
  };
  // Later versions are named as in matmul_v2, reshape2 and multiclass_nms3.
  if (!kRenamed.contains(type) && !type.consume_back("_v2")) type = type.rtrim("23");
  if (const auto found = kRenamed.find(type); found != kRenamed.end()) {
    const auto words = llvm::split(found->second, ' ');
    return {words.begin(), words.end()};
  }
  type.consume_front("elementwise_");
  std::string letters = type.str();
  std::erase(letters, '_');
  for (const tenon::OpDef* op : tenon::Builtins()->ops()->All()) {
    if (llvm::StringRef(op->id).equals_insensitive(letters)) return {op->id};
  }
  return {};
}

}  // namespace

std::vector<std::string> OperatorsOfTypes(const std::unordered_set<std::string>& types,
                                          const tenon::Logger& logger) {
  std::set<std::string> operators;
  for (const std::string& type : std::set(types.begin(), types.end())) {
    const std::vector<std::string> found = OperatorsOf(type);
    if (found.empty()) logger.Warn(tenon::Format("No operator here matches Paddle's {}.", type));
    operators.insert(found.begin(), found.end());
  }
  return {operators.begin(), operators.end()};
}

}  // namespace paddle_infer
