#include "passes/recurrent/linear.h"

#include "eval/indexing.h"

namespace tenon::recurrent {
namespace {

bool IsBiasOf(const Value& bias, const Linear& linear) {
  const Tensor* numbers = bias.constant();
  return numbers && numbers->rank() >= 1 && numbers->rank() <= linear.product->rank() &&
         numbers->size() == linear.width() && numbers->dim(-1) == linear.width();
}

std::optional<Linear> ReadProduct(Value& y) {
  const Node* node = y.producer();
  if (!node || !(node->Is("MatMul") || node->Is("Gemm"))) return std::nullopt;
  Linear linear = {node->input(0), &y, node->input(1), node->IntOr("transB", 0) != 0,
                   node->input(2)};
  const Node* transpose = linear.weights->ProducedBy("Transpose");
  if (transpose && transpose->IntsOr("perm", {1, 0}) == Ints{1, 0}) {
    linear.weights = transpose->input(0);
    linear.transposed = !linear.transposed;
  }
  if (!linear.weights->constant() || linear.weights->rank() != 2 || !IsFloat(y.dtype()) ||
      linear.weights->constant()->size() == 0) {
    return std::nullopt;
  }
  if (node->Is("Gemm") &&
      (node->Int("transA") != 0 || node->Float("alpha") != 1 || node->input(0)->rank() != 2)) {
    return std::nullopt;
  }
  if (linear.bias && (node->Float("beta") != 1 || !IsBiasOf(*linear.bias, linear))) {
    return std::nullopt;
  }
  return linear;
}

}  // namespace

Tensor Linear::Matrix() const {
  return transposed ? Transposed(*weights->constant(), {1, 0}) : *weights->constant();
}

std::optional<Linear> ReadLinear(Value& y) {
  const Node* add = y.ProducedBy("Add");
  if (!add) return ReadProduct(y);
  for (const size_t side : {0, 1}) {
    std::optional<Linear> linear = ReadProduct(*add->input(side));
    if (!linear || linear->bias || linear->product->graph() != y.graph()) continue;
    linear->bias = add->input(1 - side);
    if (IsBiasOf(*linear->bias, *linear)) return linear;
  }
  return std::nullopt;
}

bool TransposesRows(const Node& node) {
  if (!node.Is("Transpose")) return false;
  const Ints order = node.IntsOr("perm", {});
  return !order.empty() && order.back() == std::ssize(order) - 1;
}

}  // namespace tenon::recurrent
