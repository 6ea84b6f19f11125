#include "backends/cpu/kernels/image_layout.h"

#include "backends/cpu/simd/isa.h"
#include "runtime/layout.h"

namespace tenon::cpu {

// Below AVX-512, oneDNN's depthwise and pointwise convolutions are fastest on blocks of 8.
Layout ImageLayout(const Type& type) {
  if (BestIsa() != Isa::kAvx512 && type.rank() == 4 && CanHold(Layout::kBlocked8, type)) {
    return Layout::kBlocked8;
  }
  return CanHold(Layout::kChannelsLast, type) ? Layout::kChannelsLast : Layout::kPlain;
}

}  // namespace tenon::cpu
