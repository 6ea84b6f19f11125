// At inference, batch normalisation is a scale and a shift per channel, which a convolution
// absorbs:
//   k = gamma / sqrt(variance + epsilon)     w' = w * k     b' = (b - mean) * k + beta
#include "passes/weights/absorb.h"
#include "passes/weights/passes.h"

namespace tenon {

PassDef ConvBnFusePass() {
  return PassDef("conv_bn_fuse_pass",
                 "Folds a BatchNormalization into the Conv or ConvTranspose before it.")
      .Example("BatchNormalization(Conv(x, w, b), gamma, beta, mean, variance)", "Conv(x, w', b')")
      .Applies({weights::Absorb({.name = "conv_bn",
                                 .layers = {"Conv", "ConvTranspose"},
                                 .side = weights::Side::kOutput,
                                 .steps = {.arithmetic = false, .batch_norm = true}})});
}

}  // namespace tenon
