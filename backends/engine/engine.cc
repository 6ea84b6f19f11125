#include "backends/engine/engine.h"

#include <algorithm>

#include "analysis/job.h"
#include "backends/accelerator/accelerator.h"
#include "backends/engine/engine_limits.h"
#include "backends/engine/openvino_engine.h"
#include "backends/engine/provider_engine.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon {
namespace {

std::string Flag(bool value) { return value ? "1" : "0"; }

// Without these flags TensorRT computes even a float16 graph in float32.
EngineOptions TensorRtOptions(const JobSettings& settings, const std::string& cache) {
  EngineOptions options = {{"device_id", Format("{}", settings.device)},
                           {"trt_fp16_enable", Flag(settings.precision == "fp16")},
                           {"trt_int8_enable", Flag(settings.precision == "int8")}};
  if (settings.precision == "bf16") options["trt_bf16_enable"] = "1";
  if (!cache.empty())
    options.insert({{"trt_engine_cache_enable", "1"}, {"trt_engine_cache_path", cache}});
  return options;
}

EngineOptions TensorRtRtxOptions(const JobSettings& /*settings*/, const std::string& cache) {
  // A captured graph needs the same addresses on every run.
  EngineOptions options = {{"enable_cuda_graph", "0"}};
  if (!cache.empty()) options["nv_runtime_cache_path"] = cache;
  return options;
}

EngineOptions MiGraphXOptions(const JobSettings& settings, const std::string& cache) {
  EngineOptions options = {{"device_id", Format("{}", settings.device)}};
  if (!cache.empty()) options["migraphx_model_cache_dir"] = cache;
  return options;
}

EngineOptions CudaOptions(const JobSettings& settings, const std::string& /*cache*/) {
  return {{"device_id", Format("{}", settings.device)},
          {"use_tf32", Flag(settings.precision == "tf32")}};
}

std::vector<std::shared_ptr<const Engine>> BuiltinEngines() {
  return {
      MakeProviderEngine({.name = kOnnxRuntimeEngine,
                          .provider = {},
                          .rewrites = true,
                          .make_judge = OnnxRuntimeJudge}),
      MakeOpenVinoEngine(),
      MakeProviderEngine(
          {.name = "tensorrt",
           .provider = {.name = "TensorrtExecutionProvider",
                        .advice = "Run `pip install onnxruntime-gpu` in place of onnxruntime, and "
                                  "add the folders of TensorRT and CUDA to LD_LIBRARY_PATH."},
           .options = TensorRtOptions}),
      MakeProviderEngine(
          {.name = "tensorrt_rtx",
           .provider = {.name = "NvTensorRTRTXExecutionProvider",
                        .plugin = "libonnxruntime_providers_nv_tensorrt_rtx.so",
                        .package = "onnxruntime_ep_nv_tensorrt_rtx",
                        .advice = "Run `pip install onnxruntime-ep-nv-tensorrt-rtx`, and import "
                                  "that package once. It needs an RTX GPU."},
           .options = TensorRtRtxOptions}),
      MakeProviderEngine({.name = "migraphx",
                          .provider = {.name = "MIGraphXExecutionProvider",
                                       .advice = "Install ROCm with MIGraphX, and run `pip install "
                                                 "onnxruntime-migraphx` in place of onnxruntime."},
                          .options = MiGraphXOptions}),
      MakeProviderEngine(
          {.name = "onnxruntime_cuda",
           .provider = {.name = "CUDAExecutionProvider",
                        .advice = "Run `pip install onnxruntime-gpu` in place of onnxruntime, and "
                                  "add the folders of CUDA and cuDNN to LD_LIBRARY_PATH."},
           .options = CudaOptions,
           .rewrites = true}),
  };
}

std::shared_ptr<const Engine> FindBuiltin(const std::string& name) {
  const auto engines = BuiltinEngines();
  const auto found = std::ranges::find(engines, name, &Engine::name);
  return found == engines.end() ? nullptr : *found;
}

}  // namespace

Verdict Engine::Loads(const JobSettings& settings) const {
  try {
    Load(settings);
    return true;
  } catch (const Error& error) {
    if (error.category() != ErrorCategory::kUnavailable) throw;
    return Verdict::No(Format("{}. {}", error.summary(), error.hint()));
  }
}

std::shared_ptr<const Engine> EngineNamed(const std::string& name) {
  if (name == kSimulatedEngine) return nullptr;
  if (auto builtin = FindBuiltin(name)) return builtin;
  if (name.find(".so") != std::string::npos) {
    const std::string path = name.find('/') == std::string::npos ? "./" + name : name;
    return MakeProviderEngine({.name = name, .provider = {.name = "", .plugin = path}});
  }
  if (name.ends_with("ExecutionProvider")) {
    return MakeProviderEngine(
        {.name = name,
         .provider = {.name = name, .advice = "Install a build of ONNX Runtime that has it."},
         .rewrites = true});
  }
  std::vector<std::string> names = {kSimulatedEngine};
  for (const auto& engine : BuiltinEngines()) names.push_back(engine->name());
  throw NotFound("there is no engine '{}'", name)
      .WithHint(Format("Give one of {}; a provider's name; or a plugin's path.", Join(names)));
}

std::shared_ptr<const Engine> EngineOfProfile(const Job& job) {
  if (!job.settings.engine.empty()) return EngineNamed(job.settings.engine);
  const std::shared_ptr<const Engine> own = FindBuiltin(ProfileOf(job.environment.target)->name);
  return own && own->Loads(job.settings) ? own : nullptr;
}

std::string WhyOwnEngineIsMissing(const Job& job) {
  const std::shared_ptr<const Engine> own = FindBuiltin(ProfileOf(job.environment.target)->name);
  return own ? own->Loads(job.settings).reason() : "";
}

bool IsSimulated(const Job& job) {
  return ProfileOf(job.environment.target) && !EngineOfProfile(job);
}

}  // namespace tenon
