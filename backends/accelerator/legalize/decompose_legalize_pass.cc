// An operator that no other pass knows may say itself how it is made of plainer ones. Its pieces
// are then judged and legalised like any other node.
#include "backends/accelerator/legalize/legalizer.h"
#include "ops/op_def.h"
#include "support/make_error.h"

namespace tenon::legalize {
namespace {

Exprs Legalize(PieceEmitter& m) {
  try {
    return m.UseAll(m.builder().Decompose(m.node()));
  } catch (const Error& error) {
    if (error.category() != ErrorCategory::kUnimplemented) throw;
    throw Refusal{"decomposes", error.summary()};
  }
}

bool Concerns(const Profile&, const Node& node) {
  return static_cast<bool>(Def(node).decomposition());
}

// The pieces would have the same types.
bool Takes(const Node& node, const Breach& breach) {
  return Def(node).decomposition() && breach.aspect != Aspect::kAnyType;
}

}  // namespace

Legalizer DecomposeLegalizer() {
  return {"decompose_legalize_pass",
          "Replaces an operator that a chip refuses by its decomposition or function body: Einsum, "
          "Attention, HardSwish, fused operators and others.",
          "Einsum(a, b, equation=\"ik,jk->ij\")",
          "MatMul(a, Transpose(b))",
          {"decomposes"},
          Legalize,
          /*legalizes=*/{},
          Concerns,
          Takes};
}

}  // namespace tenon::legalize
