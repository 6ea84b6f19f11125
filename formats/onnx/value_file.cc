#include "formats/onnx/value_file.h"

#include <onnx/onnx-data.pb.h>

#include <utility>
#include <vector>

#include "formats/onnx/tensor_reader.h"
#include "formats/onnx/wire.h"
#include "support/files.h"
#include "support/make_error.h"

namespace tenon {
namespace {

using onnx_format::Field;
using onnx_format::Fields;

using Optional = onnx::OptionalProto;
using Sequence = onnx::SequenceProto;

Datum Decode(std::string_view bytes, Type type, const onnx_format::TensorReader& reader) {
  if (std::exchange(type.optional, false)) {
    const uint64_t held =
        type.IsTensor() ? Optional::kTensorValueFieldNumber : Optional::kSequenceValueFieldNumber;
    for (const Field& field : Fields(bytes)) {
      if (field.number == held) return Decode(field.Bytes(), type, reader);
    }
    return {};
  }
  if (type.IsTensor()) return reader.Read(onnx_format::ParseTensor(bytes));
  std::vector<Tensor> tensors;
  for (const Field& field : Fields(bytes)) {
    if (field.number == Sequence::kTensorValuesFieldNumber) {
      tensors.push_back(reader.Read(onnx_format::ParseTensor(field.Bytes())));
    } else if (field.number >= Sequence::kSparseTensorValuesFieldNumber &&
               field.number <= Sequence::kOptionalValuesFieldNumber) {
      throw Unimplemented("it is a sequence of something other than tensors");
    }
  }
  const DType dtype = tensors.empty() ? type.dtype : tensors.front().dtype();
  return Datum::Sequence(dtype, std::move(tensors));
}

}  // namespace

Datum ReadOnnxValue(const std::string& path, const Type& type) {
  const MappedFile file = MapFile(path);
  try {
    if (type.kind == Type::Kind::kUnknown) throw Unimplemented("the value's type is unknown");
    return Decode(file.text(), type, onnx_format::TensorReader(path, file));
  } catch (const Error& error) {
    throw error.At(Format("cannot read '{}'", path));
  }
}

}  // namespace tenon
