#include "backends/engine/openvino_engine.h"

#include <nlohmann/json.hpp>
#include <optional>

#include "backends/engine/cache_entry.h"
#include "backends/engine/engine_limits.h"
#include "backends/engine/part_file.h"
#include "backends/engine/provider_engine.h"
#include "runtime/engine/openvino.h"
#include "support/files.h"
#include "support/make_error.h"

namespace tenon {
namespace {

constexpr const char* kDeviceOption = "device_type";

std::string DeviceOf(const JobSettings& settings) {
  const auto given = settings.engine_options.find(kDeviceOption);
  return given == settings.engine_options.end() ? "CPU" : given->second;
}

// Left alone, OpenVINO computes a float32 model in 16 bits wherever the device has them, and rounds
// to 8 bits the activations that meet compressed weights.
EngineOptions PropertiesOf(const JobSettings& settings) {
  EngineOptions properties = settings.engine_options;
  properties.erase(kDeviceOption);
  properties.emplace("PERFORMANCE_HINT", "LATENCY");
  const std::string device = DeviceOf(settings);
  if (device == "CPU") {
    properties.emplace("INFERENCE_NUM_THREADS", Format("{}", settings.threads));
    properties.emplace("INFERENCE_PRECISION_HINT", settings.precision == "bf16" ? "bf16" : "f32");
    properties.emplace("DYNAMIC_QUANTIZATION_GROUP_SIZE", "0");
  } else if (device.starts_with("GPU")) {
    properties.emplace("INFERENCE_PRECISION_HINT", settings.precision == "fp16" ? "f16" : "f32");
  }
  return properties;
}

bool HasOwnLibrary() {
  try {
    LoadOpenVino();
    return true;
  } catch (const Error&) {
    return false;
  }
}

// The provider takes the properties as one option.
JobSettings ForProvider(JobSettings settings) {
  const std::string device = DeviceOf(settings);
  nlohmann::json config;
  EngineOptions properties = PropertiesOf(settings);
  if (!settings.engine_cache.empty()) {
    CreateDirectories(settings.engine_cache);
    properties.emplace("CACHE_DIR", settings.engine_cache);
  }
  config[device.substr(0, device.find('.'))] = properties;
  settings.engine_options = {{kDeviceOption, device}, {"load_config", config.dump()}};
  settings.engine_cache.clear();
  return settings;
}

OpenVinoModel Open(const PartFile& file, const std::string& cache,
                   const OpenVinoModel::Options& options) {
  if (cache.empty()) return file.Open<OpenVinoModel>(options);
  std::optional<OpenVinoModel> model;
  const auto open = [&](const std::string& folder) {
    OpenVinoModel::Options caching = options;
    caching.properties.emplace("CACHE_DIR", folder);
    model = file.Open<OpenVinoModel>(caching);
  };
  const std::string context = Format("{} {} {} {}", LoadOpenVino(), options.device,
                                     nlohmann::json(options.properties).dump(), InstructionSets());
  UseCacheEntry(cache, file.Hash(context), open, open);
  return model.value();
}

class OpenVinoEngine : public Engine {
 public:
  const std::string& name() const override { return provider_->name(); }

  void Load(const JobSettings& settings) const override {
    try {
      LoadOpenVino();
    } catch (const Error& error) {
      if (provider_->Loads(ForProvider(settings))) return;
      throw error.WithHint(Format(
          "{} On Intel's hardware, `pip install onnxruntime onnxruntime-ep-openvino` serves too.",
          error.hint()));
    }
  }

  NodeJudge MakeJudge() const override { return OpenVinoJudge(); }

  CompiledPart Compile(const CompileRequest& request) const override {
    if (!HasOwnLibrary())
      return provider_->Compile({request.part, ForProvider(request.settings), request.runs_alone});
    const Graph& graph = request.part.graph();
    OpenVinoModel::Options options = {
        DeviceOf(request.settings), PropertiesOf(request.settings), graph.inputs().size(), {}};
    for (const Value* output : graph.outputs()) options.output_types.push_back(output->dtype());
    const OpenVinoModel model =
        Open(PartFile(request.part), request.settings.engine_cache, options);
    return {[model](std::span<const Datum> inputs) { return model.Run(inputs); }};
  }

 private:
  std::shared_ptr<const Engine> provider_ =
      MakeProviderEngine({.name = "openvino",
                          .provider = {.name = "OpenVINOExecutionProvider",
                                       .plugin = "libonnxruntime_providers_openvino_plugin.so",
                                       .package = "onnxruntime_ep_openvino"}});
};

}  // namespace

std::shared_ptr<const Engine> MakeOpenVinoEngine() { return std::make_shared<OpenVinoEngine>(); }

}  // namespace tenon
