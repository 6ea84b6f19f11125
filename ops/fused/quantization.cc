#include "ops/fused/quantization.h"

#include "ops/type_context.h"
#include "support/make_error.h"

namespace tenon {
namespace {

Value* EmitLinear(GraphBuilder& builder, const char* op, const std::optional<Quantization>& how,
                  Value* x) {
  if (!how) return x;
  return builder.Emit(op, {x, builder.Scalar(DType::kFloat32, how->scale),
                           builder.Scalar(DType::kUInt8, how->zero_point)});
}

}  // namespace

std::optional<Quantization> AsQuantization(const Node& node) {
  const bool quantizes = node.Is("QuantizeLinear");
  if (!quantizes && !node.Is("DequantizeLinear")) return std::nullopt;
  const Value *levels = quantizes ? node.output() : node.input(0),
              *reals = quantizes ? node.input(0) : node.output();
  const Value *scale = node.input(1), *zero = node.input(2);
  const auto is_number = [](const Value* value) {
    return value->constant() && value->constant()->size() == 1;
  };
  if (levels->dtype() != DType::kUInt8 || reals->dtype() != DType::kFloat32 ||
      scale->dtype() != DType::kFloat32 || node.IntOr("precision", 0) != 0 || !is_number(scale) ||
      (zero && !is_number(zero))) {
    return std::nullopt;
  }
  const Quantization found = {*scale->constant()->data<float>(),
                              zero ? static_cast<int>(zero->constant()->IntAt(0)) : 0};
  return IsOrdinaryScale(found.scale) ? std::optional(found) : std::nullopt;
}

std::optional<Quantization> FusedQuantization(const Node& node, const std::string& tensor) {
  const Attribute* scale = node.FindAttr(tensor + "_scale");
  if (!scale) return std::nullopt;
  if (!IsOrdinaryScale(scale->AsFloat())) {
    throw InvalidArgument("'{}_scale' is {}, but must be between 2^-40 and 2^40", tensor,
                          scale->AsFloat());
  }
  const int64_t zero = node.IntOr(tensor + "_zero_point", 0);
  if (zero < 0 || zero > UINT8_MAX)
    throw InvalidArgument("'{}_zero_point' is {}, which is no uint8", tensor, zero);
  return Quantization{scale->AsFloat(), static_cast<int>(zero)};
}

Attributes QuantizationAttributes(const std::string& tensor, const Quantization& quantization) {
  return {{tensor + "_scale", quantization.scale},
          {tensor + "_zero_point", quantization.zero_point}};
}

void AddQuantizationAttributes(OpDef& def, const std::string& tensor, bool required) {
  if (required) {
    def.RequiredAttr(tensor + "_scale", Attribute::Kind::kFloat);
  } else {
    def.OptionalAttr(tensor + "_scale", Attribute::Kind::kFloat);
  }
  def.OptionalAttr(tensor + "_zero_point", Attribute::Kind::kInt);
}

void ExpectLevels(const TypeContext& context, size_t input) {
  if (Compatible(context.In(input), Type::OfTensor(DType::kUInt8, std::nullopt))) return;
  throw InvalidArgument("operand {} must be uint8, but is {}", input, ToString(context.In(input)));
}

void ExpectTable(const TypeContext& context, size_t input) {
  if (Compatible(context.In(input), Type::OfTensor(DType::kUInt8, Dims{256}))) return;
  throw InvalidArgument("the table must be uint8[256], but is {}", ToString(context.In(input)));
}

Value* EmitQuantize(GraphBuilder& builder, const Node& fused, const std::string& tensor, Value* x) {
  return EmitLinear(builder, "QuantizeLinear", FusedQuantization(fused, tensor), x);
}

Value* EmitDequantize(GraphBuilder& builder, const Node& fused, const std::string& tensor,
                      Value* x) {
  return EmitLinear(builder, "DequantizeLinear", FusedQuantization(fused, tensor), x);
}

Value* EmitLookup(GraphBuilder& builder, Value* x, Value* table) {
  return builder.Emit("Gather", {table, builder.Emit("Cast", {x}, {{"to", DType::kInt32}})});
}

}  // namespace tenon
