#include "python/datums.h"

#include "python/arrays.h"
#include "support/make_error.h"

namespace tenon::python {
namespace {

nb::object FromMap(const TensorMap& map) {
  const auto listed = [](const Tensor& tensor) { return CopyToArray(tensor).attr("tolist")(); };
  const nb::object pairs = nb::builtins()["zip"](listed(map.keys), listed(map.values));
  return nb::builtins()["dict"](pairs);
}

Datum ToSequence(nb::handle object, DType declared) {
  if (!nb::isinstance<nb::list>(object) && !nb::isinstance<nb::tuple>(object))
    throw InvalidArgument("it is a sequence, so give a list of arrays");
  std::vector<Tensor> tensors;
  for (const nb::handle item : object) {
    const DType dtype = tensors.emplace_back(ToTensor(item)).dtype();
    if (declared == DType::kUnknown) declared = dtype;
    if (dtype != declared) {
      throw InvalidArgument("its item {} is {}, not {}", tensors.size() - 1, ToString(dtype),
                            ToString(declared));
    }
  }
  return Datum::Sequence(declared, std::move(tensors));
}

}  // namespace

Datum ToDatum(nb::handle object, const Type& type) {
  if (object.is_none()) return {};
  if (type.kind == Type::Kind::kSequence) return ToSequence(object, type.dtype);
  if (!nb::isinstance<nb::dict>(object)) return ToTensor(object);
  // Python's floats have no width, and ONNX-ML's maps hold float32 unless NumPy's types say more.
  const auto map = nb::borrow<nb::dict>(object);
  const nb::list values = map.values();
  const bool is_plain = !values.empty() && PyFloat_CheckExact(nb::object(values[0]).ptr());
  const nb::object array = nb::module_::import_("numpy").attr("array");
  return Datum::Map(
      {ToTensor(map.keys()), ToTensor(is_plain ? array(values, "float32") : array(values))});
}

nb::object FromDatum(const Datum& datum) {
  if (datum.IsNone()) return nb::none();
  if (datum.IsTensor()) return CopyToArray(datum.tensor());
  if (datum.IsMap()) return FromMap(datum.maps()[0]);
  nb::list items;
  if (datum.IsSequence()) {
    for (const Tensor& tensor : datum.sequence()) items.append(CopyToArray(tensor));
  } else {
    for (const TensorMap& map : datum.maps()) items.append(FromMap(map));
  }
  return items;
}

}  // namespace tenon::python
