#include "pass_builder/lists.h"

namespace tenon {

PassList operator+(PassList list, const PassList& more) {
  list.insert(list.end(), more.begin(), more.end());
  return list;
}

namespace lists {

PassList Passes(std::initializer_list<const char*> names) {
  PassList list;
  for (const char* name : names) list.push_back({name});
  return list;
}

PassList Opening() { return Inlining() + ContribLowering() + Cleanup(); }

PassList Inlining() { return Passes({"simplify_with_basic_ops_pass", "inline_functions_pass"}); }

PassList ContribLowering() { return {{"contrib_lower_pass", {{"only_missing", true}}}}; }

// Folding and clean-up feed one another, so they repeat.
PassList Cleanup() {
  return {PassEntry::Repeat(Passes({
      "shape_arithmetic_pass",
      "constant_folding_pass",
      "constant_branch_pass",
      "impossible_branch_pass",
      "identity_op_clean_pass",
      "cast_chain_pass",
      "clip_chain_pass",
      "reshape_chain_pass",
      "slice_concat_chain_pass",
      "scatter_chain_pass",
      "share_weights_pass",
      "common_subexpression_elimination_pass",
      "dead_code_elimination_pass",
  }))};
}

PassList Recognition() {
  return Passes({
      "layer_norm_fuse_pass",
      "rms_norm_fuse_pass",
      "group_norm_fuse_pass",
      "gelu_fuse_pass",
      "silu_fuse_pass",
      "hard_swish_fuse_pass",
      "mish_fuse_pass",
      "rotary_embedding_fuse_pass",
      "shuffle_channel_detect_pass",
  });
}

PassList Chains() {
  return {PassEntry::Repeat(Passes({
      "transpose_sink_pass",
      "reshape_sink_pass",
      "reshape_chain_pass",
      "arithmetic_chain_pass",
      "reduction_fuse_pass",
  }))};
}

// A bias may stand on either side of a BatchNormalization, so conv_affine_fuse_pass runs on both.
PassList WeightFolding() {
  return Passes({"pad_fuse_pass", "conv_affine_fuse_pass", "conv_bn_fuse_pass",
                 "conv_affine_fuse_pass", "matmul_affine_fuse_pass"});
}

PassList Simplification() {
  return Chains() + WeightFolding() + Passes({"fc_fuse_pass"}) + Chains();
}

// attention_lstm_fuse_pass looks again, now that weights are folded and branches decided.
PassList Recurrent() {
  return Passes({"attention_lstm_fuse_pass", "fc_gru_fuse_pass", "fc_lstm_fuse_pass"});
}

}  // namespace lists
}  // namespace tenon
