#pragma once

#include "ir/attribute.h"
#include "python/bindings.h"

namespace tenon::python {

// A number, a string, a list of either, a read-only array, or the bytes of an opaque attribute.
nb::object ToPython(const Attribute& attribute);

}  // namespace tenon::python
