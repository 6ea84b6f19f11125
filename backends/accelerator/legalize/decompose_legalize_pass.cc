// An operator that no other pass knows may say itself how it is made of plainer ones. Its pieces
// are then judged and mended like any other node.
#include "backends/accelerator/legalize/legalizer.h"
#include "support/make_error.h"

namespace tenon::legalize {
namespace {

Values Mend(const Mender& m) {
  try {
    return m.builder().Decompose(m.node());
  } catch (const Error& error) {
    if (error.category() != ErrorCategory::kUnimplemented) throw;
    throw Refusal{"decomposes", error.summary()};
  }
}

}  // namespace

Legalizer DecomposeLegalizer() {
  return {"decompose_legalize_pass",
          "Replaces an operator that a chip refuses by its decomposition or function body: Einsum, "
          "Attention, HardSwish, fused operators and others.",
          "Einsum(a, b, equation=\"ik,jk->ij\")",
          "MatMul(a, Transpose(b))",
          {"decomposes"},
          Mend};
}

}  // namespace tenon::legalize
