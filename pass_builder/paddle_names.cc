#include "pass_builder/paddle_names.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

#include <array>
#include <string>

namespace tenon {
namespace {

struct Counterpart {
  std::string_view ours;
  // Separated by spaces.
  std::string_view paddles;
};

// From the CPU, oneDNN, GPU, TensorRT and XPU lists of Paddle 2.0 to 3.0.
constexpr auto kCounterparts = std::to_array<Counterpart>({
    {"conv_bn_fuse_pass",
     "conv_eltwiseadd_bn_fuse_pass conv_transpose_bn_fuse_pass "
     "conv_transpose_eltwiseadd_bn_fuse_pass conv2d_bn_fuse_pass"},
    {"conv_affine_fuse_pass",
     "conv_affine_channel_onednn_fuse_pass conv_bias_onednn_fuse_pass "
     "conv_transpose_bias_onednn_fuse_pass conv_elementwise_add_fuse_pass conv2d_add_fuse_pass"},
    {"conv_elementwise_add_act_fuse_pass",
     "conv_elementwise_add2_act_fuse_pass conv_elementwise_add_onednn_fuse_pass "
     "conv_activation_onednn_fuse_pass conv2d_add_act_fuse_pass"},
    {"fc_elementwise_add_act_fuse_pass",
     "fc_act_onednn_fuse_pass matmul_activation_onednn_fuse_pass "
     "matmul_elementwise_add_onednn_fuse_pass matmul_add_act_fuse_pass "
     "repeated_fc_relu_fuse_pass"},
    {"fc_gru_fuse_pass", "mul_gru_fuse_pass"},
    {"fc_lstm_fuse_pass", "mul_lstm_fuse_pass"},
    {"matmul_affine_fuse_pass",
     "matmul_scale_fuse_pass matmul_v2_scale_fuse_pass scale_matmul_fuse_pass"},
    {"multihead_matmul_fuse_pass",
     "multihead_matmul_fuse_pass_v2 multihead_matmul_fuse_pass_v3 "
     "multihead_matmul_roformer_fuse_pass self_attention_fuse_pass vit_attention_fuse_pass "
     "trt_multihead_matmul_fuse_pass_v2 trt_multihead_matmul_fuse_pass_v3 "
     "trt_flash_multihead_matmul_fuse_pass trt_cross_multihead_matmul_fuse_pass "
     "trt_qk_multihead_matmul_fuse_pass"},
    {"embedding_eltwise_layernorm_fuse_pass",
     "trt_embedding_eltwise_layernorm_fuse_pass preln_embedding_eltwise_layernorm_fuse_pass"},
    {"skip_layernorm_fuse_pass",
     "trt_skip_layernorm_fuse_pass preln_skip_layernorm_fuse_pass "
     "preln_residual_bias_fuse_pass"},
    {"shuffle_channel_detect_pass", "shuffle_channel_onednn_detect_pass"},
    {"identity_op_clean_pass", "identity_scale_op_clean_pass"},
    {"simplify_with_basic_ops_pass", "delete_dropout_op_pass"},
    {"",
     "adaptive_pool2d_convert_global_pass add_shadow_output_after_dead_parameter_pass "
     "add_support_int8_pass batch_norm_act_fuse_pass cpu_bfloat16_pass "
     "cpu_bfloat16_placement_pass cpu_quantize_squash_pass cudnn_placement_pass "
     "delete_quant_dequant_filter_op_pass delete_quant_dequant_linear_op_pass "
     "delete_quant_dequant_op_pass delete_remove_padding_recover_padding_pass "
     "delete_weight_dequant_linear_op_pass dense_fc_to_sparse_pass "
     "dense_multihead_matmul_to_sparse_pass depthwise_conv_onednn_pass "
     "elementwise_act_onednn_fuse_pass elementwise_groupnorm_act_pass "
     "elementwiseadd_transpose_pass embedding_with_eltwise_add_xpu_fuse_pass fc_onednn_pass "
     "fc_xpu_fuse_pass flatten2_matmul_fuse_pass fuse_multi_transformer_layer_pass "
     "fused_multi_transformer_decoder_fuse_qkv_pass fused_multi_transformer_decoder_pass "
     "fused_multi_transformer_encoder_fuse_qkv_pass fused_multi_transformer_encoder_pass "
     "generate_sequence_xpu_fuse_pass gpu_cpu_flatten2_matmul_fuse_pass "
     "gpu_cpu_map_matmul_to_mul_pass gpu_cpu_map_matmul_v2_to_matmul_pass "
     "gpu_cpu_map_matmul_v2_to_mul_pass gpu_cpu_reshape2_matmul_fuse_pass "
     "gpu_cpu_squeeze2_matmul_fuse_pass groupnorm_act_pass inference_process_pass "
     "inplace_op_var_pass is_test_pass layernorm_shift_partition_fuse_pass "
     "link_xpu_op_max_pass map_matmul_to_mul_pass map_op_to_another_pass "
     "matmul_transpose_reshape_onednn_fuse_pass merge_layernorm_fuse_pass "
     "multi_devices_fused_multi_transformer_decoder_fuse_qkv_pass "
     "multi_devices_fused_multi_transformer_encoder_fuse_qkv_pass "
     "multi_devices_fused_multi_transformer_encoder_pass multi_encoder_xpu_fuse_pass "
     "multi_encoder_xpu_slice_fuse_pass operator_reshape2_onednn_fuse_pass "
     "onednn_placement_pass "
     "operator_scale_onednn_fuse_pass operator_unsqueeze2_onednn_fuse_pass "
     "preln_elementwise_groupnorm_act_pass preln_layernorm_x_fuse_pass "
     "quant_conv2d_dequant_fuse_pass remove_padding_recover_padding_pass "
     "reshape2_matmul_fuse_pass reshape_transpose_matmul_onednn_fuse_pass "
     "reverse_roll_fuse_pass seq_concat_fc_fuse_pass seqconv_eltadd_relu_fuse_pass "
     "seqpool_cvm_concat_fuse_pass set_subgraph_edge_pass softplus_activation_onednn_fuse_pass "
     "sparse_conv_optim_pass split_layernorm_to_math_ops_pass squared_mat_sub_fuse_pass "
     "squeeze2_matmul_fuse_pass squeeze2_transpose2_onednn_fuse_pass "
     "trans_layernorm_fuse_pass transfer_layout_elim_pass transfer_layout_pass "
     "transpose_flatten_concat_fuse_pass trt_delete_weight_dequant_linear_op_pass "
     "trt_map_ops_to_matrix_multiply_pass "
     "trt_prompt_tuning_embedding_eltwise_layernorm_fuse_pass trt_remove_amp_strategy_op_pass "
     "trt_support_nhwc_pass"},
});

bool Lists(std::string_view words, std::string_view name) {
  return llvm::is_contained(llvm::split(words, ' '), llvm::StringRef(name));
}

}  // namespace

std::optional<std::string_view> PassForPaddles(std::string_view name) {
  // Paddle 2 says "mkldnn" for "onednn".
  std::string spelling(name);
  if (const size_t at = spelling.find("mkldnn"); at != std::string::npos)
    spelling.replace(at, 3, "one");
  for (const auto& [ours, paddles] : kCounterparts) {
    if (Lists(paddles, spelling)) return ours;
  }
  return std::nullopt;
}

bool IsPaddlesIdleStage(std::string_view name) {
  return Lists(
      "adjust_cudnn_workspace_size_pass inference_op_replace_pass memory_optimize_pass "
      "save_optimized_model_pass",
      name);
}

}  // namespace tenon
