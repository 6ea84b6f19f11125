// How a quantised model is spelt: float operators between DequantizeLinear (DQ) and QuantizeLinear
// (Q). A chip computes such a *QDQ group* as one step, from integers to integers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "formats/profile/profile.h"
#include "ir/graph.h"

namespace tenon::accelerator {

inline constexpr const char* kQuantize = "QuantizeLinear";
inline constexpr const char* kDequantize = "DequantizeLinear";

inline bool IsQdq(const Node& node) { return node.Is(kQuantize) || node.Is(kDequantize); }

// These take a Q or a DQ.
// Its integers: a Q's result, or a DQ's operand.
Value& LevelsOf(const Node& qdq);
bool HasConstantScale(const Node& qdq);
bool IsPerTensor(const Node& qdq);
// Whether every zero point is a constant, and the MiddleLevel of its type.
bool IsSymmetric(const Node& qdq);

// 0 for a signed type, and 128 for uint8.
int64_t MiddleLevel(DType dtype);

// uint8 for int8, int16 for uint16, and so on; kUnknown unless it has 8 or 16 bits.
DType WithOtherSign(DType dtype);

// The numbers (level - zero_point) * scale, for the levels of one type.
struct Grid {
  DType dtype;
  float scale;
  int64_t zero_point;

  bool operator==(const Grid& other) const = default;
};

// Empty unless `qdq` is a Q or a DQ between float32 and 8 or 16 bits, with one constant zero point
// and one constant ordinary scale. On a grid, Q(DQ(levels)) is `levels`.
std::optional<Grid> GridOf(const Node* qdq);

// The DQ that makes `value`; else null.
inline Node* DequantizerOf(const Value* value) {
  return value ? value->ProducedBy(kDequantize) : nullptr;
}
// The Q that is the only reader of `value`, in the same graph; else null.
Node* QuantizerOf(const Value& value);

// Whether the operand is a tensor of floats, and no setting such as Clip's bounds.
bool IsRealOperand(const Node& node, size_t operand);

// Whether a real operand is a constant that is added to a product's sums. Quantisers may leave it
// in float for the chip's compiler, which knows the scale of those sums.
bool IsFloatBias(const Node& node, size_t operand);

// Whether `value` is a constant, or is dequantised from one.
bool IsConstantOrDequantized(const Value& value);

// Whether `node` is a MatMul whose only reader adds such a constant to it.
bool IsBiasedMatMul(const Node& node);

// Whether `node` is a convolution or a matrix product, and `value` its second factor.
bool IsWeightOf(const Node& node, const Value& value);

// Whether each element of its results is an element of an operand, or 0: data movement, and the
// maximum of a window. Such a node gives the same results if it is quantised before or after.
bool Selects(const Node& node);

struct QdqGroup {
  // Each once. One may serve other groups too.
  std::vector<const Node*> dequantizes = {};
  // Each node but the last hands its floats to the next alone. It is empty for a change of scale,
  // and the whole group for a node on integers.
  std::vector<const Node*> body = {};
  std::vector<const Node*> quantizes = {};
  // Floats that enter or leave without a DQ or a Q. If there are any, this is not yet a group.
  const Value* unquantized = nullptr;

  // In topological order.
  std::vector<const Node*> Nodes() const;
};

// Whether the profile lists the group's one operator, or has its chain as a fused pattern. On a
// chip that has Add and no Gemm, a MatMul and its bias count as one MatMul.
bool IsPatternOf(const Profile& profile, const QdqGroup& group);

// The group around a node that is no DQ. Its time does not grow with the graph.
QdqGroup GroupOf(const Node& node);

}  // namespace tenon::accelerator
