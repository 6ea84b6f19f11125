// A convolution adds the residual and applies the activation while each sum is still in a register,
// which saves two trips through memory.

#include "passes/lowering/epilogue_rules.h"
#include "passes/lowering/passes.h"

namespace tenon {

PassDef ConvElementwiseAddActFusePass() {
  constexpr const char* kFused = "tenon.FusedConv";
  const OpNames convolutions = {"Conv", kFused};
  return PassDef("conv_elementwise_add_act_fuse_pass",
                 "Joins a convolution, a residual addition and an activation, or either alone.")
      .Example("Relu(Add(Conv(x, w, b), r))", "tenon.FusedConv<activation = Relu>(x, w, b, r)")
      .Applies({AbsorbResidual(convolutions, kFused), AbsorbActivation(convolutions, kFused)});
}

}  // namespace tenon
