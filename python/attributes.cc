#include "python/attributes.h"

#include "python/arrays.h"
#include "support/make_error.h"

namespace tenon::python {
namespace {

using Kind = Attribute::Kind;

// Python does not tell 1 from 1.0 as ONNX does, so the operator's definition has the last word.
Kind KindOf(const OpDef& op, const std::string& name, nb::handle value) {
  for (const OpDef::AttrSpec& spec : op.attribute_specs()) {
    if (spec.name == name) return spec.kind;
  }
  if (!op.Has(Trait::kOpaque) && !op.Has(Trait::kLocalFunction))
    throw InvalidArgument("{} has no attribute '{}'", op.id, name);
  const Tensor tensor = ToTensor(value);
  if (nb::isinstance(value, nb::module_::import_("numpy").attr("ndarray"))) return Kind::kTensor;
  const bool is_list = tensor.rank() > 0;
  if (tensor.dtype() == DType::kString) return is_list ? Kind::kStrings : Kind::kString;
  if (IsFloat(tensor.dtype()) && tensor.size() > 0) return is_list ? Kind::kFloats : Kind::kFloat;
  return is_list ? Kind::kInts : Kind::kInt;
}

Attribute ToAttribute(Kind kind, const std::string& name, nb::handle value) {
  switch (kind) {
    case Kind::kInt:
      if ((name == "to" || name.ends_with("dtype")) && !PyIndex_Check(value.ptr()))
        return ToDType(value);
      return nb::cast<int64_t>(value);
    case Kind::kFloat:
      return nb::cast<double>(value);
    case Kind::kString:
      return nb::cast<std::string>(value);
    case Kind::kInts:
      return nb::cast<Ints>(value);
    case Kind::kFloats:
      return nb::cast<std::vector<float>>(value);
    case Kind::kStrings:
      return nb::cast<std::vector<std::string>>(value);
    case Kind::kTensor:
      return ToTensor(value).Copy();
    case Kind::kOpaque:
      break;
  }
  return OpaqueAttribute{nb::cast<std::string>(value)};
}

}  // namespace

Attributes ToAttributes(const OpDef& op, const nb::kwargs& given) {
  Attributes attributes;
  for (const auto [key, value] : given) {
    const auto name = nb::cast<std::string>(key);
    const Kind kind = KindOf(op, name, value);
    try {
      attributes.Set(name, ToAttribute(kind, name, value));
    } catch (const nb::cast_error&) {
      throw InvalidArgument("attribute '{}' of {} takes {}", name, op.id, ToString(kind));
    }
  }
  return attributes;
}

nb::object ToPython(const Attribute& attribute) {
  switch (attribute.kind()) {
    case Attribute::Kind::kInt:
      return nb::cast(attribute.AsInt());
    case Attribute::Kind::kFloat:
      return nb::cast(attribute.AsFloat());
    case Attribute::Kind::kString:
      return nb::cast(attribute.AsString());
    case Attribute::Kind::kInts:
      return nb::cast(attribute.AsInts());
    case Attribute::Kind::kFloats:
      return nb::cast(attribute.AsFloats());
    case Attribute::Kind::kStrings:
      return nb::cast(attribute.AsStrings());
    case Attribute::Kind::kTensor:
      return ToArray(attribute.AsTensor(), /*writable=*/false);
    case Attribute::Kind::kOpaque:
      break;
  }
  return nb::bytes(attribute.AsOpaque().bytes.data(), attribute.AsOpaque().bytes.size());
}

}  // namespace tenon::python
