#include "python/attributes.h"

#include "python/arrays.h"

namespace tenon::python {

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
