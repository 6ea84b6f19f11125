#include "backends/cpu/simd/isa.h"

#include <hwy/targets.h>
#include <oneapi/dnnl/dnnl.h>

namespace tenon::cpu {
namespace {

bool OneDnnAllows(dnnl_cpu_isa_t isa) { return (dnnl_get_effective_cpu_isa() & isa) == isa; }

}  // namespace

bool HasPairInstructions() {
  return BestIsa() == Isa::kAvx512 && OneDnnAllows(dnnl_cpu_isa_avx512_core_bf16) &&
         (hwy::SupportedTargets() & (HWY_AVX3_ZEN4 | HWY_AVX3_SPR)) != 0;
}

bool HasQuadInstructions() {
  return BestIsa() == Isa::kAvx512
             ? OneDnnAllows(dnnl_cpu_isa_avx512_core_vnni)
             : BestIsa() == Isa::kAvx2 && OneDnnAllows(dnnl_cpu_isa_avx2_vnni);
}

bool HasBytePermutes() {
  return BestIsa() == Isa::kAvx512 && HasQuadInstructions() &&
         (hwy::SupportedTargets() & HWY_AVX3_DL) != 0;
}

Isa BestIsa() {
  static const Isa kBest = [] {
    const int64_t targets = hwy::SupportedTargets();
    if ((targets & HWY_AVX3) != 0 && OneDnnAllows(dnnl_cpu_isa_avx512_core)) return Isa::kAvx512;
    return (targets & HWY_AVX2) != 0 && OneDnnAllows(dnnl_cpu_isa_avx2) ? Isa::kAvx2
                                                                        : Isa::kBaseline;
  }();
  return kBest;
}

int DispatchIndex() {
  constexpr int64_t kTargets[] = {HWY_STATIC_TARGET, HWY_AVX2, HWY_AVX3};
  hwy::ChosenTarget chosen;
  chosen.Update(kTargets[static_cast<int>(BestIsa())] | HWY_STATIC_TARGET);
  return static_cast<int>(chosen.GetIndex());
}

}  // namespace tenon::cpu
