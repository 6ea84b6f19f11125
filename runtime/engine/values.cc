#include "runtime/engine/values.h"

#include <algorithm>
#include <array>
#include <utility>

#include "ir/strings.h"
#include "support/make_error.h"

namespace tenon::ort {
namespace {

// ONNX Runtime numbers its types as ONNX does, but for the order of these.
constexpr int kFirstReordered = ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2;
constexpr std::array kReordered = {DType::kUInt2, DType::kInt2, DType::kFloat8E8M0};

ONNXTensorElementDataType NumberOf(DType dtype) {
  const auto place = std::ranges::find(kReordered, dtype) - kReordered.begin();
  return static_cast<ONNXTensorElementDataType>(
      place < std::ssize(kReordered) ? kFirstReordered + place : static_cast<int>(dtype));
}

DType DTypeOf(int number) {
  const int place = number - kFirstReordered;
  return place >= 0 && place < std::ssize(kReordered) ? kReordered[place] : DTypeFromNumber(number);
}

std::pair<DType, Ints> TypeAndShape(const OrtValue* tensor) {
  const OrtApi& api = Api();
  if (TheRuntime().level >= kShapeReferenceLevel) {
    ONNXTensorElementDataType number = {};
    const int64_t* sizes = nullptr;
    const auto rank =
        Ask<size_t>(api.GetTensorElementTypeAndShapeDataReference, tensor, &number, &sizes);
    return {DTypeOf(number), Ints(sizes, sizes + rank)};
  }
  const auto info = Make(api.ReleaseTensorTypeAndShapeInfo, api.GetTensorTypeAndShape, tensor);
  Ints shape(Ask<size_t>(api.GetDimensionsCount, info.get()));
  Check(api.GetDimensions(info.get(), shape.data(), shape.size()));
  return {ElementType(info.get()), std::move(shape)};
}

Owned<OrtValue> LendTensor(const Tensor& tensor) {
  const OrtApi& api = Api();
  const auto type = NumberOf(tensor.dtype());
  const Ints& shape = tensor.shape();
  if (tensor.dtype() != DType::kString && tensor.size() > 0) {
    return Make(api.ReleaseValue, api.CreateTensorWithDataAsOrtValue, TheRuntime().host_memory,
                const_cast<std::byte*>(tensor.bytes()), tensor.byte_size(), shape.data(),
                shape.size(), type);
  }
  Owned<OrtValue> value = Make(api.ReleaseValue, api.CreateTensorAsOrtValue, TheRuntime().allocator,
                               shape.data(), shape.size(), type);
  if (tensor.size() == 0) return value;
  size_t index = 0;
  for (const std::string_view text : StringsOf(tensor)) {
    text.copy(
        Ask<char*>(api.GetResizedStringTensorElementBuffer, value.get(), index++, text.size()),
        text.size());
  }
  return value;
}

Owned<OrtValue> Compose(const std::vector<Owned<OrtValue>>& members, ONNXType kind) {
  if (members.empty()) throw Unimplemented("ONNX Runtime's C API takes no empty sequence");
  std::vector<const OrtValue*> pointers;
  pointers.reserve(members.size());
  for (const Owned<OrtValue>& member : members) pointers.push_back(member.get());
  return Make(Api().ReleaseValue, Api().CreateValue, pointers.data(), pointers.size(), kind);
}

Owned<OrtValue> LendMap(const TensorMap& map) {
  std::vector<Owned<OrtValue>> lists;
  lists.push_back(LendTensor(map.keys));
  lists.push_back(LendTensor(map.values));
  return Compose(lists, ONNX_TYPE_MAP);
}

Tensor CopyStrings(const OrtValue* value, Ints shape) {
  std::vector<std::string> strings(ElementCount(shape));
  for (size_t index = 0; index < strings.size(); ++index) {
    std::string& text = strings[index];
    text.resize(Ask<size_t>(Api().GetStringTensorElementLength, value, index));
    Check(Api().GetStringTensorElement(value, text.size(), index, text.data()));
  }
  return StringTensor(std::move(shape), {strings.begin(), strings.end()});
}

Tensor AdoptTensor(Owned<OrtValue> value, const std::shared_ptr<const void>& owner = {}) {
  const OrtApi& api = Api();
  auto [dtype, shape] = TypeAndShape(value.get());
  if (dtype == DType::kString) return CopyStrings(value.get(), std::move(shape));
  const size_t bytes = (ElementCount(shape) * BitWidth(dtype) + 7) / 8;
  if (bytes == 0) return Tensor::Allocate(dtype, std::move(shape));
  const auto* data = static_cast<std::byte*>(Ask<void*>(api.GetTensorMutableData, value.get()));
  const auto release = [held = value.release(), owner](const std::byte*) {
    Api().ReleaseValue(held);
  };
  return Tensor::Share(dtype, std::move(shape), {data, release}, bytes);
}

// A copy of an element of a sequence, or of a map's keys (0) or values (1).
Owned<OrtValue> Member(const OrtValue* value, size_t index) {
  return Make(Api().ReleaseValue, Api().GetValue, value, static_cast<int>(index),
              TheRuntime().allocator);
}

TensorMap CopyMap(const OrtValue* value) {
  return {AdoptTensor(Member(value, 0)), AdoptTensor(Member(value, 1))};
}

Datum CopySequence(const OrtValue* value) {
  const OrtApi& api = Api();
  const auto type = Make(api.ReleaseTypeInfo, api.GetTypeInfo, value);
  const auto element =
      Make(api.ReleaseTypeInfo, api.GetSequenceElementType,
           Ask<const OrtSequenceTypeInfo*>(api.CastTypeInfoToSequenceTypeInfo, type.get()));
  const auto count = Ask<size_t>(api.GetValueCount, value);
  if (const auto* tensor =
          Ask<const OrtTensorTypeAndShapeInfo*>(api.CastTypeInfoToTensorInfo, element.get())) {
    std::vector<Tensor> tensors(count);
    for (size_t index = 0; index < count; ++index)
      tensors[index] = AdoptTensor(Member(value, index));
    return Datum::Sequence(ElementType(tensor), std::move(tensors));
  }
  std::vector<TensorMap> maps(count);
  for (size_t index = 0; index < count; ++index) maps[index] = CopyMap(Member(value, index).get());
  return Datum::MapSequence(std::move(maps));
}

}  // namespace

DType ElementType(const OrtTensorTypeAndShapeInfo* info) {
  return DTypeOf(Ask<ONNXTensorElementDataType>(Api().GetTensorElementType, info));
}

Owned<OrtValue> Lend(const Datum& datum) {
  if (datum.IsTensor()) return LendTensor(datum.tensor());
  if (datum.IsMap()) return LendMap(datum.maps()[0]);
  std::vector<Owned<OrtValue>> members;
  if (datum.IsSequence()) {
    for (const Tensor& tensor : datum.sequence()) members.push_back(LendTensor(tensor));
  } else {
    for (const TensorMap& map : datum.maps()) members.push_back(LendMap(map));
  }
  return Compose(members, ONNX_TYPE_SEQUENCE);
}

Datum Adopt(Owned<OrtValue> value, const std::shared_ptr<const void>& owner) {
  if (!value || Ask<int>(Api().HasValue, value.get()) == 0) return {};
  switch (Ask<ONNXType>(Api().GetValueType, value.get())) {
    case ONNX_TYPE_TENSOR:
      return AdoptTensor(std::move(value), owner);
    case ONNX_TYPE_SEQUENCE:
      return CopySequence(value.get());
    case ONNX_TYPE_MAP:
      return Datum::Map(CopyMap(value.get()));
    default:
      throw Unimplemented("ONNX Runtime gives a sparse or opaque value, which tenon cannot hold");
  }
}

}  // namespace tenon::ort
