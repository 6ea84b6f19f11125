// An operator that treats axes alike, or can be told which to work on, commutes with Transpose:
//   f(Transpose(x), c) = Transpose(f'(x, Transpose⁻¹(c)))
// A Transpose is moved through a whole set of such operators at once, and only if it then merges
// with others: no move adds a node, a Transpose, or an element to be moved.
#include "passes/movement/chains.h"
#include "passes/movement/passes.h"
#include "passes/movement/sinking.h"

namespace tenon::movement {

PassDef TransposeSinkPass() {
  return PassDef("transpose_sink_pass",
                 "Merges transposes, and moves them through elementwise operators, reductions, "
                 "Concat, Split, Slice, Gather, Pad and Softmax to where they cancel.")
      .Example("Transpose(Relu(Transpose(x, perm=[0, 2, 1])), perm=[0, 2, 1])", "Relu(x)")
      .Runs(Numerics::kReassociates, {kFewerMoves}, [](PassContext& context) {
        SinkUntilSettled(context, "Transpose", {ShortenChain("chain_to_transpose", "Transpose")});
      });
}

}  // namespace tenon::movement
