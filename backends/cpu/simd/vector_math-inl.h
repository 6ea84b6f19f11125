// Functions of float vectors, compiled once per instruction set. Each passes NaN on, and is good to
// about 2e-7 for every other input, the infinities included.
#if defined(TENON_VECTOR_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_VECTOR_MATH_INL_H
#undef TENON_VECTOR_MATH_INL_H
#else
#define TENON_VECTOR_MATH_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>

#include "backends/cpu/simd/plane.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::ScalableTag<float>;
using Vec = hn::Vec<Tag>;
inline constexpr Tag kTag;
inline constexpr int64_t kLanes = hn::MaxLanes(kTag);

HWY_INLINE Vec Splat(float value) { return hn::Set(kTag, value); }

// The first `count` lanes, or all if there are no more than that. The others read as zero.
HWY_INLINE Vec LoadUpTo(const float* from, int64_t count) {
  return HWY_LIKELY(count >= kLanes) ? hn::LoadU(kTag, from) : hn::LoadN(kTag, from, count);
}
HWY_INLINE void StoreUpTo(Vec value, float* to, int64_t count) {
  if (HWY_LIKELY(count >= kLanes)) return hn::StoreU(value, kTag, to);
  hn::StoreN(value, kTag, to, count);
}

// A vector of an array's elements, from `first` on.
HWY_INLINE Vec LoadWidened(const void* array, FloatFormat format, int64_t first) {
  const auto widen = [&]<typename T>(T /*type*/) HWY_ATTR {
    return hn::PromoteTo(kTag,
                         hn::LoadU(hn::Rebind<T, Tag>(), static_cast<const T*>(array) + first));
  };
  if (format == FloatFormat::kFloat32)
    return hn::LoadU(kTag, static_cast<const float*>(array) + first);
  return format == FloatFormat::kFloat16 ? widen(hwy::float16_t()) : widen(hwy::bfloat16_t());
}

// Unrolled, so that arrays indexed by the row and the vector stay in registers.
template <int kRows, int kVectors, typename Visit>
HWY_INLINE void ForTile(const Visit& visit) {
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) visit(r, v);
  }
}

// These give `x` if either operand is NaN. Only x86's Min and Max do that by themselves.
HWY_INLINE Vec AtLeast(Vec x, Vec low) {
  return HWY_ARCH_X86 ? hn::Max(low, x) : hn::IfThenElse(x < low, low, x);
}
HWY_INLINE Vec AtMost(Vec x, Vec high) {
  return HWY_ARCH_X86 ? hn::Min(high, x) : hn::IfThenElse(high < x, high, x);
}
// NaN if either is.
HWY_INLINE Vec Larger(Vec a, Vec b) { return hn::IfThenElse(hn::IsNaN(a), a, AtLeast(b, a)); }
HWY_INLINE Vec Smaller(Vec a, Vec b) { return hn::IfThenElse(hn::IsNaN(a), a, AtMost(b, a)); }

// a b + sum, for a sum that must stay in its register. Given the choice of three forms, GCC moves
// the sums of an unrolled loop from register to register, and spills them.
HWY_INLINE Vec Accumulate(Vec a, Vec b, Vec sum) {
#if HWY_TARGET == HWY_AVX2
  asm("vfmadd231ps %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
  return sum;
#else
  return hn::MulAdd(a, b, sum);
#endif
}

// c0 + c1 x + c2 x^2 + ...
template <typename... Rest>
HWY_INLINE Vec Polynomial(Vec x, float c0, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return Splat(c0);
  } else {
    return hn::MulAdd(Polynomial(x, rest...), x, Splat(c0));
  }
}

// exp(x) = series * scale, for x in [-87, 89]. `scale` is infinite from about 88.4 on.
struct ExpParts {
  Vec series;
  Vec scale;
};

HWY_INLINE ExpParts SplitExp(Vec x) {
  // x = n ln 2 + r. The sum's last bits are n + 127, which shifted up is the float 2^n.
  const Vec rounder = Splat(0x1.8p23f + 127);
  const Vec sum = hn::MulAdd(x, Splat(1.44269504f), rounder);
  const Vec n = sum - rounder;
#if HWY_NATIVE_FMA
  const Vec r = hn::NegMulAdd(n, Splat(0.693147181f), x);
#else
  const Vec r = x - n * Splat(0.693145752f) - n * Splat(1.42860677e-6f);
#endif
  const hn::RebindToUnsigned<Tag> bits;
  return {Polynomial(r, 1.f, 1.f, 1.f / 2, 1.f / 6, 1.f / 24, 1.f / 120, 1.f / 720),
          hn::BitCast(kTag, hn::ShiftLeft<23>(hn::BitCast(bits, sum)))};
}

// For x <= 0. Results too small to be normal are 0, since denormals are slow to make.
HWY_INLINE Vec ExpOfNegative(Vec x) {
  const Vec lowest = Splat(-87.f);
  const auto [series, scale] = SplitExp(AtLeast(x, lowest));
  return hn::IfThenZeroElse(x < lowest, series * scale);
}

HWY_INLINE Vec OnePlusExp(Vec x) {
  const auto [series, scale] = SplitExp(AtMost(AtLeast(x, Splat(-80)), Splat(89)));
  return hn::MulAdd(series, scale, Splat(1));
}

HWY_INLINE Vec Sigmoid(Vec x) { return Splat(1) / OnePlusExp(hn::Neg(x)); }

HWY_INLINE Vec Tanh(Vec x) {
  const Vec e = ExpOfNegative(hn::Abs(x) * Splat(-2));
  const Vec far = hn::CopySignToAbs((Splat(1) - e) / (Splat(1) + e), x);
  const Vec near = x * Polynomial(x * x, 1.f, -1.f / 3, 2.f / 15, -17.f / 315, 62.f / 2835);
  return hn::IfThenElse(hn::Abs(x) < Splat(0.25f), near, far);
}

// 1 - erf(x) for x >= 0, by formula 7.1.26 of Abramowitz and Stegun.
HWY_INLINE Vec ErfcOfPositive(Vec x) {
  const Vec t = Splat(1) / hn::MulAdd(x, Splat(0.3275911f), Splat(1));
  const Vec series =
      Polynomial(t, 0.254829592f, -0.284496736f, 1.421413741f, -1.453152027f, 1.061405429f);
  return t * series * ExpOfNegative(hn::Neg(x * x));
}

HWY_INLINE Vec Erf(Vec x) {
  const Vec far = hn::CopySignToAbs(Splat(1) - ErfcOfPositive(hn::Abs(x)), x);
  const Vec series = Polynomial(x * x, 1.f, -1.f / 3, 1.f / 10, -1.f / 42, 1.f / 216, -1.f / 1320);
  return hn::IfThenElse(hn::Abs(x) < Splat(0.5f), x * Splat(1.12837917f) * series, far);
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
