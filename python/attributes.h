#pragma once

#include "ir/attribute.h"
#include "ops/op_def.h"
#include "python/bindings.h"

namespace tenon::python {

// A number, a string, a list of either, a read-only array, or the bytes of an opaque attribute.
nb::object ToPython(const Attribute& attribute);

// The operator's definition says what kind each is. Where there is none, Python's type does.
Attributes ToAttributes(const OpDef& op, const nb::kwargs& given);

}  // namespace tenon::python
