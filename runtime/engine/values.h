// Values on their way to and from ONNX Runtime. Tensors of numbers are not copied.
#pragma once

#include <memory>

#include "eval/datum.h"
#include "runtime/engine/c_api.h"

namespace tenon::ort {

DType ElementType(const OrtTensorTypeAndShapeInfo* info);

// It reads the datum's bytes, which must outlive it. The datum is not None.
Owned<OrtValue> Lend(const Datum& datum);

// A tensor keeps `value` alive, and with it `owner`, if that is not null.
Datum Adopt(Owned<OrtValue> value, const std::shared_ptr<const void>& owner);

}  // namespace tenon::ort
