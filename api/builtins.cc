#include "api/builtins.h"

#include "analysis/analysis_passes.h"
#include "analysis/importers.h"
#include "api/check.h"
#include "backends/accelerator/accelerator_target.h"
#include "backends/cpu/cpu_target.h"
#include "backends/engine/engine_targets.h"
#include "backends/gpu/gpu_target.h"
#include "backends/onnx/onnx_target.h"
#include "eval/control/control_kernels.h"
#include "eval/math/math_kernels.h"
#include "eval/nn/nn_kernels.h"
#include "eval/tensor/tensor_kernels.h"
#include "ops/contrib/contrib_ops.h"
#include "ops/control/control_ops.h"
#include "ops/fused/fused_ops.h"
#include "ops/math/math_ops.h"
#include "ops/nn/nn_ops.h"
#include "ops/properties/properties.h"
#include "ops/recurrent/decoder_ops.h"
#include "ops/tensor/tensor_ops.h"
#include "ops/transformer/transformer_ops.h"
#include "passes/cleanup/passes.h"
#include "passes/contrib/passes.h"
#include "passes/debug/graph_viz_pass.h"
#include "passes/lowering/passes.h"
#include "passes/movement/passes.h"
#include "passes/precision/passes.h"
#include "passes/quantize/passes.h"
#include "passes/recognition/passes.h"
#include "passes/recurrent/passes.h"
#include "passes/transformer/passes.h"
#include "passes/weights/passes.h"
#include "verify/jitter.h"

namespace tenon {
namespace {

std::shared_ptr<KernelRegistry> BuiltinKernels() {
  auto kernels = std::make_shared<KernelRegistry>();
  AddMathKernels(*kernels);
  AddTensorKernels(*kernels);
  AddControlKernels(*kernels);
  AddNnKernels(*kernels);
  AddJitterKernel(*kernels);
  return kernels;
}

PassRegistry BuiltinPasses() {
  PassRegistry passes;
  passes.Add(ArithmeticChainPass());
  passes.Add(CastChainPass());
  passes.Add(ClipChainPass());
  passes.Add(CommonSubexpressionEliminationPass());
  passes.Add(ConstantBranchPass());
  passes.Add(ConstantFoldingPass());
  passes.Add(DeadCodeEliminationPass());
  passes.Add(IdentityOpCleanPass());
  passes.Add(InlineFunctionsPass());
  passes.Add(ShareWeightsPass());
  passes.Add(SimplifyWithBasicOpsPass());

  passes.Add(ContribFusePass());
  passes.Add(ContribLowerPass());
  passes.Add(ResidualSumPass());

  passes.Add(ConvAffineFusePass());
  passes.Add(ConvBnFusePass());
  passes.Add(FcFusePass());
  passes.Add(MatmulAffineFusePass());
  passes.Add(PadFusePass());

  passes.Add(movement::ImpossibleBranchPass());
  passes.Add(movement::MatmulScalePass());
  passes.Add(movement::ReductionFusePass());
  passes.Add(movement::ReshapeChainPass());
  passes.Add(movement::ReshapeSinkPass());
  passes.Add(movement::ScatterChainPass());
  passes.Add(movement::ShapeArithmeticPass());
  passes.Add(movement::SiblingSlicesPass());
  passes.Add(movement::SliceHoistPass());
  passes.Add(movement::SliceConcatChainPass());
  passes.Add(movement::TransposeSinkPass());

  passes.Add(recognition::GeluFusePass());
  passes.Add(recognition::GroupNormFusePass());
  passes.Add(recognition::HardSwishFusePass());
  passes.Add(recognition::LayerNormFusePass());
  passes.Add(recognition::MishFusePass());
  passes.Add(recognition::RmsNormFusePass());
  passes.Add(recognition::RotaryEmbeddingFusePass());
  passes.Add(recognition::SiluFusePass());
  passes.Add(recognition::ShuffleChannelDetectPass());

  passes.Add(transformer::EmbeddingEltwiseLayernormFusePass());
  passes.Add(transformer::FcElementwiseLayernormFusePass());
  passes.Add(transformer::MultiheadMatmulFusePass());
  passes.Add(transformer::SkipLayernormFusePass());

  passes.Add(AttentionLstmFusePass());
  passes.Add(FcGruFusePass());
  passes.Add(FcLstmFusePass());

  passes.Add(AutoMixedPrecisionPass());
  passes.Add(quantize::DynamicQuantizePass());
  passes.Add(quantize::Int4QuantizePass());
  passes.Add(quantize::OutlierRescalePass());
  passes.Add(quantize::StaticQuantizePass());

  passes.Add(ConvElementwiseAddActFusePass());
  passes.Add(FcElementwiseAddActFusePass());
  passes.Add(RuntimeContextCachePass());

  passes.Add(GraphVizPass());
  return passes;
}

}  // namespace

std::shared_ptr<OpRegistry> BuiltinOps() {
  auto ops = std::make_shared<OpRegistry>();
  AddMathOps(*ops);
  AddTensorOps(*ops);
  AddControlOps(*ops);
  AddNnOps(*ops);
  AddFusedOps(*ops);
  AddTransformerOps(*ops);
  AddDecoderOps(*ops);
  AddContribOps(*ops);
  properties::AddAxisRoles(*ops);
  properties::AddCosts(*ops);
  properties::AddElementwiseRanges(*ops);
  properties::AddFormulas(*ops);
  properties::AddLayerRanges(*ops);
  properties::AddMovementRanges(*ops);
  properties::AddPrecision(*ops);
  return ops;
}

std::shared_ptr<Registry> MakeBuiltins() {
  auto registry = std::make_shared<Registry>(BuiltinOps(), BuiltinKernels(), BuiltinPasses());
  AddImporters(*registry);
  AddAnalysisPasses(*registry);
  registry->AddAnalysisPass(TargetCheckPass());
  AddOnnxTargets(*registry);
  AddCpuTarget(*registry);
  AddGpuTargets(*registry);
  AddEngineTargets(*registry);
  AddAcceleratorTargets(*registry);
  return registry;
}

const std::shared_ptr<const Registry>& Builtins() {
  // Never destroyed, since a model on another thread may still refer to its operators.
  static const auto* const kBuiltins = new std::shared_ptr<const Registry>(MakeBuiltins());
  return *kBuiltins;
}

}  // namespace tenon
