#include "passes/recurrent/passes.h"

namespace tenon {

PassDef FcGruFusePass() {
  return PassDef("fc_gru_fuse_pass",
                 "Multiplies a linear layer into the input weights of the GRU that it feeds.")
      .Example("GRU(Add(MatMul(x, f), b), w, r, bias)", "GRU(x, w', r, bias')")
      .Applies([](const Options&) { return Rules{recurrent::JoinProjection("GRU")}; });
}

}  // namespace tenon
