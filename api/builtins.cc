#include "api/builtins.h"

#include "analysis/analysis_passes.h"
#include "analysis/importers.h"
#include "api/check.h"
#include "api/feeds.h"
#include "backends/accelerator/accelerator_target.h"
#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/cpu_target.h"
#include "backends/gpu/gpu_target.h"
#include "backends/onnx/onnx_target.h"
#include "eval/control/control_kernels.h"
#include "eval/math/math_kernels.h"
#include "eval/nn/nn_kernels.h"
#include "eval/tensor/tensor_kernels.h"
#include "ops/control/control_ops.h"
#include "ops/fused/fused_ops.h"
#include "ops/math/math_ops.h"
#include "ops/nn/nn_ops.h"
#include "ops/properties/properties.h"
#include "ops/recurrent/decoder_ops.h"
#include "ops/tensor/tensor_ops.h"
#include "ops/transformer/transformer_ops.h"
#include "passes/cleanup/cleanup_passes.h"
#include "passes/debug/graph_viz_pass.h"
#include "passes/lowering/lowering_passes.h"
#include "passes/movement/movement_passes.h"
#include "passes/precision/precision_passes.h"
#include "passes/recognition/recognition_passes.h"
#include "passes/recurrent/recurrent_passes.h"
#include "passes/transformer/transformer_passes.h"
#include "passes/weights/weights_passes.h"
#include "runtime/executor.h"

namespace tenon {
namespace {

std::shared_ptr<OpRegistry> BuiltinOps() {
  auto ops = std::make_shared<OpRegistry>();
  AddMathOps(*ops);
  AddTensorOps(*ops);
  AddControlOps(*ops);
  AddNnOps(*ops);
  AddFusedOps(*ops);
  AddTransformerOps(*ops);
  AddDecoderOps(*ops);
  properties::AddAxisRoles(*ops);
  properties::AddCosts(*ops);
  properties::AddElementwiseRanges(*ops);
  properties::AddFormulas(*ops);
  properties::AddLayerRanges(*ops);
  properties::AddMovementRanges(*ops);
  properties::AddPrecision(*ops);
  return ops;
}

std::shared_ptr<KernelRegistry> BuiltinKernels() {
  auto kernels = std::make_shared<KernelRegistry>();
  AddMathKernels(*kernels);
  AddTensorKernels(*kernels);
  AddControlKernels(*kernels);
  AddNnKernels(*kernels);
  return kernels;
}

PassRegistry BuiltinPasses() {
  PassRegistry passes;
  AddCleanupPasses(passes);
  AddWeightPasses(passes);
  AddMovementPasses(passes);
  AddRecognitionPasses(passes);
  AddTransformerPasses(passes);
  AddRecurrentPasses(passes);
  AddPrecisionPasses(passes);
  AddLoweringPasses(passes);
  passes.Add(GraphVizPass());
  return passes;
}

}  // namespace

std::shared_ptr<Registry> MakeBuiltins() {
  auto registry = std::make_shared<Registry>(BuiltinOps(), BuiltinKernels(), BuiltinPasses());
  AddImporters(*registry);
  AddAnalysisPasses(*registry);
  registry->AddAnalysisPass(TargetCheckPass());
  AddOnnxTargets(*registry);
  AddCpuTarget(*registry);
  AddGpuTargets(*registry);
  AddAcceleratorTargets(*registry);
  return registry;
}

const std::shared_ptr<const Registry>& Builtins() {
  // Never destroyed, since a model on another thread may still refer to its operators.
  static const auto* const kBuiltins = new std::shared_ptr<const Registry>(MakeBuiltins());
  return *kBuiltins;
}

ModelRunner BuiltinRunner(std::shared_ptr<const Evaluator> evaluator, int threads) {
  return [=](const Model& model, const NamedTensors& feeds, const ValueObserver& observer) {
    Executor executor(std::make_shared<Program>(model.Clone(), std::vector{MakeCpuBackend()},
                                                evaluator, ProgramOptions{.threads = threads}));
    return executor.Run(OrderInputs(model.graph(), feeds), {.observer = observer});
  };
}

}  // namespace tenon
