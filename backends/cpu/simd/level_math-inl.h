// Between vectors of floats and 8-bit levels.
#if defined(TENON_LEVEL_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_LEVEL_MATH_INL_H
#undef TENON_LEVEL_MATH_INL_H
#else
#define TENON_LEVEL_MATH_INL_H
#endif

#include <algorithm>
#include <array>

#include "backends/cpu/simd/levels.h"
#include "backends/cpu/simd/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {

inline constexpr hn::RebindToSigned<Tag> kWordTag;
inline constexpr hn::Repartition<int16_t, Tag> kShortTag;
inline constexpr hn::Repartition<uint8_t, Tag> kByteTag;
using Words = hn::Vec<decltype(kWordTag)>;
using Shorts = hn::Vec<decltype(kShortTag)>;
using Bytes = hn::Vec<decltype(kByteTag)>;
inline constexpr int64_t kByteLanes = 4 * kLanes;

// The first `count` bytes, or a vector of them if there are more.
template <typename D>
HWY_INLINE hn::Vec<D> LoadBytes(D tag, const uint8_t* from, int64_t count) {
  constexpr int64_t kWhole = hn::MaxLanes(D());
  return HWY_LIKELY(count >= kWhole) ? hn::LoadU(tag, from) : hn::LoadN(tag, from, count);
}
template <typename D>
HWY_INLINE void StoreBytes(hn::Vec<D> bytes, D tag, uint8_t* to, int64_t count) {
  constexpr int64_t kWhole = hn::MaxLanes(D());
  if (HWY_LIKELY(count >= kWhole)) return hn::StoreU(bytes, tag, to);
  hn::StoreN(bytes, tag, to, count);
}

// A level to each lane.
HWY_INLINE Words LoadLevels(const uint8_t* from, int64_t count) {
  return hn::PromoteTo(kWordTag, LoadBytes(hn::Rebind<uint8_t, Tag>(), from, count));
}

// `x` must not lie above int32. What lies below it, and a quiet NaN, become its least value.
HWY_INLINE Words NearestWords(Vec x) {
#if HWY_TARGET <= HWY_SSE2
  return hn::NearestIntInRange(kWordTag, x);
#else
  return hn::NearestInt(hn::Max(x, Splat(-0x1p31f)));
#endif
}

// The same vector, of which the compiler then knows nothing.
template <typename V>
HWY_INLINE V Opaque(V vector) {
#if HWY_ARCH_ARM
  asm("" : "+w"(vector.raw));
#else
  asm("" : "+v"(vector.raw));
#endif
  return vector;
}

// Keeps the compiler from fusing a product with the sum that it goes into.
HWY_INLINE Vec Rounded(Vec product) { return Opaque(product); }

// Free to reorder integer additions, the compiler would put them off, and spill every product.
HWY_INLINE Words InRegister(Words sum) { return Opaque(sum); }

// Arm's dot product takes both operands as signed, so there unsigned levels go in less 128.
inline constexpr int32_t kQuadOffset = HWY_ARCH_ARM ? 128 : 0;
HWY_INLINE Words LessQuadOffset(Words levels) {
  return hn::Xor(levels, hn::BitCast(kWordTag, hn::Set(kByteTag, kQuadOffset)));
}

// Adds to each lane the four products of its bytes of `a` and signed bytes of `b`. Those of `a` are
// below 128, or come from LessQuadOffset. Except on x86's baseline it needs HasQuadInstructions().
// Highway has these instructions only together with later extensions, which some processors lack:
// a Jetson Orin has dot products, but no bfloat16.
HWY_INLINE Words AddQuads(Words a, Words b, Words sum) {
#if HWY_TARGET == HWY_AVX3
  asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#elif HWY_TARGET == HWY_AVX2
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
#elif HWY_ARCH_ARM
  asm(".arch_extension dotprod\n\tsdot %0.4s, %1.16b, %2.16b"
      : "+w"(sum.raw)
      : "w"(a.raw), "w"(b.raw));
#else
  sum = hn::SumOfMulQuadAccumulate(kWordTag, hn::BitCast(kByteTag, a),
                                   hn::BitCast(hn::Repartition<int8_t, Tag>(), b), sum);
#endif
  return InRegister(sum);
}

// The lanes of a vector seen as a matrix of `kRows` rows, transposed. Narrowing and interleaving
// work within blocks of four lanes, and this puts their results in order.
template <int kRows>
HWY_INLINE auto Transposing() {
  static constexpr auto kOrder = [] {
    std::array<int32_t, kLanes> order = {};
    for (int lane = 0; lane < kLanes; ++lane)
      order[lane] = lane % kRows * (kLanes / kRows) + lane / kRows;
    return order;
  }();
  return hn::SetTableIndices(kWordTag, kOrder.data());
}

// Turns up to four vectors of whole numbers into bytes: each plus a zero point, and saturated.
class LevelPacker {
 public:
  HWY_INLINE explicit LevelPacker(int zero_point)
      : zero_point_(hn::Set(kShortTag, static_cast<int16_t>(zero_point))),
        order_(Transposing<kLanes / 4>()) {}

  template <int kVectors>
  HWY_INLINE Bytes Pack(const Words (&words)[kVectors]) const {
    const auto pair = [&](int first) HWY_ATTR {
      const Words a = words[std::min(first, kVectors - 1)];
      const Words b = words[std::min(first + 1, kVectors - 1)];
      return hn::SaturatedAdd(hn::ReorderDemote2To(kShortTag, a, b), zero_point_);
    };
    const Bytes bytes = hn::ReorderDemote2To(kByteTag, pair(0), pair(kVectors > 2 ? 2 : 0));
    if constexpr (kLanes == 4) return bytes;
    return hn::BitCast(kByteTag, hn::TableLookupLanes(hn::BitCast(kWordTag, bytes), order_));
  }

 private:
  Shorts zero_point_;
  decltype(Transposing<1>()) order_;
};

// As DequantizeLinear.
HWY_INLINE Vec RealOf(Words levels, LevelMap map) {
  return Rounded(hn::ConvertTo(kTag, levels - hn::Set(kWordTag, map.zero_point)) *
                 Splat(map.scale));
}

// As Clip and then QuantizeLinear. NaN goes to the low end.
class Quantizer {
 public:
  HWY_INLINE explicit Quantizer(LevelMap map, float low = -INFINITY, float high = INFINITY)
      : scale_(Splat(map.scale)),
        reciprocal_(Splat(1 / map.scale)),
        low_(Splat(std::clamp(low, -256 * map.scale, 256 * map.scale))),
        high_(Splat(std::clamp(high, -256 * map.scale, 256 * map.scale))),
        packer_(map.zero_point) {}

  template <int kVectors>
  HWY_INLINE Bytes operator()(const Vec (&reals)[kVectors]) const {
    Words steps[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v)
      steps[v] = NearestWords(Divided(hn::Min(AtLeast(low_, reals[v]), high_)));
    return packer_.Pack(steps);
  }

 private:
  HWY_INLINE Vec Divided(Vec x) const {
    if constexpr (!HWY_NATIVE_FMA) return x / scale_;
    // One correction by the exact remainder gives the correctly rounded quotient.
    const Vec guess = x * reciprocal_;
    return hn::MulAdd(hn::NegMulAdd(guess, scale_, x), reciprocal_, guess);
  }

  Vec scale_;
  Vec reciprocal_;
  Vec low_;
  Vec high_;
  LevelPacker packer_;
};

// Stores `count` levels, of the `kVectors` vectors that were packed.
template <int kVectors>
HWY_INLINE void StoreLevels(Bytes levels, uint8_t* to, int64_t count) {
  const hn::CappedTag<uint8_t, (kVectors == 3 ? 4 : kVectors) * kLanes> part;
  StoreBytes(hn::ResizeBitCast(part, levels), part, to, count);
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
