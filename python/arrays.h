// Tensors to and from NumPy.
#pragma once

#include "python/bindings.h"

namespace tenon::python {

// An object that the stubs call an array.
class Array : public nb::object {
 public:
  NB_OBJECT_DEFAULT(Array, nb::object, "numpy.typing.NDArray[typing.Any]", IsAnything)

 private:
  static bool IsAnything(nb::handle /*object*/) { return true; }
};

// Takes whatever numpy.asarray does. It shares the bytes of a dense array, and keeps that alive.
Tensor ToTensor(nb::handle object);

// Takes a name such as "float32", or whatever numpy.dtype does.
DType ToDType(nb::handle object);

// Over the tensor's own bytes, so they must be nobody else's if it is `writable`.
Array ToArray(const Tensor& tensor, bool writable);

// A writable array with bytes of its own. For a small tensor this is quicker than ToArray.
Array CopyToArray(const Tensor& tensor);

}  // namespace tenon::python
