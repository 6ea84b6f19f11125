#include <algorithm>
#include <map>

#include "ops/math/einsum_equation.h"
#include "ops/properties/properties.h"

namespace tenon::properties {
namespace {

Dim Count(const Value* value) { return value ? value->type().ElementCount() : 0; }

// The elements of a weight that belong to one index of its first axis.
Dim PerFilter(const Value& weights) {
  if (weights.rank() < 1) return {};
  return Product(Dims(weights.type().shape->begin() + 1, weights.type().shape->end()));
}

Dim Bias(const Node& node, size_t operand) {
  return node.input(operand) ? Count(node.output()) : 0;
}

Dim MatMul(const Node& node) { return 2 * Count(node.output()) * node.input(0)->dim(-1); }

Dim Gemm(const Node& node) {
  const Dim depth = node.input(0)->dim(node.Int("transA") != 0 ? 0 : 1);
  return 2 * Count(node.output()) * depth + Bias(node, 2);
}

template <size_t kWeights, size_t kBias>
Dim Conv(const Node& node) {
  return 2 * Count(node.output()) * PerFilter(*node.input(kWeights)) + Bias(node, kBias);
}

Dim ConvTranspose(const Node& node) {
  return 2 * Count(node.input(0)) * PerFilter(*node.input(1)) + Bias(node, 2);
}

// The matrix products alone, beside which the gates are small.
Dim Recurrent(const Node& node) {
  const Dim steps = node.input(0)->dim(0) * node.input(0)->dim(1);
  return 2 * steps * (Count(node.input(1)) + Count(node.input(2)));
}

Dim Pool(const Node& node) {
  return Count(node.output()) * Product(ToDims(node.Attr("kernel_shape").AsInts()));
}

// One step per operand at each combination of the indices.
Dim Einsum(const Node& node) {
  // The type rule has accepted the equation only if it has typed the result.
  if (node.output()->rank() < 0) return {};
  Ints ranks;
  for (const Value* operand : node.inputs()) ranks.push_back(operand->rank());
  if (std::find(ranks.begin(), ranks.end(), -1) != ranks.end()) return {};
  const math::EinsumEquation equation =
      *math::EinsumEquation::Parse(node.String("equation"), ranks);
  std::map<int64_t, Dim> sizes;
  for (size_t operand = 0; operand < ranks.size(); ++operand) {
    for (int64_t axis = 0; axis < ranks[operand]; ++axis) {
      Dim& size = sizes.try_emplace(equation.input(operand)[axis], 1).first->second;
      size = Broadcast(size, node.input(operand)->dim(axis));
    }
  }
  Dim flops = std::ssize(node.inputs());
  for (const auto& [index, size] : sizes) flops = flops * size;
  return flops;
}

template <int kSteps>
Dim PerInput(const Node& node) {
  return kSteps * Count(node.input(0));
}

Dim Free(const Node& /*node*/) { return 0; }

}  // namespace

void AddCosts(OpRegistry& ops) {
  Give(ops, "ArgMax ArgMin CumSum GlobalAveragePool GlobalMaxPool", CostRule{PerInput<1>});
  Give(ops, "AveragePool LpPool MaxPool", CostRule{Pool});
  Give(ops, "BatchNormalization GlobalLpPool", CostRule{PerInput<2>});
  Give(ops, "Cast CastLike", CostRule{Free});
  Give(ops, "Conv", CostRule{Conv<1, 2>});
  Give(ops, "ConvInteger", CostRule{Conv<1, kVariadic>});
  Give(ops, "ConvTranspose", CostRule{ConvTranspose});
  Give(ops, "DeformConv", CostRule{Conv<1, 3>});
  Give(ops, "Einsum", CostRule{Einsum});
  Give(ops, "GRU LSTM RNN", CostRule{Recurrent});
  Give(ops, "Gemm", CostRule{Gemm});
  Give(ops, "InstanceNormalization", CostRule{PerInput<7>});
  Give(ops, "LogSoftmax Softmax", CostRule{PerInput<5>});
  Give(ops, "MatMul MatMulInteger QLinearMatMul", CostRule{MatMul});
  Give(ops, "QLinearConv", CostRule{Conv<3, 8>});
}

}  // namespace tenon::properties
