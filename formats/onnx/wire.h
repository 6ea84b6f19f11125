// Protocol Buffers' wire format. Generated message classes copy every byte string in and out; these
// read weights where they lie in a mapped file, and write them from where they lie in memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/tensor.h"

namespace tenon::onnx_format {

enum class WireType : std::uint8_t { kVarint = 0, kFixed64 = 1, kBytes = 2, kFixed32 = 5 };

// One field of a message. Accessors throw InvalidArgument if it is of another wire type.
struct Field {
  uint64_t number = 0;
  WireType type = WireType::kVarint;
  uint64_t varint = 0;
  std::string_view payload;
  // Tag and all. Such strings can be concatenated into a message.
  std::string_view encoded;

  int64_t Int() const;
  float Float() const;
  std::string_view Bytes() const;
  // These two read a repeated field, packed or not.
  void AppendInts(Ints& values) const;
  std::string_view FixedWidth(size_t width) const;
};

// A range over a message's fields. Throws InvalidArgument on reaching bytes that are not a field.
class Fields {
 public:
  struct End {};

  explicit Fields(std::string_view message) : rest_(message) { ++*this; }

  Fields begin() const { return *this; }
  static End end() { return {}; }
  bool operator==(End) const { return field_.number == 0; }
  const Field& operator*() const { return field_; }
  Fields& operator++();

 private:
  std::string_view rest_;
  Field field_;
};

// A message under construction, which refers to large tensors' bytes and does not hold them.
class Message {
 public:
  Message& Int(int number, int64_t value);
  Message& Float(int number, float value);
  Message& Bytes(int number, std::string_view value);
  Message& TensorBytes(int number, const Tensor& tensor);
  Message& Nested(int number, const Message& message);
  // Appends fields that are already encoded.
  Message& Append(std::string_view fields);

  size_t size() const { return text_.size() + spliced_size_; }
  void WriteTo(const std::function<void(std::string_view)>& write) const;
  std::string ToString() const;

 private:
  struct Splice {
    size_t position;
    Tensor tensor;
  };

  void Varint(uint64_t value);
  void Tag(int number, WireType type);

  std::string text_;
  std::vector<Splice> splices_;
  size_t spliced_size_ = 0;
};

inline std::string_view BytesOf(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.bytes()), tensor.byte_size()};
}

}  // namespace tenon::onnx_format
