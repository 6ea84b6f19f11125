// The encodings of the narrow types, and how codes of less than a byte are packed. To pack or
// unpack a whole tensor, use Tensor::Cast.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "ir/dtype.h"

namespace tenon {

// Code `index` of those that `bytes` holds, `bits` each. A byte's first code is in its lowest bits.
inline uint8_t PackedCode(const std::byte* bytes, int bits, int64_t index) {
  const auto at = static_cast<uint64_t>(index * bits);
  return static_cast<uint8_t>(bytes[at / 8] >> (at % 8)) & ((1U << bits) - 1);
}

// Stores the low `bits` of `code`.
inline void SetPackedCode(std::byte* bytes, int bits, int64_t index, uint8_t code) {
  const auto at = static_cast<uint64_t>(index * bits);
  const auto mask = static_cast<std::byte>(((1U << bits) - 1) << (at % 8));
  bytes[at / 8] = (bytes[at / 8] & ~mask) | (static_cast<std::byte>(code) << (at % 8) & mask);
}

// The attributes of ONNX's Cast.
struct NarrowRounding {
  enum class Mode : std::uint8_t { kUp, kDown, kNearest };

  // Whether what is too large for a float8 becomes its largest number, or else infinity or NaN.
  bool saturate = true;
  // For float8e8m0. The other floats round to the nearest, and ties to even.
  Mode mode = Mode::kUp;
};

// Converts between the codes of one narrow type and numbers.
class NarrowCodes {
 public:
  static const NarrowCodes& Of(DType dtype);

  double Decode(uint8_t code) const { return values_[code]; }
  // An integer is rounded as in ONNX Runtime, with ties away from zero, and keeps its low bits.
  uint8_t Encode(double value, NarrowRounding rounding = {}) const;
  // Encodes `values` as the elements of a tensor that has these bytes.
  void Pack(std::span<const double> values, NarrowRounding rounding, std::byte* bytes) const;
  double lowest() const { return lowest_; }
  double highest() const { return highest_; }

 private:
  explicit NarrowCodes(DType dtype);

  DType dtype_;
  std::array<double, 256> values_ = {};
  double lowest_ = 0;
  double highest_ = 0;
};

}  // namespace tenon
