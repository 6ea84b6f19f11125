#pragma once

#include <cstdint>

namespace tenon {

// SplitMix64. The standard library's distributions differ from one library to the next.
class Dice {
 public:
  explicit Dice(uint64_t seed) : state_(seed) {}

  // In [0, 1).
  double Uniform() {
    uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return static_cast<double>(static_cast<int64_t>((bits ^ bits >> 31) >> 11)) * 0x1p-53;
  }
  // A whole number in [low, high].
  double Between(int64_t low, int64_t high) {
    const double span = static_cast<double>(high - low) + 1;
    return static_cast<double>(low + static_cast<int64_t>(Uniform() * span));
  }
  // Bell-shaped, with mean 0 and deviation 1.
  double Bell() {
    double sum = 0;
    for (int term = 0; term < 3; ++term) sum += Uniform();
    return 2 * sum - 3;
  }

 private:
  uint64_t state_;
};

}  // namespace tenon
