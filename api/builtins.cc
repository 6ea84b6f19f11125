#include "api/builtins.h"

#include "backends/accelerator/legalize/legalizing_passes.h"
#include "backends/cpu/cpu_backend.h"
#include "backends/gpu/cuda/cuda_device.h"
#include "backends/gpu/fusion/fusion_passes.h"
#include "backends/gpu/gpu_backend.h"
#include "backends/gpu/opencl/opencl_device.h"
#include "eval/control/control_kernels.h"
#include "eval/evaluator.h"
#include "eval/math/math_kernels.h"
#include "eval/nn/nn_kernels.h"
#include "eval/tensor/tensor_kernels.h"
#include "ops/control/control_ops.h"
#include "ops/fused/fused_ops.h"
#include "ops/math/math_ops.h"
#include "ops/nn/nn_ops.h"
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

namespace tenon {

std::shared_ptr<OpRegistry> BuiltinOps() {
  auto ops = std::make_shared<OpRegistry>();
  AddMathOps(*ops);
  AddTensorOps(*ops);
  AddControlOps(*ops);
  AddNnOps(*ops);
  AddFusedOps(*ops);
  AddTransformerOps(*ops);
  AddDecoderOps(*ops);
  AddGpuFusionOps(*ops);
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

PassRegistry BuiltinPasses() { return BuiltinPasses("onnx", {}); }

PassRegistry BuiltinPasses(const std::string& target, const JobSettings& settings) {
  PassRegistry passes;
  AddCleanupPasses(passes);
  AddWeightPasses(passes);
  AddMovementPasses(passes);
  AddRecognitionPasses(passes);
  AddTransformerPasses(passes);
  AddRecurrentPasses(passes);
  AddPrecisionPasses(passes);
  AddLoweringPasses(passes);
  AddCpuPasses(passes);
  AddGpuPasses(passes, settings.host_nodes);
  AddGpuFusionPasses(passes);
  const Accelerator accelerator = AcceleratorOf(target, settings);
  AddLegalizingPasses(passes, accelerator);
  AddAcceleratorPasses(passes, accelerator);
  passes.Add(GraphVizPass());
  return passes;
}

std::vector<std::shared_ptr<const Backend>> BackendsFor(std::string_view target) {
  return BackendsFor(target, {}, {});
}

std::vector<std::shared_ptr<const Backend>> BackendsFor(std::string_view target,
                                                        const JobSettings& settings,
                                                        const Logger& logger) {
  if (target == "reference") return {};
  const std::shared_ptr<const Backend> cpu = MakeCpuBackend();
  const GpuOptions gpu = {settings.device, settings.debug_dir, logger};
  if (target == "cuda") return {MakeGpuBackend("cuda", OpenCudaDevice, gpu), cpu};
  if (target == "opencl") return {MakeGpuBackend("opencl", OpenOpenClDevice, gpu), cpu};
  if (NamesProfile(target)) {
    const auto evaluator = std::make_shared<Evaluator>(BuiltinKernels());
    return MakeSimulatedBackends(AcceleratorOf(std::string(target), settings), cpu, evaluator);
  }
  return {cpu};
}

}  // namespace tenon
