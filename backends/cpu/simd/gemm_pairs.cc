// Products of pairs of bfloat16, summed in float32.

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

// Without the instruction, each factor takes two registers.
struct BFloat16Pairs {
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

void MultiplyBFloat16(const MatrixProduct& p) { MultiplyBlocks<BFloat16Pairs, true>(p); }

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {

HWY_EXPORT(MultiplyBFloat16);

void MultiplyPairs(const MatrixProduct& product) {
  static const auto kMultiply = HasPairInstructions()
                                    ? HWY_CHOOSE_AVX3_ZEN4(MultiplyBFloat16)
                                    : HWY_DISPATCH_TABLE(MultiplyBFloat16)[DispatchIndex()];
  kMultiply(product);
}

}  // namespace tenon::cpu
#endif
