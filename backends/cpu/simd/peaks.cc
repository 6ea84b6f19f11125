#include "backends/cpu/simd/peaks.h"

#include "backends/cpu/simd/isa.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/peaks.cc"
#include <hwy/foreach_target.h>
// This comes after foreach_target.h.
#include "backends/cpu/simd/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {

float MultiplyAndAddLoop(int64_t operations) {
  // Enough independent chains to hide the latency.
  constexpr int kChains = 12;
  Vec sums[kChains];
#pragma GCC unroll 12
  for (int chain = 0; chain < kChains; ++chain)
    sums[chain] = Splat(static_cast<float>(operations + chain));
  const Vec half = Splat(0.5F), one = Splat(1);
  for (; operations > 0; operations -= int64_t{2} * kChains * kLanes) {
#pragma GCC unroll 12
    for (Vec& sum : sums) sum = hn::MulAdd(sum, half, one);
  }
  Vec total = one;
#pragma GCC unroll 12
  for (const Vec& sum : sums) total += sum;
  return hn::GetLane(total);
}

// Prefetchers need several streams to fill the bus.
float ReadAllLoop(const float* values, int64_t count) {
  const int64_t quarter = count / 4;
  Vec a = Splat(0), b = a, c = a, d = a;
  for (const float* end = values + quarter; values < end; values += kLanes) {
    a = hn::Or(a, hn::LoadU(kTag, values));
    b = hn::Or(b, hn::LoadU(kTag, values + quarter));
    c = hn::Or(c, hn::LoadU(kTag, values + 2 * quarter));
    d = hn::Or(d, hn::LoadU(kTag, values + 3 * quarter));
  }
  return hn::ReduceSum(kTag, a + b + c + d);
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {

HWY_EXPORT(MultiplyAndAddLoop);
HWY_EXPORT(ReadAllLoop);

float MultiplyAndAdd(int64_t operations) {
  return HWY_DISPATCH_TABLE(MultiplyAndAddLoop)[DispatchIndex()](operations);
}

float ReadAll(const float* values, int64_t count) {
  return HWY_DISPATCH_TABLE(ReadAllLoop)[DispatchIndex()](values, count);
}

}  // namespace tenon::cpu
#endif
