#include "python/growing_arrays.h"

#include "runtime/growing_tensor.h"

namespace tenon::python {
namespace {

// The array's `base`, which lends it the bytes.
struct Lender {
  Tensor tensor;
  // In bytes.
  Ints strides;
  nb::object dtype = {};

  const GrowingTensor& growing() const { return *GrowingTensor::Of(tensor); }

  // An array's shape and strides can be changed in place.
  bool IsAllOf(const Py_buffer& view) const {
    if (view.buf != growing().address() || view.ndim != tensor.rank()) return false;
    for (int axis = 0; axis < view.ndim; ++axis) {
      const int64_t size = tensor.dim(axis);
      if (view.shape[axis] != size || (size > 1 && view.strides[axis] != strides[axis]))
        return false;
    }
    return true;
  }
};

int Lend(PyObject* self, Py_buffer* view, int flags) {
  const Lender& lender = *nb::inst_ptr<Lender>(self);
  return PyBuffer_FillInfo(view, self, lender.growing().address(),
                           lender.tensor.dim(0) * lender.strides[0],
                           lender.growing().has_room() ? 1 : 0, flags);
}

}  // namespace

void BindGrowingArrays(nb::module_& module) {
  static const PyType_Slot kSlots[] = {{Py_bf_getbuffer, reinterpret_cast<void*>(Lend)},
                                       {0, nullptr}};
  // The type lives on, but is no part of the module's interface.
  nb::class_<Lender>(module, "Lender", nb::type_slots(kSlots)).release();
  nb::delattr(module, "Lender");
}

Array ToGrowingArray(const Tensor& tensor) {
  Ints strides = GrowingTensor::Of(tensor)->room().Strides(tensor.shape());
  for (int64_t& stride : strides) stride *= static_cast<int64_t>(ByteWidth(tensor.dtype()));
  const nb::object dtype = tensor.dtype() == DType::kBFloat16
                               ? nb::module_::import_("ml_dtypes").attr("bfloat16")
                               : nb::cast(ToString(tensor.dtype()));
  const nb::object lender = nb::cast(Lender{tensor, strides});
  const nb::object array =
      nb::module_::import_("numpy").attr("ndarray")(tensor.shape(), dtype, lender, 0, strides);
  nb::inst_ptr<Lender>(lender)->dtype = array.attr("dtype");
  return nb::borrow<Array>(array);
}

Tensor FromGrowingArray(nb::handle object) {
  const nb::object base = nb::getattr(object, "base", nb::none());
  if (!nb::isinstance<Lender>(base)) return {};
  const Lender& lender = *nb::inst_ptr<Lender>(base);
  Py_buffer view;
  if (PyObject_GetBuffer(object.ptr(), &view, PyBUF_STRIDES) != 0) throw nb::python_error();
  const bool is_same = lender.IsAllOf(view);
  PyBuffer_Release(&view);
  return is_same && lender.dtype.is(object.attr("dtype")) ? lender.tensor : Tensor();
}

}  // namespace tenon::python
