// An operator commutes with a reshape that leaves alone the axes that it works on or broadcasts:
//   f(Reshape(x), c) = Reshape(f'(x, Reshape⁻¹(c)))
// A reshape is moved through a whole set of such operators at once, and only if it then merges with
// others. A Gemm between two reshapes becomes a MatMul and an Add in this way.
#include "passes/movement/chains.h"
#include "passes/movement/passes.h"
#include "passes/movement/sinking.h"

namespace tenon::movement {

PassDef ReshapeSinkPass() {
  return PassDef("reshape_sink_pass",
                 "Moves reshapes through elementwise operators, products with weights and "
                 "operators on other axes to where they cancel.")
      .Example("Unsqueeze(Relu(Squeeze(x, [2])), [2])", "Relu(x)")
      .Runs(Numerics::kReassociates, {kFewerMoves}, [](PassContext& context) {
        SinkUntilSettled(context, ReshapingOps(),
                         {ShortenChain("chain_to_reshape", ReshapingOps())});
      });
}

}  // namespace tenon::movement
