// Products of 16-bit pairs. Levels of 8 bits are widened to these, since the 8-bit instructions of
// processors without VNNI saturate.

#include "backends/cpu/simd/gemm.h"
#include "backends/cpu/simd/isa.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/gemm_pairs.cc"
#include <hwy/foreach_target.h>
// This comes after foreach_target.h.
#include "backends/cpu/simd/gemm_tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

struct Int16Pairs {
  static constexpr int kSums = kLanes == 16 ? 24 : 12;
  static constexpr int kVectors = kLanes == 16 ? 4 : 2;
  static constexpr hn::RebindToSigned<Tag> kWide = {};
  static constexpr hn::Repartition<int16_t, Tag> kNarrow = {};

  static HWY_INLINE Vec MulAdd(Vec a, Vec b, Vec sum) {
    auto other = hn::Zero(kWide);
    const auto total = hn::ReorderWidenMulAccumulate(
        kWide, hn::BitCast(kNarrow, a), hn::BitCast(kNarrow, b), hn::BitCast(kWide, sum), other);
    sum = hn::BitCast(kTag, hn::RearrangeToOddPlusEven(total, other));
    // Free to reorder integer additions, the compiler would put them off, and spill every product.
    asm("" : "+v"(sum.raw));
    return sum;
  }
  static HWY_INLINE Vec Add(Vec a, Vec b) {
    return hn::BitCast(kTag, hn::BitCast(kWide, a) + hn::BitCast(kWide, b));
  }
  static HWY_INLINE Vec ToFloat(Vec sum) { return hn::ConvertTo(kTag, hn::BitCast(kWide, sum)); }
};

// Without the instruction, each factor takes two registers.
struct BFloat16Pairs : FloatSums {
  static constexpr int kSums = HWY_NATIVE_DOT_BF16 ? 24 : kLanes == 16 ? 16 : 8;
  static constexpr int kVectors = kLanes == 16 ? 4 : 2;
  static constexpr hn::Repartition<hwy::bfloat16_t, Tag> kNarrow = {};

  static HWY_INLINE Vec MulAdd(Vec a, Vec b, Vec sum) {
    const auto x = hn::BitCast(kNarrow, a), y = hn::BitCast(kNarrow, b);
#if HWY_NATIVE_DOT_BF16
    Vec other = Splat(0);
    return hn::RearrangeToOddPlusEven(hn::ReorderWidenMulAccumulate(kTag, x, y, sum, other), other);
#else
    sum = hn::MulAdd(hn::PromoteEvenTo(kTag, x), hn::PromoteEvenTo(kTag, y), sum);
    return hn::MulAdd(hn::PromoteOddTo(kTag, x), hn::PromoteOddTo(kTag, y), sum);
#endif
  }
};

}  // namespace

void MultiplyEitherPairs(const MatrixProduct& p) {
  if (p.arithmetic == Arithmetic::kInt16Pairs) return MultiplyBlocks<Int16Pairs, true>(p);
  MultiplyBlocks<BFloat16Pairs, true>(p);
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {

HWY_EXPORT(MultiplyEitherPairs);

void MultiplyPairs(const MatrixProduct& product) {
  static const auto kMultiply = HasPairInstructions()
                                    ? HWY_CHOOSE_AVX3_ZEN4(MultiplyEitherPairs)
                                    : HWY_DISPATCH_TABLE(MultiplyEitherPairs)[DispatchIndex()];
  kMultiply(product);
}

}  // namespace tenon::cpu
#endif
