#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

namespace tenon::cpu {

// An element in a ranking, where the larger key comes first, and of equal keys the earlier.
struct Ranked {
  int64_t key;
  int64_t index;

  bool operator<(const Ranked& other) const {
    return key > other.key || (key == other.key && index < other.index);
  }
};

// Keys are ordered as the numbers are. Zeros of either sign are one value, and NaN is above all.
inline int64_t RankKey(float value) {
  const int64_t magnitude = std::bit_cast<int32_t>(std::abs(value));
  if (std::isnan(value)) return std::numeric_limits<int64_t>::max();
  return value < 0 ? -magnitude : magnitude;
}
inline int64_t RankKey(int32_t value) { return value; }
inline int64_t RankKey(int64_t value) { return value; }

}  // namespace tenon::cpu
