#include "pass_builder/lists.h"

namespace tenon::lists {
namespace {

// A norm or GELU that is spelt out may overflow float16. Once recognised, it is either the chip's
// own operator or spelt out again safely.
List Portable() {
  return Passes({"simplify_with_basic_ops_pass", "inline_functions_pass"}) + Cleanup() +
         Passes({"layer_norm_fuse_pass", "rms_norm_fuse_pass", "group_norm_fuse_pass",
                 "gelu_fuse_pass"}) +
         Chains() +
         Passes({"pad_fuse_pass", "conv_affine_fuse_pass", "conv_bn_fuse_pass",
                 "conv_affine_fuse_pass", "matmul_affine_fuse_pass"}) +
         Cleanup();
}

// Each pass comes before those that mend its pieces, so that one round does for most models. None
// of the clean-up passes here makes a form that a chip may refuse out of one that it takes.
List Legalizing() {
  return {PassEntry::Repeat(Passes({
      "norm_legalize_pass",
      "decompose_legalize_pass",
      "deviation_legalize_pass",
      "layer_legalize_pass",
      "window_legalize_pass",
      "conv_legalize_pass",
      "conv_transpose_legalize_pass",
      "resize_legalize_pass",
      "reduce_legalize_pass",
      "power_legalize_pass",
      "elementwise_legalize_pass",
      "domain_legalize_pass",
      "shape_arithmetic_pass",
      "constant_folding_pass",
      "mask_legalize_pass",
      "variadic_legalize_pass",
      "pad_legalize_pass",
      "movement_legalize_pass",
      "integer_legalize_pass",
      "rank_legalize_pass",
      "identity_op_clean_pass",
      "cast_chain_pass",
      "share_weights_pass",
      "common_subexpression_elimination_pass",
      "dead_code_elimination_pass",
  }))};
}

}  // namespace

// reshape_chain_pass saves many moves, but may bring back a rank or an operator that the chip
// refuses, so legalising has the last word.
List AcceleratorList() {
  return Portable() + Legalizing() + Passes({"reshape_chain_pass"}) + Legalizing() +
         Passes({"accelerator_partition_pass"});
}

}  // namespace tenon::lists
