// Large patterns come before small ones, which could break them; portable rewrites come before
// those for one target.
#include "pass_builder/default_lists.h"

#include <algorithm>

#include "formats/profile/profiles.h"
#include "pass_builder/lists.h"
#include "support/errors.h"
#include "support/text.h"

namespace tenon::lists {

List Passes(std::initializer_list<const char*> names) {
  List list;
  for (const char* name : names) list.push_back({name});
  return list;
}

List operator+(List list, const List& more) {
  list.insert(list.end(), more.begin(), more.end());
  return list;
}

// Folding and clean-up feed one another, so they repeat.
List Cleanup() {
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

List Recognition() {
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

List Chains() {
  return {PassEntry::Repeat(Passes({
      "transpose_sink_pass",
      "reshape_sink_pass",
      "reshape_chain_pass",
      "arithmetic_chain_pass",
      "reduction_fuse_pass",
  }))};
}

// After recognition, whose patterns these would disturb. A bias may stand on either side of a
// BatchNormalization, so conv_affine_fuse_pass runs on both.
List Simplification() {
  return Chains() +
         Passes({
             "pad_fuse_pass",
             "conv_affine_fuse_pass",
             "conv_bn_fuse_pass",
             "conv_affine_fuse_pass",
             "matmul_affine_fuse_pass",
             "fc_fuse_pass",
         }) +
         Chains();
}

// attention_lstm_fuse_pass looks again, now that weights are folded and branches decided.
List Recurrent() {
  return Passes({"attention_lstm_fuse_pass", "fc_gru_fuse_pass", "fc_lstm_fuse_pass"});
}

List OnnxList() {
  return Passes({"simplify_with_basic_ops_pass", "inline_functions_pass"}) + Cleanup() +
         Recognition() + Passes({"sibling_slices_pass", "matmul_scale_pass"}) + Simplification() +
         Recurrent() + Cleanup();
}

List CpuList() {
  return Passes({"simplify_with_basic_ops_pass", "attention_lstm_fuse_pass",
                 "inline_functions_pass"}) +
         Cleanup() + Recognition() +
         Passes({"multihead_matmul_fuse_pass", "embedding_eltwise_layernorm_fuse_pass"}) +
         Simplification() + Recurrent() + Cleanup() +
         Passes({
             "skip_layernorm_fuse_pass",
             "cpu_quantized_product_pass",
             "cpu_quantized_activation_pass",
             "cpu_integer_product_pass",
             "conv_elementwise_add_act_fuse_pass",
             "fc_elementwise_add_act_fuse_pass",
             "fc_elementwise_layernorm_fuse_pass",
             "cpu_expand_depthwise_fuse_pass",
             "cpu_winograd_pass",
             "cpu_layout_pass",
             "runtime_context_cache_pass",
         });
}

}  // namespace tenon::lists

namespace tenon {
namespace {

bool IsGpu(std::string_view target) { return target == "cuda" || target == "opencl"; }

}  // namespace

std::vector<PassEntry> DefaultPasses(std::string_view target) {
  // The reference target is the oracle, so it runs the model as read.
  if (target == "reference") return {};
  if (target == "onnx") return lists::OnnxList();
  if (target == "cpu") return lists::CpuList();
  if (IsGpu(target)) return lists::GpuList();
  if (NamesProfile(target)) return lists::AcceleratorList();
  std::vector<std::string> names = BuiltinProfileNames();
  names.insert(names.begin(), {"onnx", "cpu", "reference", "cuda", "opencl"});
  throw NotFound("there is no target '{}'", target).WithHint(DidYouMean(target, names));
}

std::vector<std::string> DefaultAnalysisPasses() {
  return {"ir_graph_build_pass", "ir_graph_clean_pass", "ir_analysis_pass"};
}

std::vector<std::string> StagesFor(std::string_view target, std::string_view old_target,
                                   std::vector<std::string> stages) {
  constexpr const char* kUpload = "ir_params_sync_among_devices_pass";
  if (IsGpu(target) == IsGpu(old_target)) return stages;
  std::erase(stages, kUpload);
  const auto passes = std::ranges::find(stages, "ir_analysis_pass");
  if (IsGpu(target) && passes != stages.end()) stages.insert(passes + 1, kUpload);
  return stages;
}

}  // namespace tenon
