#include "formats/onnx/model_text.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/JSON.h>
#include <onnx/defs/parser.h>

#include <cmath>
#include <cstring>
#include <type_traits>
#include <vector>

#include "support/make_error.h"
#include "support/text.h"

namespace tenon::onnx_format {
namespace {

using Texts = std::vector<std::string>;

constexpr size_t kValuesPerLine = 16;
// Enough for the whole decimal expansion of any double.
constexpr int kAllDigits = 766;

Error Lacks(std::string_view what) { return Unimplemented("ONNX's text syntax has no {}", what); }

bool IsWordLetter(char c) { return llvm::isAlnum(c) || c == '_'; }

bool IsIdentifier(llvm::StringRef name) {
  return !name.empty() && !llvm::isDigit(name[0]) && llvm::all_of(name, IsWordLetter);
}

// Whether it would be taken for the start of a type.
bool IsReserved(const std::string& name) {
  return onnx::PrimitiveTypeNameMap::IsTypeName(name) ||
         llvm::is_contained({"seq", "map", "optional", "sparse_tensor"}, name);
}

std::string Quoted(const std::string& text) {
  if (text.find('\0') != std::string::npos || !llvm::json::isUTF8(text))
    throw Lacks(Format("spelling for {:?}, which is not text", text));
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c;
  }
  return quoted + '"';
}

std::string Name(const std::string& name) {
  return IsIdentifier(name) && !IsReserved(name) ? name : Quoted(name);
}

// For the places where the syntax allows no quotes.
std::string Identifier(llvm::StringRef name) {
  if (!IsIdentifier(name))
    throw Lacks(Format("spelling for '{}', which is no identifier", name.str()));
  return name.str();
}

// It must not look like a type or a number either.
std::string NestedGraphName(std::string name) {
  std::ranges::replace_if(name, [](char c) { return !IsWordLetter(c); }, '_');
  const llvm::StringRef start(name);
  const bool is_taken = IsReserved(name) || start.starts_with_insensitive("inf") ||
                        start.starts_with_insensitive("nan");
  return IsIdentifier(name) && !is_taken ? name : "_" + name;
}

template <typename Range, typename Spell>
Texts Each(const Range& range, Spell spell) {
  Texts texts;
  for (const auto& item : range) texts.push_back(spell(item));
  return texts;
}

template <typename Spell>
std::string At(const std::string& place, Spell spell) {
  try {
    return spell();
  } catch (const Error& error) {
    throw error.At(place);
  }
}

// The parser takes a subnormal number only if it need not be rounded.
template <typename T>
std::string Literal(const T& value) {
  if constexpr (std::is_same_v<T, std::string>) {
    return Quoted(value);
  } else if constexpr (std::is_integral_v<T>) {
    return std::to_string(value);
  } else if (std::fpclassify(value) == FP_SUBNORMAL) {
    const std::string exact = Format("{:.{}e}", static_cast<double>(value), kAllDigits);
    const auto [digits, exponent] = llvm::StringRef(exact).split('e');
    return Format("{}e{}", digits.rtrim('0').str(), exponent.str());
  } else {
    const std::string shortest = Format("{}", value);
    return shortest.find_first_of(".en") == std::string::npos ? shortest + ".0" : shortest;
  }
}

template <typename Range>
std::string Literals(const Range& values) {
  std::string text;
  size_t count = 0;
  for (const auto& value : values) {
    if (count > 0) text += count % kValuesPerLine == 0 ? ",\n      " : ", ";
    text += Literal(value);
    ++count;
  }
  return text;
}

template <typename T>
std::string RawLiterals(const std::string& bytes) {
  std::vector<T> values(bytes.size() / sizeof(T));
  if (!values.empty()) std::memcpy(values.data(), bytes.data(), values.size() * sizeof(T));
  return Literals(values);
}

// Floats of 16 bits or fewer are spelt as their bits, and types of under 8 bits as packed bytes.
std::string Elements(const onnx::TensorProto& tensor) {
  if (!tensor.has_raw_data()) {
    return Literals(tensor.float_data()) + Literals(tensor.double_data()) +
           Literals(tensor.int32_data()) + Literals(tensor.int64_data()) +
           Literals(tensor.uint64_data()) + Literals(tensor.string_data());
  }
  switch (tensor.data_type()) {
    case onnx::TensorProto::FLOAT:
    case onnx::TensorProto::COMPLEX64:
      return RawLiterals<float>(tensor.raw_data());
    case onnx::TensorProto::DOUBLE:
    case onnx::TensorProto::COMPLEX128:
      return RawLiterals<double>(tensor.raw_data());
    case onnx::TensorProto::INT64:
      return RawLiterals<int64_t>(tensor.raw_data());
    case onnx::TensorProto::UINT64:
      return RawLiterals<uint64_t>(tensor.raw_data());
    case onnx::TensorProto::INT32:
      return RawLiterals<int32_t>(tensor.raw_data());
    case onnx::TensorProto::UINT32:
      return RawLiterals<uint32_t>(tensor.raw_data());
    case onnx::TensorProto::INT16:
      return RawLiterals<int16_t>(tensor.raw_data());
    case onnx::TensorProto::UINT16:
    case onnx::TensorProto::FLOAT16:
    case onnx::TensorProto::BFLOAT16:
      return RawLiterals<uint16_t>(tensor.raw_data());
    case onnx::TensorProto::INT8:
      return RawLiterals<int8_t>(tensor.raw_data());
    default:
      return RawLiterals<uint8_t>(tensor.raw_data());
  }
}

std::string ElementType(int32_t number) {
  const std::string& name = onnx::PrimitiveTypeNameMap::ToString(number);
  if (!onnx::PrimitiveTypeNameMap::IsTypeName(name)) throw Lacks(Format("element type {}", number));
  return name;
}

std::string Bracketed(const Texts& sizes) { return sizes.empty() ? "" : "[" + Join(sizes) + "]"; }

// "float" is a scalar, and "float[]" has any rank.
template <typename TensorType>
std::string ShapedType(const TensorType& type) {
  const auto size = [](const onnx::TensorShapeProto::Dimension& dim) -> std::string {
    if (dim.has_dim_value()) return Literal(dim.dim_value());
    return dim.has_dim_param() ? Name(dim.dim_param()) : "?";
  };
  return ElementType(type.elem_type()) +
         (type.has_shape() ? Bracketed(Each(type.shape().dim(), size)) : "[]");
}

std::string TypeText(const onnx::TypeProto& type) {
  if (type.has_tensor_type()) return ShapedType(type.tensor_type());
  if (type.has_sequence_type()) return "seq(" + TypeText(type.sequence_type().elem_type()) + ")";
  if (type.has_optional_type())
    return "optional(" + TypeText(type.optional_type().elem_type()) + ")";
  if (type.has_sparse_tensor_type())
    return "sparse_tensor(" + ShapedType(type.sparse_tensor_type()) + ")";
  if (!type.has_map_type()) throw Lacks("spelling for its type");
  return Format("map({}, {})", ElementType(type.map_type().key_type()),
                TypeText(type.map_type().value_type()));
}

std::string Declaration(const onnx::ValueInfoProto& info) {
  if (info.type().value_case() == onnx::TypeProto::VALUE_NOT_SET) return Name(info.name());
  return At(Format("tensor '{}'", info.name()),
            [&] { return TypeText(info.type()) + " " + Name(info.name()); });
}

std::string Pairs(const onnx::StringStringList& entries) {
  const auto pair = [](const auto& e) { return Quoted(e.key()) + ": " + Quoted(e.value()); };
  return "[" + Join(Each(entries, pair)) + "]";
}

std::string Imports(const onnx::OpsetIdList& opsets) {
  const auto pair = [](const auto& o) { return Quoted(o.domain()) + ": " + Literal(o.version()); };
  return "opset_import: [" + Join(Each(opsets, pair)) + "]";
}

// `label` stands between the type and the data.
std::string TensorText(const onnx::TensorProto& tensor, const std::string& label) {
  const bool is_external = tensor.data_location() == onnx::TensorProto::EXTERNAL;
  return ElementType(tensor.data_type()) + Bracketed(Each(tensor.dims(), Literal<int64_t>)) +
         (is_external && label == " " ? " = " : label) +
         (is_external ? Pairs(tensor.external_data()) : "{" + Elements(tensor) + "}");
}

std::string GraphText(const onnx::GraphProto& graph, const std::string& indent);

std::string AttributeValue(const onnx::AttributeProto& attribute, const std::string& indent) {
  if (!attribute.ref_attr_name().empty()) return "@" + Name(attribute.ref_attr_name());
  switch (attribute.type()) {
    case onnx::AttributeProto::FLOAT:
      return Literal(attribute.f());
    case onnx::AttributeProto::INT:
      return Literal(attribute.i());
    case onnx::AttributeProto::STRING:
      return Quoted(attribute.s());
    case onnx::AttributeProto::FLOATS:
      return "[" + Literals(attribute.floats()) + "]";
    case onnx::AttributeProto::INTS:
      return "[" + Literals(attribute.ints()) + "]";
    case onnx::AttributeProto::STRINGS:
      return "[" + Literals(attribute.strings()) + "]";
    case onnx::AttributeProto::TENSOR:
      return TensorText(attribute.t(), " ");
    case onnx::AttributeProto::TYPE_PROTO:
      return TypeText(attribute.tp());
    case onnx::AttributeProto::GRAPH:
      return NestedGraphName(attribute.g().name()) + GraphText(attribute.g(), indent);
    default:
      throw Lacks(
          Format("attributes of type {}", onnx::AttributeTypeNameMap::ToString(attribute.type())));
  }
}

// The type is stated where the value does not show it.
std::string AttributeText(const onnx::AttributeProto& attribute, const std::string& indent) {
  return At(Format("attribute '{}'", attribute.name()), [&] {
    const std::string value = AttributeValue(attribute, indent);
    const bool is_stated = (value == "[]" || value.starts_with('@')) &&
                           attribute.type() != onnx::AttributeProto::UNDEFINED;
    return Identifier(attribute.name()) +
           (is_stated ? ": " + onnx::AttributeTypeNameMap::ToString(attribute.type()) : "") +
           " = " + value;
  });
}

std::string NodeText(const onnx::NodeProto& node, const std::string& indent) {
  std::string text = node.name().empty() ? "" : "[" + Name(node.name()) + "] ";
  text += Join(Each(node.output(), Name)) + " = ";
  if (!node.domain().empty()) {
    for (const llvm::StringRef part : llvm::split(node.domain(), '.'))
      text += Identifier(part) + ".";
  }
  text += Identifier(node.op_type());
  if (!node.overload().empty()) text += ":" + Identifier(node.overload());
  const Texts attributes =
      Each(node.attribute(), [&](const auto& a) { return AttributeText(a, indent); });
  if (!attributes.empty()) text += " <" + Join(attributes) + ">";
  return text + " (" + Join(Each(node.input(), Name)) + ")";
}

// A long list has a line for each item.
std::string List(char open, const Texts& items, char close, const std::string& indent) {
  if (items.size() <= 1) return open + Join(items) + close;
  const std::string line = "\n" + indent + "  ";
  return open + line + Join(items, "," + line) + "\n" + indent + close;
}

std::string Body(const Texts& locals, const onnx::NodeList& nodes, const std::string& indent) {
  std::string text = locals.empty() ? " {\n" : " " + List('<', locals, '>', indent) + " {\n";
  const std::string inner = indent + "  ";
  for (const onnx::NodeProto& node : nodes) {
    const std::string& name =
        node.name().empty() && !node.output().empty() ? node.output(0) : node.name();
    text += inner +
            At(Format("{} '{}'", node.op_type(), name), [&] { return NodeText(node, inner); }) +
            "\n";
  }
  return text + indent + "}";
}

// All that follows the name.
std::string GraphText(const onnx::GraphProto& graph, const std::string& indent) {
  if (!graph.sparse_initializer().empty()) {
    throw Lacks("sparse initializers")
        .At(Format("tensor '{}'", graph.sparse_initializer(0).values().name()));
  }
  if (!graph.quantization_annotation().empty()) throw Lacks("quantization annotations");
  Texts locals = Each(graph.initializer(), [](const onnx::TensorProto& tensor) {
    return At(Format("tensor '{}'", tensor.name()),
              [&] { return TensorText(tensor, " " + Name(tensor.name()) + " = "); });
  });
  llvm::append_range(locals, Each(graph.value_info(), Declaration));
  return " " + List('(', Each(graph.input(), Declaration), ')', indent) + " => " +
         List('(', Each(graph.output(), Declaration), ')', indent) +
         Body(locals, graph.node(), indent);
}

void AddText(const char* key, const std::string& value, Texts& header) {
  if (!value.empty()) header.push_back(Format("{}: {}", key, Quoted(value)));
}

std::string FunctionText(const onnx::FunctionProto& function) {
  Texts header = {Imports(function.opset_import())};
  AddText("domain", function.domain(), header);
  AddText("overload", function.overload(), header);
  Texts attributes = Each(function.attribute(), Name);
  for (const onnx::AttributeProto& attribute : function.attribute_proto())
    attributes.push_back(AttributeText(attribute, ""));
  return Format("\n<{}>\n{}{} ({}) => ({}){}\n", Join(header), Name(function.name()),
                attributes.empty() ? "" : " <" + Join(attributes) + ">",
                Join(Each(function.input(), Name)), Join(Each(function.output(), Name)),
                Body(Each(function.value_info(), Declaration), function.node(), ""));
}

}  // namespace

std::string PrintModelText(std::string_view encoded) {
  onnx::ModelProto model;
  if (!model.ParseFromArray(encoded.data(), static_cast<int>(encoded.size())))
    throw Lacks("room for graphs that nest this deep");
  if (!model.training_info().empty()) throw Lacks("training graphs");
  if (!model.configuration().empty()) throw Lacks("device configurations");
  Texts header = {Format("ir_version: {}", model.ir_version()), Imports(model.opset_import())};
  AddText("producer_name", model.producer_name(), header);
  AddText("producer_version", model.producer_version(), header);
  AddText("domain", model.domain(), header);
  if (model.model_version() != 0)
    header.push_back(Format("model_version: {}", model.model_version()));
  AddText("doc_string", model.doc_string(), header);
  if (!model.metadata_props().empty())
    header.push_back("metadata_props: " + Pairs(model.metadata_props()));
  std::string text = List('<', header, '>', "") + "\n" + Name(model.graph().name()) +
                     GraphText(model.graph(), "") + "\n";
  for (const onnx::FunctionProto& function : model.functions())
    text += At(Format("function '{}'", function.name()), [&] { return FunctionText(function); });
  return text;
}

}  // namespace tenon::onnx_format
