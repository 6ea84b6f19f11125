// Values of any kind to and from Python, in the forms of ONNX's backend interface: an array, a list
// of arrays, a dict, a list of dicts, or None.
#pragma once

#include "eval/datum.h"
#include "python/bindings.h"

namespace tenon::python {

// `type` is that of the input which takes it.
Datum ToDatum(nb::handle object, const Type& type);

// The arrays are copies.
nb::object FromDatum(const Datum& datum);

}  // namespace tenon::python
