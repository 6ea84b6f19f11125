// The scale and the zero point of a fused operator's uint8 tensor. For a tensor called "y" they are
// the attributes `y_scale` and `y_zero_point`.
#pragma once

#include <optional>
#include <string>

#include "ops/graph_builder.h"

namespace tenon {

struct Quantization {
  float scale = 1;
  int zero_point = 0;

  bool operator==(const Quantization& other) const = default;
};

// Whether it is positive, and so far from float32's limits that its products and quotients with
// levels and with other such scales are normal numbers.
inline bool IsOrdinaryScale(float scale) { return scale >= 0x1p-40f && scale <= 0x1p40f; }

// Of a QuantizeLinear or a DequantizeLinear between float32 and uint8. Empty unless it has one
// constant ordinary scale and one constant zero point.
std::optional<Quantization> AsQuantization(const Node& node);

// Empty if the fused node has no scale for `tensor`. Throws InvalidArgument if the scale is not
// ordinary, or the zero point is no uint8.
std::optional<Quantization> FusedQuantization(const Node& node, const std::string& tensor);

Attributes QuantizationAttributes(const std::string& tensor, const Quantization& quantization);
void AddQuantizationAttributes(OpDef& def, const std::string& tensor, bool required);

// For type rules. Each throws InvalidArgument if the operand is provably something else.
void ExpectLevels(const TypeContext& context, size_t input);
void ExpectTable(const TypeContext& context, size_t input);

// For decompositions. The first two give `x` itself if `fused` has no scale for `tensor`.
Value* EmitQuantize(GraphBuilder& builder, const Node& fused, const std::string& tensor, Value* x);
Value* EmitDequantize(GraphBuilder& builder, const Node& fused, const std::string& tensor,
                      Value* x);
Value* EmitLookup(GraphBuilder& builder, Value* x, Value* table);

}  // namespace tenon
