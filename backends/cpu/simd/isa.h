#pragma once

#include <cstdint>

namespace tenon::cpu {

enum class Isa : std::uint8_t { kBaseline, kAvx2, kAvx512, kNeon };

// The best that the processor has and the environment variable TENON_MAX_CPU_ISA allows. Throws
// InvalidArgument if that names no instruction set.
Isa BestIsa();

// Whether BestIsa() comes with instructions that multiply pairs of bfloat16, and add.
bool HasPairInstructions();
// The same for quads of bytes: VNNI, or Arm's dot products.
bool HasQuadInstructions();
// Whether it can permute the bytes of two whole vectors: VBMI.
bool HasBytePermutes();

// The place of BestIsa()'s version in a table made by HWY_EXPORT.
int DispatchIndex();

}  // namespace tenon::cpu
