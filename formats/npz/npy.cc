#include "formats/npz/npy.h"

#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringRef.h>
#include <llvm/Support/ConvertUTF.h>
#include <llvm/Support/Endian.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "eval/indexing.h"
#include "ir/strings.h"
#include "ir/type.h"
#include "support/files.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon {
namespace {

constexpr llvm::StringLiteral kMagic = "\x93NUMPY";

constexpr std::array<std::pair<std::string_view, DType>, 12> kCodes = {{
    {"b1", DType::kBool},
    {"i1", DType::kInt8},
    {"i2", DType::kInt16},
    {"i4", DType::kInt32},
    {"i8", DType::kInt64},
    {"u1", DType::kUInt8},
    {"u2", DType::kUInt16},
    {"u4", DType::kUInt32},
    {"u8", DType::kUInt64},
    {"f2", DType::kFloat16},
    {"f4", DType::kFloat32},
    {"f8", DType::kFloat64},
}};

// The header is a Python dict: "{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }".
llvm::StringRef AfterKey(llvm::StringRef header, llvm::StringRef key) {
  if (!header.contains(key)) throw InvalidArgument("its header has no '{}'", std::string_view(key));
  return header.split(key).second.split(':').second.ltrim();
}

DType ParseCode(llvm::StringRef descr) {
  for (const auto& [code, dtype] : kCodes) {
    if (std::string_view(descr.substr(1)) == code) return dtype;
  }
  throw InvalidArgument("its elements are of type '{}', which is not a number or a boolean",
                        std::string_view(descr));
}

Ints ParseShape(llvm::StringRef tuple) {
  llvm::SmallVector<llvm::StringRef> items;
  tuple.substr(1).split(')').first.split(items, ',');
  Ints shape;
  for (const llvm::StringRef item : items) {
    if (!item.trim().empty() && item.trim().getAsInteger(10, shape.emplace_back())) {
      throw InvalidArgument("its shape has the size '{}'", std::string_view(item.trim()));
    }
  }
  CheckRankLimit(shape.size());
  return shape;
}

// NumPy gives each string the same number of code points, of four bytes each, and pads with zeros.
Tensor DecodeTexts(llvm::StringRef descr, const Ints& shape, llvm::StringRef data) {
  uint32_t length = 0;
  if (descr.substr(2).getAsInteger(10, length) || length == 0 ||
      static_cast<size_t>(ElementCount(shape)) > data.size() / sizeof(llvm::UTF32) / length) {
    throw InvalidArgument("its {} bytes are not {} strings of type '{}'", data.size(),
                          ToString(shape), std::string_view(descr));
  }
  std::vector<std::string> texts(ElementCount(shape));
  const char* next = data.data();
  for (std::string& text : texts) {
    for (uint32_t count = 0; count < length; ++count, next += sizeof(llvm::UTF32)) {
      std::array<char, UNI_MAX_UTF8_BYTES_PER_CODE_POINT> bytes = {};
      char* end = bytes.data();
      if (!llvm::ConvertCodePointToUTF8(llvm::support::endian::read32le(next), end))
        throw InvalidArgument("one of its strings is not Unicode");
      text.append(bytes.data(), end);
    }
    text.erase(text.find_last_not_of('\0') + 1);
  }
  return StringTensor(shape, {texts.begin(), texts.end()});
}

std::string WithHeader(std::string_view code, const Ints& shape, std::string_view data) {
  std::string sizes;
  for (const int64_t size : shape) sizes += Format("{}, ", size);
  std::string header =
      Format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}), }}", code, sizes);
  // Padded so that the data starts at a multiple of 64 bytes.
  const size_t before_header = kMagic.size() + 4;
  header.append(63 - (before_header + header.size()) % 64, ' ').push_back('\n');

  std::string bytes = kMagic.str();
  bytes += {1, 0, static_cast<char>(header.size() & 0xFF), static_cast<char>(header.size() >> 8)};
  bytes.append(header).append(data);
  return bytes;
}

std::string EncodeTexts(const Tensor& tensor) {
  std::vector<std::wstring> texts;
  size_t length = 1;
  for (const std::string_view text : StringsOf(tensor)) {
    if (!llvm::ConvertUTF8toWide(llvm::StringRef(text), texts.emplace_back()))
      throw InvalidArgument("one of its strings is not UTF-8");
    length = std::max(length, texts.back().size());
  }
  std::wstring all;
  for (const std::wstring& text : texts) all.append(text).append(length - text.size(), L'\0');
  return WithHeader(Format("U{}", length), tensor.shape(),
                    {reinterpret_cast<const char*>(all.data()), all.size() * sizeof(wchar_t)});
}

}  // namespace

Tensor DecodeNpy(std::string_view bytes) {
  llvm::StringRef rest = bytes;
  if (!rest.consume_front(kMagic) || rest.size() < 6)
    throw InvalidArgument("it is not a NumPy array");
  const size_t length_bytes = rest[0] == 1 ? 2 : 4;
  const size_t header_size = length_bytes == 2 ? llvm::support::endian::read16le(rest.data() + 2)
                                               : llvm::support::endian::read32le(rest.data() + 2);
  const llvm::StringRef header = rest.substr(2 + length_bytes, header_size);
  const llvm::StringRef data = rest.substr(2 + length_bytes + header_size);

  const llvm::StringRef descr =
      AfterKey(header, "descr").substr(1).take_until([](char c) { return c == '\'' || c == '"'; });
  const bool fortran = AfterKey(header, "fortran_order").starts_with("True");
  Ints shape = ParseShape(AfterKey(header, "shape"));
  if (descr.starts_with("<U") && !fortran) return DecodeTexts(descr, shape, data);
  const DType dtype = ParseCode(descr);
  const size_t width = ByteWidth(dtype);
  if (static_cast<size_t>(ElementCount(shape)) > data.size() / width) {
    throw InvalidArgument("it is cut short: {} bytes cannot hold {}{}", data.size(),
                          ToString(dtype), ToString(shape));
  }

  if (fortran) std::reverse(shape.begin(), shape.end());
  Tensor tensor = Tensor::Allocate(dtype, shape);
  std::byte* const first = tensor.mutable_bytes();
  std::copy_n(reinterpret_cast<const std::byte*>(data.data()), tensor.byte_size(), first);
  if (descr.starts_with(">")) {
    for (size_t at = 0; at < tensor.byte_size(); at += width)
      std::reverse(first + at, first + at + width);
  }
  // Any byte but 0 is true in a file; only 1 is in C++.
  if (dtype == DType::kBool)
    std::replace_if(
        first, first + tensor.byte_size(), [](std::byte b) { return b > std::byte{1}; },
        std::byte{1});
  if (!fortran) return tensor;
  Ints reversed(shape.size());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  return Transposed(tensor, reversed);
}

Tensor ReadNpy(const std::string& path) {
  const MappedFile file = MapFile(path);
  try {
    return DecodeNpy(file.text());
  } catch (const Error& error) {
    throw error.At(path);
  }
}

std::string EncodeNpy(const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  if (dtype == DType::kString) return EncodeTexts(tensor);
  if (dtype == DType::kBFloat16 || IsNarrowFloat(dtype))
    return EncodeNpy(tensor.Cast(DType::kFloat32));
  if (IsNarrow(dtype))
    return EncodeNpy(tensor.Cast(Lowest(dtype) < 0 ? DType::kInt8 : DType::kUInt8));
  const auto code = std::find_if(kCodes.begin(), kCodes.end(),
                                 [&](const auto& entry) { return entry.second == tensor.dtype(); });
  if (code == kCodes.end()) throw Unimplemented("NumPy has no type {}", ToString(tensor.dtype()));
  return WithHeader(code->first, tensor.shape(),
                    {reinterpret_cast<const char*>(tensor.bytes()), tensor.byte_size()});
}

}  // namespace tenon
