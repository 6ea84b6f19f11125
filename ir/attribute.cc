#include "ir/attribute.h"

#include <llvm/Support/xxhash.h>

#include <algorithm>
#include <array>

#include "support/make_error.h"
#include "support/text.h"

namespace tenon {
namespace {

template <typename T, typename Variant>
const T& Get(const Variant& value, Attribute::Kind wanted) {
  if (const T* held = std::get_if<T>(&value)) return *held;
  throw InvalidArgument("an attribute is {}, but should be {}",
                        ToString(static_cast<Attribute::Kind>(value.index())), ToString(wanted));
}

template <typename T>
std::string BytesOf(const T* values, size_t count) {
  return {reinterpret_cast<const char*>(values), count * sizeof(T)};
}

// Equal for equal attributes of one kind, and only for them. Not for tensors, which may be large.
std::string Encode(const Attribute& attribute) {
  switch (attribute.kind()) {
    case Attribute::Kind::kInts:
      return BytesOf(attribute.AsInts().data(), attribute.AsInts().size());
    case Attribute::Kind::kFloats:
      return BytesOf(attribute.AsFloats().data(), attribute.AsFloats().size());
    case Attribute::Kind::kOpaque:
      return attribute.AsOpaque().bytes;
    default:
      return ToString(attribute);
  }
}

template <typename T>
std::string ListText(const std::vector<T>& values) {
  std::vector<std::string> parts;
  for (const T& value : values) parts.push_back(ToString(Attribute(value)));
  return "[" + Join(parts) + "]";
}

}  // namespace

Attribute::Attribute(const char* value) : value_(std::string(value)) {}
Attribute::Attribute(std::string value) : value_(std::move(value)) {}
Attribute::Attribute(Ints value) : value_(std::move(value)) {}
Attribute::Attribute(std::vector<float> value) : value_(std::move(value)) {}
Attribute::Attribute(std::vector<std::string> value) : value_(std::move(value)) {}
Attribute::Attribute(Tensor value) : value_(std::move(value)) {}
Attribute::Attribute(OpaqueAttribute value) : value_(std::move(value)) {}
Attribute::Attribute(const Attribute& other) = default;
Attribute::Attribute(Attribute&& other) noexcept = default;
Attribute& Attribute::operator=(const Attribute& other) = default;
Attribute& Attribute::operator=(Attribute&& other) noexcept = default;
Attribute::~Attribute() = default;

int64_t Attribute::AsInt() const { return Get<int64_t>(value_, Kind::kInt); }
float Attribute::AsFloat() const { return Get<float>(value_, Kind::kFloat); }
const std::string& Attribute::AsString() const { return Get<std::string>(value_, Kind::kString); }
const Ints& Attribute::AsInts() const { return Get<Ints>(value_, Kind::kInts); }
const Tensor& Attribute::AsTensor() const { return Get<Tensor>(value_, Kind::kTensor); }

const std::vector<float>& Attribute::AsFloats() const {
  return Get<std::vector<float>>(value_, Kind::kFloats);
}

const std::vector<std::string>& Attribute::AsStrings() const {
  return Get<std::vector<std::string>>(value_, Kind::kStrings);
}

const OpaqueAttribute& Attribute::AsOpaque() const {
  return Get<OpaqueAttribute>(value_, Kind::kOpaque);
}

bool Attribute::operator==(const Attribute& other) const {
  if (kind() != other.kind()) return false;
  if (kind() == Kind::kInt) return AsInt() == other.AsInt();
  return kind() == Kind::kTensor ? AsTensor() == other.AsTensor() : Encode(*this) == Encode(other);
}

uint64_t Attribute::Hash() const {
  return kind() == Kind::kTensor ? AsTensor().Hash() : llvm::xxh3_64bits(Encode(*this));
}

std::string_view ToString(Attribute::Kind kind) {
  static constexpr std::array<std::string_view, 8> kNames = {
      "an integer",       "a float",           "a string", "a list of integers",
      "a list of floats", "a list of strings", "a tensor", "of a kind that is only carried"};
  return kNames.at(static_cast<size_t>(kind));
}

std::string ToString(const Attribute& attribute) {
  switch (attribute.kind()) {
    case Attribute::Kind::kInt:
      return Format("{}", attribute.AsInt());
    case Attribute::Kind::kFloat:
      return Format("{}", attribute.AsFloat());
    case Attribute::Kind::kString:
      return Format("{:?}", attribute.AsString());
    case Attribute::Kind::kInts:
      return ToString(attribute.AsInts());
    case Attribute::Kind::kFloats:
      return ListText(attribute.AsFloats());
    case Attribute::Kind::kStrings:
      return ListText(attribute.AsStrings());
    case Attribute::Kind::kTensor:
      return ToString(attribute.AsTensor());
    case Attribute::Kind::kOpaque:
      return Format("<{} bytes>", attribute.AsOpaque().bytes.size());
  }
  return {};
}

Attributes::Attributes(std::initializer_list<Entry> entries) {
  for (const auto& [name, value] : entries) Set(name, value);
}

const Attribute* Attributes::Find(std::string_view name) const {
  for (const auto& [key, value] : entries_) {
    if (key == name) return &value;
  }
  return nullptr;
}

void Attributes::Set(std::string name, Attribute value) {
  const auto place = std::partition_point(entries_.begin(), entries_.end(),
                                          [&](const Entry& entry) { return entry.first < name; });
  if (place != entries_.end() && place->first == name) {
    place->second = std::move(value);
  } else {
    entries_.emplace(place, std::move(name), std::move(value));
  }
}

void Attributes::Erase(std::string_view name) {
  std::erase_if(entries_, [&](const Entry& entry) { return entry.first == name; });
}

Attributes Attributes::With(const Attributes& changes) const {
  Attributes changed = *this;
  for (const auto& [name, value] : changes) changed.Set(name, value);
  return changed;
}

bool Attributes::operator==(const Attributes& other) const { return entries_ == other.entries_; }

}  // namespace tenon
