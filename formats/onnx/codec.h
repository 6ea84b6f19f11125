// Types, attributes and tensors to and from their ONNX encoding.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "formats/onnx/protos.h"
#include "formats/onnx/tensor_reader.h"
#include "formats/onnx/wire.h"
#include "ir/attribute.h"
#include "ir/type.h"

namespace tenon::onnx_format {

// A size is unknown if it is absent, negative, or a placeholder such as "?" or "None".
Type DecodeType(std::string_view type_proto);
// Writes numbers and lone symbols. Empty if the kind or the element type is unknown.
std::string EncodeType(const Type& type);

// `type` without its elements, and with only numbers and the lone symbols that `keep` accepts.
Type KeepSymbols(Type type, const std::function<bool(const std::string&)>& keep);

// Anything but a graph.
Attribute DecodeAttribute(const AttributeProto& proto, const TensorReader& tensors);
Message EncodeAttribute(std::string_view name, const Attribute& attribute);

// A TensorProto without its data, and with it.
Message EncodeTensorHeader(std::string_view name, const Tensor& tensor);
Message EncodeTensor(std::string_view name, const Tensor& tensor);

}  // namespace tenon::onnx_format
