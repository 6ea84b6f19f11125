// Tables of 256 bytes.

#include "backends/cpu/simd/isa.h"
#include "backends/cpu/simd/levels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/lookup.cc"
#include <hwy/foreach_target.h>
// This comes after foreach_target.h.
#include "backends/cpu/simd/level_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET <= HWY_AVX3_DL
// One instruction looks among 128 bytes.
class Table {
 public:
  HWY_INLINE explicit Table(const uint8_t* entries) {
    for (int64_t part = 0; part < 4; ++part)
      parts_[part] = hn::LoadU(kByteTag, entries + part * kByteLanes);
  }

  HWY_INLINE Bytes At(Bytes x) const {
    const auto indices = hn::IndicesFromVec(kByteTag, hn::And(x, hn::Set(kByteTag, 127)));
    return hn::IfThenElse(x < hn::Set(kByteTag, 128),
                          hn::TwoTablesLookupLanes(parts_[0], parts_[1], indices),
                          hn::TwoTablesLookupLanes(parts_[2], parts_[3], indices));
  }

 private:
  Bytes parts_[4];
};
#elif HWY_ARCH_ARM
// One instruction looks among 64 bytes, and leaves alone the lanes whose index lies beyond them.
class Table {
 public:
  HWY_INLINE explicit Table(const uint8_t* entries) {
    for (int64_t part = 0; part < 4; ++part) parts_[part] = vld1q_u8_x4(entries + part * 64);
  }

  HWY_INLINE Bytes At(Bytes x) const {
    Bytes found = hn::Zero(kByteTag);
#pragma GCC unroll 4
    for (int part = 0; part < 4; ++part, x -= hn::Set(kByteTag, 64))
      found.raw = vqtbx4q_u8(found.raw, parts_[part], x.raw);
    return found;
  }

 private:
  uint8x16x4_t parts_[4];
};
#else
// One instruction looks among 16 bytes, and gives 0 for a negative index. So as the index goes down
// by 16, part p of a half of the table answers for all levels from 16 p on, and holds the bits in
// which it differs from the part before.
class Table {
 public:
  HWY_INLINE explicit Table(const uint8_t* entries) {
    for (int64_t part = 0; part < 16; ++part, entries += 16) {
      parts_[part] = hn::LoadDup128(kByteTag, entries);
      if (part % 8 != 0)
        parts_[part] = hn::Xor(parts_[part], hn::LoadDup128(kByteTag, entries - 16));
    }
  }

  HWY_INLINE Bytes At(Bytes x) const {
    Bytes index = hn::And(x, hn::Set(kByteTag, 127)), low = hn::Zero(kByteTag), high = low;
#pragma GCC unroll 8
    for (int part = 0; part < 8; ++part, index -= hn::Set(kByteTag, 16)) {
      low = hn::Xor(low, hn::TableLookupBytesOr0(parts_[part], index));
      high = hn::Xor(high, hn::TableLookupBytesOr0(parts_[part + 8], index));
    }
    return hn::IfThenElse(x < hn::Set(kByteTag, 128), low, high);
  }

 private:
  Bytes parts_[16];
};
#endif

}  // namespace

void LookUpRuns(const uint8_t* entries, const uint8_t* x, int64_t rows, int64_t step, int64_t size,
                uint8_t* y) {
  const Table table(entries);
  for (; rows > 0; --rows, x += step, y += step) {
    if constexpr (HWY_TARGET == HWY_SSE2) {
      for (int64_t j = 0; j < size; ++j) y[j] = entries[x[j]];
    } else {
      for (int64_t j = 0; j < size; j += kByteLanes)
        StoreBytes(table.At(LoadBytes(kByteTag, x + j, size - j)), kByteTag, y + j, size - j);
    }
  }
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {

HWY_EXPORT(LookUpRuns);

void LookUp(const uint8_t* table, const uint8_t* x, int64_t rows, int64_t step, int64_t size,
            uint8_t* y) {
  static const auto kLookUp = HasBytePermutes() ? HWY_CHOOSE_AVX3_DL(LookUpRuns)
                                                : HWY_DISPATCH_TABLE(LookUpRuns)[DispatchIndex()];
  if (step == size) return kLookUp(table, x, 1, 0, rows * size, y);
  kLookUp(table, x, rows, step, size, y);
}

}  // namespace tenon::cpu
#endif
