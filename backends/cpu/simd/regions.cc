#include "backends/cpu/simd/regions.h"

#include "backends/cpu/simd/isa.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/regions.cc"
#include <hwy/foreach_target.h>
// This comes after foreach_target.h.
#include "backends/cpu/simd/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

// Folds the terms into each channel of `y`, from `start` on.
template <typename Fold>
HWY_INLINE void FoldTerms(const float* image, std::span<const PixelTerm> terms, int64_t channels,
                          float start, float* y, const Fold& fold) {
  constexpr int kVectors = 4;
  int64_t c = 0;
  for (; c + kVectors * kLanes <= channels; c += kVectors * kLanes) {
    Vec totals[kVectors];
    ForTile<1, kVectors>([&](int, int v) HWY_ATTR { totals[v] = Splat(start); });
    for (const PixelTerm& term : terms) {
      const float* x = image + term.offset + c;
      ForTile<1, kVectors>([&](int, int v) HWY_ATTR {
        totals[v] = fold(Splat(term.weight), hn::LoadU(kTag, x + v * kLanes), totals[v]);
      });
    }
    ForTile<1, kVectors>([&](int, int v)
                             HWY_ATTR { hn::StoreU(totals[v], kTag, y + c + v * kLanes); });
  }
  for (; c < channels; c += kLanes) {
    Vec total = Splat(start);
    for (const PixelTerm& term : terms)
      total = fold(Splat(term.weight), LoadUpTo(image + term.offset + c, channels - c), total);
    StoreUpTo(total, y + c, channels - c);
  }
}

void Blend(const float* image, std::span<const PixelTerm> terms, int64_t channels, float* y) {
  FoldTerms(image, terms, channels, 0, y,
            [](Vec weight, Vec x, Vec sum) HWY_ATTR { return hn::MulAdd(weight, x, sum); });
}

void Largest(const float* image, std::span<const PixelTerm> terms, int64_t channels, float least,
             float* y) {
  FoldTerms(image, terms, channels, least, y,
            [](Vec weight, Vec x, Vec most) HWY_ATTR { return AtLeast(most, weight * x); });
}

// Each step rounds as the evaluator's does, so an overlap at the limit is judged alike.
bool OverlapsAny(const BoxNumbers<float>& box, const BoxNumbers<float*>& others, int64_t count,
                 float limit) {
  const Vec zero = Splat(0);
  for (int64_t first = 0; first < count; first += kLanes) {
    const auto load = [&](const float* numbers)
                          HWY_ATTR { return LoadUpTo(numbers + first, count - first); };
    const Vec height =
        AtMost(load(others.bottom), Splat(box.bottom)) - AtLeast(load(others.top), Splat(box.top));
    const Vec width =
        AtMost(load(others.right), Splat(box.right)) - AtLeast(load(others.left), Splat(box.left));
    const Vec shared = AtLeast(height, zero) * AtLeast(width, zero);
    const Vec overlap =
        hn::IfThenElseZero(shared > zero, shared / (load(others.area) + Splat(box.area) - shared));
    const intptr_t lane = hn::FindFirstTrue(kTag, overlap > Splat(limit));
    if (lane >= 0 && first + lane < count) return true;
  }
  return false;
}

}  // namespace

const RegionRoutines& GetRegionRoutines() {
  static constexpr RegionRoutines kRoutines = {Blend, Largest, OverlapsAny};
  return kRoutines;
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {

HWY_EXPORT(GetRegionRoutines);

const RegionRoutines& Regions() {
  static const RegionRoutines& routines = HWY_DISPATCH_TABLE(GetRegionRoutines)[DispatchIndex()]();
  return routines;
}

}  // namespace tenon::cpu
#endif
