#include "facts/cost.h"

#include <algorithm>
#include <map>
#include <string_view>
#include <vector>

#include "ops/math/einsum_equation.h"
#include "ops/op_def.h"
#include "ops/outline.h"
#include "support/error.h"

namespace tenon {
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

using Formula = Dim (*)(const Node&);

Formula FindFormula(const Node& node) {
  static const std::map<std::string_view, Formula> kFormulas = {
      {"ArgMax", PerInput<1>},
      {"ArgMin", PerInput<1>},
      {"AveragePool", Pool},
      {"BatchNormalization", PerInput<2>},
      {"Cast", Free},
      {"CastLike", Free},
      {"Conv", Conv<1, 2>},
      {"ConvInteger", Conv<1, kVariadic>},
      {"ConvTranspose", ConvTranspose},
      {"CumSum", PerInput<1>},
      {"DeformConv", Conv<1, 3>},
      {"Einsum", Einsum},
      {"GRU", Recurrent},
      {"Gemm", Gemm},
      {"GlobalAveragePool", PerInput<1>},
      {"GlobalLpPool", PerInput<2>},
      {"GlobalMaxPool", PerInput<1>},
      {"InstanceNormalization", PerInput<7>},
      {"LSTM", Recurrent},
      {"LogSoftmax", PerInput<5>},
      {"LpPool", Pool},
      {"MatMul", MatMul},
      {"MatMulInteger", MatMul},
      {"MaxPool", Pool},
      {"QLinearConv", Conv<3, 8>},
      {"QLinearMatMul", MatMul},
      {"RNN", Recurrent},
      {"Softmax", PerInput<5>},
  };
  if (const auto found = kFormulas.find(node.op().id); found != kFormulas.end())
    return found->second;
  return node.op().id.starts_with("Reduce") && !Def(node).decomposition() ? PerInput<1> : nullptr;
}

Dim FlopsOfDecomposition(const Node& node) {
  try {
    const std::unique_ptr<Model> pieces = OutlineDecomposition(node);
    Dim flops = 0;
    for (const Node& piece : pieces->graph().nodes()) flops = flops + Flops(piece);
    return flops;
  } catch (const Error& error) {
    if (error.category() == ErrorCategory::kFatal) throw;
    return {};
  }
}

}  // namespace

Dim Flops(const Node& node) {
  if (Has(node, Trait::kOpaque)) return {};
  if (Has(node, Trait::kReshapes)) return 0;
  if (const auto* own = Def(node).Find<CostRule>()) return own->flops(node);
  if (const Formula formula = FindFormula(node)) return formula(node);
  if (Def(node).decomposition()) return FlopsOfDecomposition(node);
  if (!Has(node, Trait::kElementwise)) return 0;
  const bool variadic = Def(node).input_count().max == kVariadic;
  return (variadic ? std::ssize(node.inputs()) - 1 : 1) * Count(node.output());
}

Dim BytesMoved(const Node& node) {
  if (Has(node, Trait::kReshapes) || !node.bodies().empty()) return 0;
  Dim written = 0;
  for (const Value* result : node.outputs()) {
    if (result->use_count() > 0) written = written + ByteSize(result->type());
  }
  if (Has(node, Trait::kReadsShapeOnly)) return written;
  // These read only what they select.
  const bool selects = node.op().id.starts_with("Gather") || node.Is("Slice");
  Dim read = selects ? written : 0;
  for (size_t i = selects ? 1 : 0; i < node.inputs().size(); ++i) {
    if (node.input(i)) read = read + ByteSize(node.input(i)->type());
  }
  return read + written;
}

Dim ByteSize(const Type& type) {
  if (!type.IsTensor() || type.dtype == DType::kUnknown || type.dtype == DType::kString) return {};
  const int bits = BitWidth(type.dtype);
  return bits % 8 == 0 ? type.ElementCount() * (bits / 8) : CeilDiv(type.ElementCount() * bits, 8);
}

}  // namespace tenon
