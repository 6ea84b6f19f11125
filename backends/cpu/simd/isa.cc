#include "backends/cpu/simd/isa.h"

#include <hwy/targets.h>
#include <sys/auxv.h>

#include <cstdlib>
#include <map>
#include <string>

#include "support/make_error.h"

namespace tenon::cpu {
namespace {

struct Cap {
  Isa isa = Isa::kAvx512;
  bool quads = true;
  bool pairs = true;
};

Cap ReadCap() {
#if HWY_ARCH_ARM
  const std::map<std::string, Cap> caps = {{"ALL", {}}, {"NEON", {Isa::kNeon, false, false}}};
  const char* const hint = "Give ALL or NEON.";
#else
  const std::map<std::string, Cap> caps = {
      {"ALL", {}},
      {"AVX512_CORE_VNNI", {Isa::kAvx512, true, false}},
      {"AVX512_CORE", {Isa::kAvx512, false, false}},
      {"AVX2_VNNI", {Isa::kAvx2, true, false}},
      {"AVX2", {Isa::kAvx2, false, false}},
      {"SSE41", {Isa::kBaseline, false, false}},
  };
  const char* const hint = "Give ALL, AVX512_CORE_VNNI, AVX512_CORE, AVX2_VNNI, AVX2 or SSE41.";
#endif
  const char* name = std::getenv("TENON_MAX_CPU_ISA");
  if (!name || !*name) return {};
  if (const auto found = caps.find(name); found != caps.end()) return found->second;
  throw InvalidArgument("TENON_MAX_CPU_ISA is '{}', which is no instruction set", name)
      .WithHint(hint);
}

const Cap& TheCap() {
  static const Cap kCap = ReadCap();
  return kCap;
}

}  // namespace

#if HWY_ARCH_ARM

bool HasPairInstructions() { return false; }

bool HasQuadInstructions() { return TheCap().quads && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0; }

bool HasBytePermutes() { return false; }

Isa BestIsa() { return Isa::kNeon; }

// Each table has one entry, but an unknown cap is refused all the same.
int DispatchIndex() {
  TheCap();
  return 0;
}

#else

bool HasPairInstructions() {
  return BestIsa() == Isa::kAvx512 && TheCap().pairs &&
         (hwy::SupportedTargets() & (HWY_AVX3_ZEN4 | HWY_AVX3_SPR)) != 0;
}

bool HasQuadInstructions() {
  if (!TheCap().quads || BestIsa() == Isa::kBaseline) return false;
  return BestIsa() == Isa::kAvx512 ? __builtin_cpu_supports("avx512vnni")
                                   : __builtin_cpu_supports("avxvnni");
}

bool HasBytePermutes() {
  return BestIsa() == Isa::kAvx512 && HasQuadInstructions() &&
         (hwy::SupportedTargets() & HWY_AVX3_DL) != 0;
}

Isa BestIsa() {
  static const Isa kBest = [] {
    const int64_t targets = hwy::SupportedTargets();
    if ((targets & HWY_AVX3) != 0 && TheCap().isa == Isa::kAvx512) return Isa::kAvx512;
    return (targets & HWY_AVX2) != 0 && TheCap().isa != Isa::kBaseline ? Isa::kAvx2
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

#endif

}  // namespace tenon::cpu
