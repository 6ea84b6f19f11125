#pragma once

#include <optional>

#include "api/predictor.h"
#include "runtime/executor.h"

namespace tenon {

struct TensorHandle::Slot {
  Located value;
  DType dtype;
  // From Reshape, or else from the model.
  std::optional<Ints> shape;
  // Whether `value.host` is this slot's own, and so may be written to.
  bool owns_host = false;

  bool has_value() const { return !value.host.IsNone() || value.device.defined(); }
};

}  // namespace tenon
