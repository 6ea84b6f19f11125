#include "formats/onnx/constant_value.h"

#include <iterator>

#include "formats/onnx/wire.h"
#include "ir/strings.h"
#include "support/make_error.h"

namespace tenon::onnx_format {

Tensor ConstantValue(const Attributes& attributes, const TensorReader& tensors) {
  if (std::distance(attributes.begin(), attributes.end()) != 1) {
    throw InvalidArgument("it must have exactly one attribute");
  }
  const Attribute& value = attributes.begin()->second;
  const auto length = [](const auto& list) { return Ints{static_cast<int64_t>(list.size())}; };
  switch (value.kind()) {
    case Attribute::Kind::kTensor:
      return value.AsTensor();
    case Attribute::Kind::kInt:
      return Tensor::FromInts(DType::kInt64, {}, {value.AsInt()});
    case Attribute::Kind::kInts:
      return Tensor::OfInts(value.AsInts());
    case Attribute::Kind::kFloat:
      return Tensor::Scalar(DType::kFloat32, value.AsFloat());
    case Attribute::Kind::kFloats:
      return Tensor::FromDoubles(DType::kFloat32, length(value.AsFloats()),
                                 {value.AsFloats().begin(), value.AsFloats().end()});
    case Attribute::Kind::kString:
      return StringTensor({}, {value.AsString()});
    case Attribute::Kind::kStrings:
      return StringTensor(length(value.AsStrings()),
                          {value.AsStrings().begin(), value.AsStrings().end()});
    case Attribute::Kind::kOpaque:
      break;
  }
  for (const Field& field : Fields(value.AsOpaque().bytes)) {
    if (field.number == onnx::AttributeProto::kSparseTensorFieldNumber) {
      return tensors.Read(ParseSparseTensor(field.Bytes()));
    }
  }
  throw InvalidArgument("its attribute '{}' holds no tensor", attributes.begin()->first);
}

}  // namespace tenon::onnx_format
