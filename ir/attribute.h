#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "ir/tensor.h"

namespace tenon {

// An attribute of a kind that no pass reads, in its file format's own encoding.
struct OpaqueAttribute {
  std::string bytes;
};

// A node's compile-time parameter. Nested graphs are not attributes: see Node::bodies.
class Attribute {
 public:
  // In the order of the alternatives of `value_`.
  enum class Kind : std::uint8_t {
    kInt,
    kFloat,
    kString,
    kInts,
    kFloats,
    kStrings,
    kTensor,
    kOpaque,
  };

  // NOLINTBEGIN(google-explicit-constructor): so that `{{"axis", 1}}` reads as it should.
  template <std::integral T>
  Attribute(T value) : value_(static_cast<int64_t>(value)) {}
  template <std::floating_point T>
  Attribute(T value) : value_(static_cast<float>(value)) {}
  Attribute(DType value) : value_(static_cast<int64_t>(value)) {}
  Attribute(const char* value);
  Attribute(std::string value);
  Attribute(Ints value);
  Attribute(std::vector<float> value);
  Attribute(std::vector<std::string> value);
  Attribute(Tensor value);
  Attribute(OpaqueAttribute value);
  // NOLINTEND(google-explicit-constructor)

  // Out of line, to keep the variant's visitors out of every file that holds an Attribute.
  Attribute(const Attribute& other);
  Attribute(Attribute&& other) noexcept;
  Attribute& operator=(const Attribute& other);
  Attribute& operator=(Attribute&& other) noexcept;
  ~Attribute();

  Kind kind() const { return static_cast<Kind>(value_.index()); }

  // Each throws InvalidArgument if the attribute is of another kind.
  int64_t AsInt() const;
  float AsFloat() const;
  const std::string& AsString() const;
  const Ints& AsInts() const;
  const std::vector<float>& AsFloats() const;
  const std::vector<std::string>& AsStrings() const;
  const Tensor& AsTensor() const;
  const OpaqueAttribute& AsOpaque() const;

  // Floats compare by their bits.
  bool operator==(const Attribute& other) const;
  uint64_t Hash() const;

 private:
  std::variant<int64_t, float, std::string, Ints, std::vector<float>, std::vector<std::string>,
               Tensor, OpaqueAttribute>
      value_;
};

std::string_view ToString(Attribute::Kind kind);
std::string ToString(const Attribute& attribute);

// Attributes by name, in order of name.
class Attributes {
 public:
  using Entry = std::pair<std::string, Attribute>;

  Attributes() = default;
  Attributes(std::initializer_list<Entry> entries);

  const Attribute* Find(std::string_view name) const;
  void Set(std::string name, Attribute value);
  void Erase(std::string_view name);
  // A copy, with `changes` set on it.
  Attributes With(const Attributes& changes) const;

  bool empty() const { return entries_.empty(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }
  bool operator==(const Attributes& other) const;

 private:
  std::vector<Entry> entries_;
};

}  // namespace tenon
