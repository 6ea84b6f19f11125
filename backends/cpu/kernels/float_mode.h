// How a thread's floating-point instructions treat denormal numbers.
#pragma once

#include <cstdint>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace tenon::cpu {

// The control bits of the calling thread.
class FloatMode {
 public:
  static FloatMode Current() { return FloatMode(Read() & ~kExceptionFlags); }

  FloatMode() = default;

  // Denormal operands are read as zero, and denormal results become zero.
  FloatMode FlushingDenormals() const { return FloatMode(bits_ | kFlushBits); }

  // For the calling thread, whose exception flags stay.
  void Set() const {
    const uint32_t now = Read(), wanted = bits_ | (now & kExceptionFlags);
    if (now != wanted) Write(wanted);
  }

 private:
#ifdef __x86_64__
  static constexpr uint32_t kExceptionFlags = 0x3f, kFlushBits = 0x8040;
  static uint32_t Read() { return _mm_getcsr(); }
  static void Write(uint32_t bits) { _mm_setcsr(bits); }
#else
  // Arm keeps the flags in another register, and one bit flushes both operands and results.
  static constexpr uint32_t kExceptionFlags = 0, kFlushBits = 1U << 24;
  static uint32_t Read() {
    uint64_t bits = 0;
    asm volatile("mrs %0, fpcr" : "=r"(bits));
    return static_cast<uint32_t>(bits);
  }
  static void Write(uint64_t bits) { asm volatile("msr fpcr, %0" : : "r"(bits) : "memory"); }
#endif

  explicit FloatMode(uint32_t bits) : bits_(bits) {}

  uint32_t bits_ = 0;
};

}  // namespace tenon::cpu
