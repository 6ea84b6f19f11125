#include "formats/onnx/wire.h"

#include <bit>
#include <cstring>

#include "support/make_error.h"

namespace tenon::onnx_format {
namespace {

static_assert(std::endian::native == std::endian::little, "ONNX data is little-endian");

constexpr size_t kMinSplicedBytes = 4096;

Error Malformed(std::string_view cause) {
  return InvalidArgument("the data is cut short, damaged or not ONNX: {}", cause);
}

uint64_t TakeVarint(std::string_view& bytes) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    value |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return value;
  }
  throw Malformed("a number has no end");
}

std::string_view Take(std::string_view& bytes, uint64_t size) {
  if (size > bytes.size()) {
    throw Malformed(Format("a field of {} bytes starts where {} are left", size, bytes.size()));
  }
  const std::string_view taken = bytes.substr(0, size);
  bytes.remove_prefix(size);
  return taken;
}

void Expect(const Field& field, bool right_type) {
  if (!right_type) throw Malformed(Format("field {} is of the wrong kind", field.number));
}

}  // namespace

int64_t Field::Int() const {
  Expect(*this, type == WireType::kVarint);
  return static_cast<int64_t>(varint);
}

float Field::Float() const {
  Expect(*this, type == WireType::kFixed32);
  float value = 0;
  std::memcpy(&value, payload.data(), sizeof value);
  return value;
}

std::string_view Field::Bytes() const {
  Expect(*this, type == WireType::kBytes);
  return payload;
}

void Field::AppendInts(Ints& values) const {
  if (type == WireType::kVarint) return values.push_back(Int());
  for (std::string_view rest = Bytes(); !rest.empty();) {
    values.push_back(static_cast<int64_t>(TakeVarint(rest)));
  }
}

std::string_view Field::FixedWidth(size_t width) const {
  Expect(*this, type != WireType::kVarint && payload.size() % width == 0);
  return payload;
}

Fields& Fields::operator++() {
  field_ = {};
  if (rest_.empty()) return *this;
  const char* start = rest_.data();
  const uint64_t tag = TakeVarint(rest_);
  field_.number = tag >> 3U;
  field_.type = static_cast<WireType>(tag & 7U);
  if (field_.number == 0) throw Malformed("a field has no number");
  switch (field_.type) {
    case WireType::kVarint:
      field_.varint = TakeVarint(rest_);
      break;
    case WireType::kFixed64:
      field_.payload = Take(rest_, 8);
      break;
    case WireType::kFixed32:
      field_.payload = Take(rest_, 4);
      break;
    case WireType::kBytes:
      field_.payload = Take(rest_, TakeVarint(rest_));
      break;
    default:
      Expect(field_, false);
  }
  field_.encoded = {start, rest_.data()};
  return *this;
}

void Message::Varint(uint64_t value) {
  for (; value >= 0x80; value >>= 7U) text_.push_back(static_cast<char>(value | 0x80U));
  text_.push_back(static_cast<char>(value));
}

void Message::Tag(int number, WireType type) {
  Varint(static_cast<uint64_t>(number) << 3U | static_cast<uint64_t>(type));
}

Message& Message::Int(int number, int64_t value) {
  Tag(number, WireType::kVarint);
  Varint(static_cast<uint64_t>(value));
  return *this;
}

Message& Message::Float(int number, float value) {
  Tag(number, WireType::kFixed32);
  return Append({reinterpret_cast<const char*>(&value), sizeof value});
}

Message& Message::Bytes(int number, std::string_view value) {
  Tag(number, WireType::kBytes);
  Varint(value.size());
  return Append(value);
}

Message& Message::TensorBytes(int number, const Tensor& tensor) {
  if (tensor.byte_size() < kMinSplicedBytes) return Bytes(number, BytesOf(tensor));
  Tag(number, WireType::kBytes);
  Varint(tensor.byte_size());
  splices_.push_back({text_.size(), tensor});
  spliced_size_ += tensor.byte_size();
  return *this;
}

Message& Message::Nested(int number, const Message& message) {
  Tag(number, WireType::kBytes);
  Varint(message.size());
  for (const Splice& splice : message.splices_) {
    splices_.push_back({text_.size() + splice.position, splice.tensor});
  }
  spliced_size_ += message.spliced_size_;
  return Append(message.text_);
}

Message& Message::Append(std::string_view fields) {
  text_ += fields;
  return *this;
}

void Message::WriteTo(const std::function<void(std::string_view)>& write) const {
  const std::string_view text = text_;
  size_t written = 0;
  for (const Splice& splice : splices_) {
    write(text.substr(written, splice.position - written));
    write(BytesOf(splice.tensor));
    written = splice.position;
  }
  write(text.substr(written));
}

std::string Message::ToString() const {
  std::string bytes;
  bytes.reserve(size());
  WriteTo([&](std::string_view part) { bytes += part; });
  return bytes;
}

}  // namespace tenon::onnx_format
