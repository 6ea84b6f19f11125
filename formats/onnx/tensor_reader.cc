#include "formats/onnx/tensor_reader.h"

#include <llvm/ADT/SmallString.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Path.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <optional>
#include <utility>

#include "formats/onnx/mapped_pages.h"
#include "formats/onnx/wire.h"
#include "ir/strings.h"
#include "ir/type.h"
#include "support/job_files.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon::onnx_format {
namespace {

namespace fs = llvm::sys::fs;
namespace paths = llvm::sys::path;

constexpr size_t kMinSharedBytes = 4096;
// Of all a model's sparse tensors.
constexpr size_t kMaxDenseBytes = size_t{1} << 30U;

struct DenseFields {
  DType dtype = DType::kUnknown;
  Ints shape;
  std::optional<std::string_view> raw;
  // The pieces of float_data or double_data, which are laid out as raw data is.
  Names floats;
  Ints integers;
  Names strings;
  bool external = false;
  std::map<std::string_view, std::string_view> external_data;
};

DenseFields Split(std::string_view encoded) {
  DenseFields parts;
  for (const Field& field : Fields(encoded)) {
    switch (field.number) {
      case onnx::TensorProto::kDimsFieldNumber:
        field.AppendInts(parts.shape);
        break;
      case onnx::TensorProto::kDataTypeFieldNumber:
        parts.dtype = DTypeFromNumber(field.Int());
        break;
      case onnx::TensorProto::kRawDataFieldNumber:
        parts.raw = field.Bytes();
        break;
      case onnx::TensorProto::kFloatDataFieldNumber:
      case onnx::TensorProto::kDoubleDataFieldNumber:
        parts.floats.push_back(
            field.FixedWidth(field.number == onnx::TensorProto::kFloatDataFieldNumber ? 4 : 8));
        break;
      case onnx::TensorProto::kInt32DataFieldNumber:
      case onnx::TensorProto::kInt64DataFieldNumber:
      case onnx::TensorProto::kUint64DataFieldNumber:
        field.AppendInts(parts.integers);
        break;
      case onnx::TensorProto::kStringDataFieldNumber:
        parts.strings.push_back(field.Bytes());
        break;
      case onnx::TensorProto::kDataLocationFieldNumber:
        parts.external = field.Int() != 0;
        break;
      case onnx::TensorProto::kExternalDataFieldNumber: {
        std::string_view key;
        std::string_view value;
        for (const Field& part : Fields(field.Bytes())) {
          (part.number == onnx::StringStringEntryProto::kKeyFieldNumber ? key : value) =
              part.Bytes();
        }
        parts.external_data[key] = value;
        break;
      }
      default:
        break;
    }
  }
  if (parts.dtype == DType::kUnknown) throw InvalidArgument("it has no element type");
  CheckRankLimit(parts.shape.size());
  return parts;
}

size_t ByteSize(DType dtype, const Ints& shape) {
  uint64_t bits = 0;
  if (__builtin_mul_overflow(ElementCount(shape), BitWidth(dtype), &bits)) {
    throw InvalidArgument("its shape {} is impossibly large", ToString(shape));
  }
  return bits / 8 + (bits % 8 != 0 ? 1 : 0);
}

void ExpectSize(const DenseFields& parts, size_t found, size_t needed, std::string_view unit) {
  if (found == needed) return;
  throw InvalidArgument("it holds {} {} where {}{} needs {}", found, unit, ToString(parts.dtype),
                        ToString(parts.shape), needed);
}

bool Holds(const MappedFile& file, std::string_view bytes) {
  return reinterpret_cast<uintptr_t>(bytes.data()) - reinterpret_cast<uintptr_t>(file.data.get()) <
         file.size;
}

// `bytes` may or may not lie in `file`.
Tensor FromBytes(const DenseFields& parts, std::string_view bytes, const MappedFile& file) {
  ExpectSize(parts, bytes.size(), ByteSize(parts.dtype, parts.shape), "bytes");
  const bool mapped = bytes.size() >= kMinSharedBytes && Holds(file, bytes) && MayShare(file);
  const size_t alignment = std::max(BitWidth(parts.dtype) / 8, 1);
  const bool aligned = reinterpret_cast<uintptr_t>(bytes.data()) % alignment == 0;
  if (mapped && aligned && parts.dtype != DType::kBool) {
    return Tensor::Share(parts.dtype, parts.shape, ShareMapped(file, bytes), bytes.size());
  }
  Tensor tensor = Tensor::Allocate(parts.dtype, parts.shape);
  char* end = reinterpret_cast<char*>(tensor.mutable_bytes());
  Stream(bytes, [&](std::string_view piece) { end += piece.copy(end, piece.size()); });
  return tensor;
}

// Each integer holds an element's bits, or a whole byte of a packed type.
Tensor FromIntegers(const DenseFields& parts) {
  const size_t width = std::clamp(BitWidth(parts.dtype) / 8, 1, 8);
  ExpectSize(parts, parts.integers.size(), ByteSize(parts.dtype, parts.shape) / width, "values");
  Tensor tensor = Tensor::Allocate(parts.dtype, parts.shape);
  for (size_t i = 0; i < parts.integers.size(); ++i) {
    std::memcpy(tensor.mutable_bytes() + i * width, &parts.integers[i], width);
  }
  return tensor;
}

std::string_view ExternalBytes(DenseFields& parts, const MappedFile& file) {
  const auto number = [&](std::string_view key) {
    const llvm::StringRef text = parts.external_data[key];
    uint64_t value = 0;
    if (!text.empty() && text.getAsInteger(10, value)) {
      throw InvalidArgument("its external data has the {} '{}'", key, text.str());
    }
    return value;
  };
  const uint64_t offset = number("offset");
  uint64_t length = number("length");
  if (length == 0) length = ByteSize(parts.dtype, parts.shape);
  if (offset > file.size || length > file.size - offset) {
    throw InvalidArgument("its {} bytes at offset {} lie past the end of '{}', which has {}",
                          length, offset, parts.external_data["location"], file.size);
  }
  return file.text().substr(offset, length);
}

std::string RealPath(const std::string& path) {
  llvm::SmallString<256> real;
  if (const std::error_code code = fs::real_path(path, real)) throw FileError(code, "open", path);
  return real.str().str();
}

// The file that `location` names for the model at `model_path`, if the model may read it.
std::string ResolveDataPath(const std::string& model_path, const std::string& location) {
  if (location.empty() || location.find('\0') != std::string::npos) {
    throw InvalidArgument("its external data has no usable location");
  }
  const Error refusal =
      PermissionDenied("its external data '{}' lies outside the model's folder", location);
  llvm::SmallString<256> relative(location);
  paths::remove_dots(relative, /*remove_dot_dot=*/true);
  if (paths::is_absolute(location) || (!relative.empty() && *paths::begin(relative) == "..")) {
    throw Error(refusal);
  }
  const llvm::StringRef parent = paths::parent_path(model_path);
  const std::string folder = RealPath(parent.empty() ? "." : parent.str());
  const std::string real = RealPath(folder + "/" + location);
  const bool inside = real.starts_with(folder.ends_with('/') ? folder : folder + "/");
  // Content-addressed caches link both the model and its data into one folder of blobs.
  if (!inside && paths::parent_path(real) != paths::parent_path(RealPath(model_path))) {
    throw Error(refusal);
  }
  if (!fs::is_regular_file(real)) {
    throw InvalidArgument("its external data '{}' is not a regular file", location);
  }
  return parent.empty() ? location : Format("{}/{}", parent.str(), location);
}

// The row-major position of each value. `indices` holds either those, or a row of coordinates each.
Ints SparsePositions(const Tensor& indices, int64_t count, const Ints& shape) {
  const Ints extents = indices.rank() == 2 ? shape : Ints{ElementCount(shape)};
  const Ints coordinates = indices.ToInts();
  if (coordinates.size() != count * extents.size()) {
    throw InvalidArgument("it has {} values but indices of shape {}", count,
                          ToString(indices.shape()));
  }
  Ints positions(count, 0);
  for (size_t i = 0; i < coordinates.size(); ++i) {
    const int64_t extent = extents[i % extents.size()];
    if (coordinates[i] < 0 || coordinates[i] >= extent) {
      throw InvalidArgument("its index {} is outside {}", coordinates[i], ToString(shape));
    }
    int64_t& position = positions[i / extents.size()];
    position = position * extent + coordinates[i];
  }
  return positions;
}

}  // namespace

TensorReader::TensorReader(std::string path, MappedFile file)
    : path_(std::move(path)), file_(std::move(file)) {}

Tensor TensorReader::Read(const TensorProto& proto) const {
  try {
    Tensor tensor = proto.sparse ? ReadSparse(proto.encoded) : ReadDense(proto.encoded);
    if (tensor.dtype() == DType::kBool) {
      // Any byte but 0 is true in a file; only 1 is in C++.
      std::byte* bytes = tensor.mutable_bytes();
      for (int64_t i = 0; i < tensor.size(); ++i) {
        if (bytes[i] > std::byte{1}) bytes[i] = std::byte{1};
      }
    }
    return tensor;
  } catch (const Error& error) {
    throw error.At(proto.name.empty() ? "tensor" : Format("tensor '{}'", proto.name));
  }
}

Tensor TensorReader::ReadDense(std::string_view encoded) const {
  DenseFields parts = Split(encoded);
  if (parts.dtype == DType::kString) {
    ExpectSize(parts, parts.strings.size(), ElementCount(parts.shape), "strings");
    return StringTensor(parts.shape, parts.strings);
  }
  if (parts.external) {
    const MappedFile& file = DataFile(std::string(parts.external_data["location"]));
    if (file_.data) return FromBytes(parts, ExternalBytes(parts, file), file);
    const std::scoped_lock lock(mutex_);
    Tensor& kept = external_tensors_[std::string(encoded)];
    if (!kept.defined()) kept = FromBytes(parts, ExternalBytes(parts, file), file);
    return kept;
  }
  const bool typed = !parts.floats.empty() || !parts.integers.empty();
  if (parts.raw && !(parts.raw->empty() && typed)) return FromBytes(parts, *parts.raw, file_);
  if (parts.dtype != DType::kFloat32 && parts.dtype != DType::kFloat64 &&
      parts.dtype != DType::kComplex64 && parts.dtype != DType::kComplex128) {
    return FromIntegers(parts);
  }
  if (parts.floats.size() == 1) return FromBytes(parts, parts.floats.front(), file_);
  std::string joined;
  for (const std::string_view piece : parts.floats) joined += piece;
  return FromBytes(parts, joined, {});
}

Tensor TensorReader::ReadSparse(std::string_view encoded) const {
  Tensor values;
  Tensor indices = Tensor::OfInts({});
  Ints shape;
  for (const Field& field : Fields(encoded)) {
    if (field.number == onnx::SparseTensorProto::kValuesFieldNumber)
      values = ReadDense(field.Bytes());
    if (field.number == onnx::SparseTensorProto::kIndicesFieldNumber)
      indices = ReadDense(field.Bytes());
    if (field.number == onnx::SparseTensorProto::kDimsFieldNumber) field.AppendInts(shape);
  }
  if (!values.defined()) throw InvalidArgument("it has no values");
  CheckRankLimit(shape.size());
  const size_t width = ByteWidth(values.dtype());
  const size_t size = ByteSize(values.dtype(), shape);
  if (size > kMaxDenseBytes || (dense_bytes_ += size) > kMaxDenseBytes) {
    throw ResourceExhausted("its shape is {}, and a model's sparse tensors may take {} when dense",
                            ToString(shape), FormatBytes(kMaxDenseBytes));
  }
  const Ints positions = SparsePositions(indices, values.size(), shape);
  // calloc's pages cost nothing until they are written.
  const std::shared_ptr<std::byte> bytes(static_cast<std::byte*>(std::calloc(size + 1, 1)),
                                         std::free);
  if (!bytes) throw ResourceExhausted("out of memory for its {}", FormatBytes(size));
  Tensor dense = Tensor::Share(values.dtype(), shape, bytes, size);
  for (size_t i = 0; i < positions.size(); ++i) {
    std::memcpy(dense.mutable_bytes() + positions[i] * width, values.bytes() + i * width, width);
  }
  return dense;
}

const MappedFile& TensorReader::DataFile(const std::string& location) const {
  if (path_.empty()) {
    throw InvalidArgument("its data is in '{}', but the model was not read from a file", location)
        .WithHint("Give the model's path, or load its external data first.");
  }
  const std::scoped_lock lock(mutex_);
  auto found = data_files_.find(location);
  if (found == data_files_.end()) {
    const std::string path = ResolveDataPath(path_, location);
    found = data_files_.emplace(location, MapWeights(path)).first;
    if (JobFiles::Current()) JobFiles::Current()->MarkExternalData(path);
  }
  return found->second;
}

}  // namespace tenon::onnx_format
