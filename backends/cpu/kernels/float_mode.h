// How a thread's floating-point instructions treat denormal numbers.
#pragma once

#include <xmmintrin.h>

#include <cstdint>

namespace tenon::cpu {

// The control bits of the calling thread.
class FloatMode {
 public:
  static FloatMode Current() { return FloatMode(_mm_getcsr() & ~kExceptionFlags); }

  FloatMode() = default;

  // Denormal operands are read as zero, and denormal results become zero.
  FloatMode FlushingDenormals() const { return FloatMode(bits_ | kFlushBits); }

  // For the calling thread, whose exception flags stay.
  void Set() const {
    const uint32_t now = _mm_getcsr(), wanted = bits_ | (now & kExceptionFlags);
    if (now != wanted) _mm_setcsr(wanted);
  }

 private:
  static constexpr uint32_t kExceptionFlags = 0x3f, kFlushBits = 0x8040;

  explicit FloatMode(uint32_t bits) : bits_(bits) {}

  uint32_t bits_ = 0;
};

}  // namespace tenon::cpu
