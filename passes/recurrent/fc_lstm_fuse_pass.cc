#include "passes/recurrent/passes.h"

namespace tenon {

PassDef FcLstmFusePass() {
  return PassDef("fc_lstm_fuse_pass",
                 "Multiplies a linear layer into the input weights of the LSTM that it feeds.")
      .Example("LSTM(Add(MatMul(x, f), b), w, r, bias)", "LSTM(x, w', r, bias')")
      .Applies([](const Options&) { return Rules{recurrent::JoinProjection("LSTM")}; });
}

}  // namespace tenon
