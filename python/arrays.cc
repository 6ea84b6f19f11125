#include "python/arrays.h"

#include <algorithm>
#include <array>
#include <utility>

#include "ir/narrow.h"
#include "ir/strings.h"
#include "support/make_error.h"

namespace tenon::python {
namespace {

using Code = nb::dlpack::dtype_code;
using Dense = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;

constexpr std::array kNative = {DType::kFloat32, DType::kInt64,   DType::kInt32,  DType::kBool,
                                DType::kFloat16, DType::kFloat64, DType::kUInt8,  DType::kInt8,
                                DType::kInt16,   DType::kUInt16,  DType::kUInt32, DType::kUInt64};

// bfloat16 is not NumPy's own, and travels as its bits.
nb::dlpack::dtype DlpackType(DType dtype) {
  if (!IsComputable(dtype)) throw Unimplemented("{} cannot be an array's type", ToString(dtype));
  const Code code = dtype == DType::kBool       ? Code::Bool
                    : dtype == DType::kBFloat16 ? Code::UInt
                    : IsFloat(dtype)            ? Code::Float
                    : IsSigned(dtype)           ? Code::Int
                                                : Code::UInt;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * ByteWidth(dtype)), 1};
}

// The package ml_dtypes gives NumPy the narrow types, with a byte for each element.
constexpr std::pair<DType, const char*> kNarrowFloats[] = {
    {DType::kFloat8E4M3FN, "float8_e4m3fn"}, {DType::kFloat8E4M3FNUZ, "float8_e4m3fnuz"},
    {DType::kFloat8E5M2, "float8_e5m2"},     {DType::kFloat8E5M2FNUZ, "float8_e5m2fnuz"},
    {DType::kFloat8E8M0, "float8_e8m0fnu"},  {DType::kFloat4E2M1, "float4_e2m1fn"}};

std::string NumpyName(DType dtype) {
  const auto found = std::ranges::find(kNarrowFloats, dtype, &std::pair<DType, const char*>::first);
  return found == std::end(kNarrowFloats) ? std::string(ToString(dtype)) : found->second;
}

std::optional<DType> FromNumpyName(const std::string& name) {
  const auto found = std::ranges::find(kNarrowFloats, name, &std::pair<DType, const char*>::second);
  return found == std::end(kNarrowFloats) ? ParseDType(name) : found->first;
}

Tensor FromTexts(const nb::object& array) {
  std::vector<std::string> texts;
  for (const nb::handle item : array.attr("ravel")().attr("tolist")()) {
    if (!nb::isinstance<nb::str>(item) && !nb::isinstance<nb::bytes>(item))
      throw InvalidArgument("its elements are objects, not numbers, booleans or strings");
    const auto bytes = nb::borrow<nb::bytes>(nb::isinstance<nb::str>(item) ? item.attr("encode")()
                                                                           : nb::borrow(item));
    texts.emplace_back(bytes.c_str(), bytes.size());
  }
  Ints shape;
  for (const nb::handle size : array.attr("shape")) shape.push_back(nb::cast<int64_t>(size));
  return StringTensor(std::move(shape), {texts.begin(), texts.end()});
}

// An array of objects, as ONNX Runtime gives.
Array ToTexts(const Tensor& tensor) {
  nb::list texts, shape;
  for (const std::string_view text : StringsOf(tensor))
    texts.append(nb::bytes(text.data(), text.size()).attr("decode")("utf-8", "replace"));
  for (const int64_t size : tensor.shape()) shape.append(size);
  return nb::borrow<Array>(
      nb::module_::import_("numpy").attr("array")(texts, "object").attr("reshape")(shape));
}

Tensor Over(const Dense& array, DType dtype) {
  const auto owner = std::make_shared<const Dense>(array);
  return Tensor::Share(dtype, {array.shape_ptr(), array.shape_ptr() + array.ndim()},
                       {owner, static_cast<const std::byte*>(array.data())}, array.nbytes());
}

// What is needed of NumPy on every run.
struct Numpy {
  nb::object empty;
  // In the order of kNative.
  std::vector<nb::object> dtypes;
};

// Never released. The GIL guards it, since a lock that is held over an import could deadlock.
const Numpy& TheNumpy() {
  static const Numpy* loaded = nullptr;
  if (loaded) return *loaded;
  const nb::module_ module = nb::module_::import_("numpy");
  Numpy numpy = {module.attr("empty"), {}};
  for (const DType dtype : kNative) numpy.dtypes.push_back(module.attr("dtype")(NumpyName(dtype)));
  loaded = new Numpy(std::move(numpy));
  return *loaded;
}

}  // namespace

Tensor ToTensor(nb::handle object) {
  Dense array;
  if (nb::try_cast(object, array, /*convert=*/false) &&
      reinterpret_cast<uintptr_t>(array.data()) % array.itemsize() == 0) {
    for (const DType dtype : kNative) {
      if (array.dtype() == DlpackType(dtype)) return Over(array, dtype);
    }
  }
  const nb::module_ numpy = nb::module_::import_("numpy");
  const nb::object given = numpy.attr("asarray")(object);
  const auto name = nb::cast<std::string>(given.attr("dtype").attr("name"));
  if (name == "object" || name.starts_with("str") || name.starts_with("bytes"))
    return FromTexts(given);
  const std::optional<DType> dtype = FromNumpyName(name);
  if (!dtype || !IsNumeric(*dtype))
    throw InvalidArgument("its elements are {}, not numbers or booleans", name);
  if (IsNarrow(*dtype)) {
    const Dense codes =
        nb::cast<Dense>(numpy.attr("require")(given, nb::none(), "C").attr("view")("uint8"));
    Tensor tensor = Tensor::Zeros(*dtype, {codes.shape_ptr(), codes.shape_ptr() + codes.ndim()});
    for (int64_t i = 0; i < tensor.size(); ++i) {
      SetPackedCode(tensor.mutable_bytes(), BitWidth(*dtype), i,
                    static_cast<const uint8_t*>(codes.data())[i]);
    }
    return tensor;
  }
  nb::object dense =
      numpy.attr("require")(given, given.attr("dtype").attr("newbyteorder")("="), "CA");
  if (dtype == DType::kBFloat16) dense = dense.attr("view")("uint16");
  return Over(nb::cast<Dense>(dense), *dtype);
}

DType ToDType(nb::handle object) {
  std::string name = nb::str(object).c_str();
  if (!nb::isinstance<nb::str>(object) && !object.is_none()) {
    try {
      name =
          nb::cast<std::string>(nb::module_::import_("numpy").attr("dtype")(object).attr("name"));
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_TypeError)) throw;
    }
  }
  const std::optional<DType> dtype = FromNumpyName(name);
  if (!dtype || dtype == DType::kUnknown) throw InvalidArgument("'{}' is no element type", name);
  return *dtype;
}

Array ToArray(const Tensor& tensor, bool writable) {
  if (tensor.dtype() == DType::kString) return ToTexts(tensor);
  if (IsNarrow(tensor.dtype())) {
    Tensor codes = Tensor::Allocate(DType::kUInt8, tensor.shape());
    for (int64_t i = 0; i < tensor.size(); ++i)
      codes.mutable_data<uint8_t>()[i] = PackedCode(tensor.bytes(), BitWidth(tensor.dtype()), i);
    const nb::object type =
        nb::module_::import_("ml_dtypes").attr(NumpyName(tensor.dtype()).c_str());
    return nb::borrow<Array>(ToArray(codes, writable).attr("view")(type));
  }
  const nb::dlpack::dtype dtype = DlpackType(tensor.dtype());
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  auto* kept = new Tensor(tensor);
  const nb::capsule owner(kept, [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  // NumPy wants an address even for no elements.
  void* data = tensor.size() == 0 ? static_cast<void*>(kept) : kept->mutable_bytes();
  nb::object array =
      nb::ndarray<nb::numpy>(data, shape.size(), shape.data(), owner, nullptr, dtype).cast();
  if (!writable) array.attr("setflags")("write"_a = false);
  if (tensor.dtype() == DType::kBFloat16)
    array = array.attr("view")(nb::module_::import_("ml_dtypes").attr("bfloat16"));
  return nb::borrow<Array>(array);
}

Array CopyToArray(const Tensor& tensor) {
  const auto place = std::ranges::find(kNative, tensor.dtype()) - kNative.begin();
  if (place == std::ssize(kNative)) return ToArray(tensor.Copy(), /*writable=*/true);
  const nb::object shape = nb::steal(PyTuple_New(tensor.rank()));
  for (int64_t axis = 0; axis < tensor.rank(); ++axis)
    PyTuple_SetItem(shape.ptr(), axis, nb::int_(tensor.shape()[axis]).release().ptr());
  const nb::object array = TheNumpy().empty(shape, TheNumpy().dtypes[place]);
  Py_buffer view;
  if (PyObject_GetBuffer(array.ptr(), &view, PyBUF_WRITABLE) != 0) throw nb::python_error();
  std::copy_n(tensor.bytes(), tensor.byte_size(), static_cast<std::byte*>(view.buf));
  PyBuffer_Release(&view);
  return nb::borrow<Array>(array);
}

}  // namespace tenon::python
