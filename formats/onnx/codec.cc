#include "formats/onnx/codec.h"

#include <llvm/ADT/StringExtras.h>

#include <algorithm>
#include <cstring>

#include "ir/strings.h"
#include "support/make_error.h"

namespace tenon::onnx_format {
namespace {

// The field of a sequence or optional type that holds its element's.
constexpr int kWrapped = onnx::TypeProto::Sequence::kElemTypeFieldNumber;
static_assert(kWrapped == onnx::TypeProto::Optional::kElemTypeFieldNumber);

// Exporters spell "any size" in many ways, and two such sizes need not be equal.
bool IsName(llvm::StringRef text) {
  for (const char* placeholder : {"none", "null", "unk", "unknown", "dynamic", "any"}) {
    if (text.equals_insensitive(placeholder)) return false;
  }
  return std::any_of(text.begin(), text.end(),
                     [](char c) { return llvm::isAlpha(c) || !llvm::isASCII(c); });
}

Dim DecodeDim(std::string_view bytes) {
  Dim dim;
  for (const Field& field : Fields(bytes)) {
    if (field.number == onnx::TensorShapeProto::Dimension::kDimValueFieldNumber && field.Int() >= 0)
      dim = field.Int();
    if (field.number == onnx::TensorShapeProto::Dimension::kDimParamFieldNumber &&
        IsName(field.Bytes())) {
      dim = Dim::Symbol(std::string(field.Bytes()));
    }
  }
  return dim;
}

Type DecodeTensorType(std::string_view bytes) {
  Type type = Type::OfTensor(DType::kUnknown, std::nullopt);
  for (const Field& field : Fields(bytes)) {
    if (field.number == onnx::TypeProto::Tensor::kElemTypeFieldNumber && field.Int() != 0)
      type.dtype = DTypeFromNumber(field.Int());
    if (field.number != onnx::TypeProto::Tensor::kShapeFieldNumber) continue;
    type.shape.emplace();
    for (const Field& dim : Fields(field.Bytes())) {
      if (dim.number == onnx::TensorShapeProto::kDimFieldNumber)
        type.shape->push_back(DecodeDim(dim.Bytes()));
    }
    CheckRankLimit(type.shape->size());
  }
  return type;
}

std::optional<std::string_view> Find(std::string_view message, uint64_t number) {
  for (const Field& field : Fields(message)) {
    if (field.number == number) return field.Bytes();
  }
  return std::nullopt;
}

// Steps from a sequence or optional type to its element's, if `type` is of that kind.
bool Unwrap(std::string_view& type, uint64_t kind) {
  const std::optional<std::string_view> wrapper = Find(type, kind);
  if (wrapper) type = Find(*wrapper, kWrapped).value_or("");
  return wrapper.has_value();
}

Message Wrap(const Message& type, int kind) {
  return Message().Nested(kind, Message().Nested(kWrapped, type));
}

OpaqueAttribute WithoutName(std::string_view encoded) {
  OpaqueAttribute opaque;
  for (const Field& field : Fields(encoded)) {
    if (field.number != onnx::AttributeProto::kNameFieldNumber) opaque.bytes += field.encoded;
  }
  return opaque;
}

}  // namespace

Type DecodeType(std::string_view type_proto) {
  const bool optional = Unwrap(type_proto, onnx::TypeProto::kOptionalTypeFieldNumber);
  const bool sequence = Unwrap(type_proto, onnx::TypeProto::kSequenceTypeFieldNumber);
  const std::optional<std::string_view> tensor =
      Find(type_proto, onnx::TypeProto::kTensorTypeFieldNumber);
  if (!tensor) return {};
  Type type = DecodeTensorType(*tensor);
  if (sequence) type.kind = Type::Kind::kSequence;
  type.optional = optional;
  return type;
}

std::string EncodeType(const Type& type) {
  if (type.kind == Type::Kind::kUnknown || type.dtype == DType::kUnknown) return {};
  Message tensor;
  tensor.Int(onnx::TypeProto::Tensor::kElemTypeFieldNumber, static_cast<int64_t>(type.dtype));
  if (type.shape) {
    Message shape;
    for (const Dim& dim : *type.shape) {
      Message size;
      if (dim.IsNumber())
        size.Int(onnx::TensorShapeProto::Dimension::kDimValueFieldNumber, dim.number());
      if (dim.symbol())
        size.Bytes(onnx::TensorShapeProto::Dimension::kDimParamFieldNumber, *dim.symbol());
      shape.Nested(onnx::TensorShapeProto::kDimFieldNumber, size);
    }
    tensor.Nested(onnx::TypeProto::Tensor::kShapeFieldNumber, shape);
  }
  Message encoded;
  encoded.Nested(onnx::TypeProto::kTensorTypeFieldNumber, tensor);
  if (type.kind == Type::Kind::kSequence)
    encoded = Wrap(encoded, onnx::TypeProto::kSequenceTypeFieldNumber);
  if (type.optional) encoded = Wrap(encoded, onnx::TypeProto::kOptionalTypeFieldNumber);
  return encoded.ToString();
}

Type KeepSymbols(Type type, const std::function<bool(const std::string&)>& keep) {
  type.elements.reset();
  if (!type.shape) return type;
  for (Dim& dim : *type.shape) {
    if (!dim.IsNumber() && !(dim.symbol() && keep(*dim.symbol()))) dim = Dim();
  }
  return type;
}

Attribute DecodeAttribute(const AttributeProto& proto, const TensorReader& tensors) {
  using Kind = AttributeProto::Kind;
  float number = 0;
  int64_t integer = 0;
  std::string_view text;
  std::string_view tensor;
  std::string floats;
  Ints integers;
  std::vector<std::string> strings;
  for (const Field& field : Fields(proto.encoded)) {
    if (field.number == onnx::AttributeProto::kFFieldNumber) number = field.Float();
    if (field.number == onnx::AttributeProto::kIFieldNumber) integer = field.Int();
    if (field.number == onnx::AttributeProto::kSFieldNumber) text = field.Bytes();
    if (field.number == onnx::AttributeProto::kTFieldNumber) tensor = field.Bytes();
    if (field.number == onnx::AttributeProto::kFloatsFieldNumber)
      floats += field.FixedWidth(sizeof(float));
    if (field.number == onnx::AttributeProto::kIntsFieldNumber) field.AppendInts(integers);
    if (field.number == onnx::AttributeProto::kStringsFieldNumber)
      strings.emplace_back(field.Bytes());
  }
  switch (proto.kind) {
    case Kind::kFloat:
      return number;
    case Kind::kInt:
      return integer;
    case Kind::kString:
      return std::string(text);
    case Kind::kTensor:
      return tensors.Read(ParseTensor(tensor));
    case Kind::kInts:
      return integers;
    case Kind::kStrings:
      return strings;
    case Kind::kFloats: {
      std::vector<float> values(floats.size() / sizeof(float));
      std::copy(floats.begin(), floats.end(), reinterpret_cast<char*>(values.data()));
      return values;
    }
    default:
      return WithoutName(proto.encoded);
  }
}

Message EncodeAttribute(std::string_view name, const Attribute& attribute) {
  using Kind = AttributeProto::Kind;
  Message message;
  message.Bytes(onnx::AttributeProto::kNameFieldNumber, name);
  Kind kind = Kind::kUndefined;
  switch (attribute.kind()) {
    case Attribute::Kind::kInt:
      kind = Kind::kInt;
      message.Int(onnx::AttributeProto::kIFieldNumber, attribute.AsInt());
      break;
    case Attribute::Kind::kFloat:
      kind = Kind::kFloat;
      message.Float(onnx::AttributeProto::kFFieldNumber, attribute.AsFloat());
      break;
    case Attribute::Kind::kString:
      kind = Kind::kString;
      message.Bytes(onnx::AttributeProto::kSFieldNumber, attribute.AsString());
      break;
    case Attribute::Kind::kInts:
      kind = Kind::kInts;
      for (const int64_t value : attribute.AsInts())
        message.Int(onnx::AttributeProto::kIntsFieldNumber, value);
      break;
    case Attribute::Kind::kFloats:
      kind = Kind::kFloats;
      for (const float value : attribute.AsFloats())
        message.Float(onnx::AttributeProto::kFloatsFieldNumber, value);
      break;
    case Attribute::Kind::kStrings:
      kind = Kind::kStrings;
      for (const std::string& value : attribute.AsStrings()) {
        message.Bytes(onnx::AttributeProto::kStringsFieldNumber, value);
      }
      break;
    case Attribute::Kind::kTensor:
      kind = Kind::kTensor;
      message.Nested(onnx::AttributeProto::kTFieldNumber, EncodeTensor("", attribute.AsTensor()));
      break;
    case Attribute::Kind::kOpaque:
      message.Append(attribute.AsOpaque().bytes);
      return message;
  }
  message.Int(onnx::AttributeProto::kTypeFieldNumber, static_cast<int64_t>(kind));
  return message;
}

Message EncodeTensorHeader(std::string_view name, const Tensor& tensor) {
  Message message;
  for (const int64_t size : tensor.shape()) message.Int(onnx::TensorProto::kDimsFieldNumber, size);
  message.Int(onnx::TensorProto::kDataTypeFieldNumber, static_cast<int64_t>(tensor.dtype()));
  if (!name.empty()) message.Bytes(onnx::TensorProto::kNameFieldNumber, name);
  return message;
}

Message EncodeTensor(std::string_view name, const Tensor& tensor) {
  Message message = EncodeTensorHeader(name, tensor);
  if (tensor.dtype() != DType::kString) {
    message.TensorBytes(onnx::TensorProto::kRawDataFieldNumber, tensor);
  } else {
    for (const std::string_view text : StringsOf(tensor)) {
      message.Bytes(onnx::TensorProto::kStringDataFieldNumber, text);
    }
  }
  return message;
}

}  // namespace tenon::onnx_format
