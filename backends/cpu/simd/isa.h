#pragma once

#include <cstdint>

namespace tenon::cpu {

enum class Isa : std::uint8_t { kBaseline, kAvx2, kAvx512 };

// The best that both the processor and oneDNN allow. So the environment variable
// ONEDNN_MAX_CPU_ISA caps tenon's own kernels as well.
Isa BestIsa();

// Whether BestIsa() comes with instructions that multiply pairs of bfloat16, and add.
bool HasPairInstructions();
// The same for quads of bytes: VNNI.
bool HasQuadInstructions();
// Whether it can permute the bytes of two whole vectors: VBMI.
bool HasBytePermutes();

// The place of BestIsa()'s version in a table made by HWY_EXPORT.
int DispatchIndex();

}  // namespace tenon::cpu
