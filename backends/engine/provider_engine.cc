#include "backends/engine/provider_engine.h"

#include <llvm/Support/FileSystem.h>

#include <fstream>
#include <utility>

#include "backends/engine/part_file.h"
#include "runtime/engine/onnx_runtime.h"
#include "runtime/engine/session.h"
#include "support/files.h"
#include "support/make_error.h"

namespace tenon {
namespace {

namespace fs = llvm::sys::fs;

// The CPU provider lays weights out for the processor's vectors.
std::string InstructionSets() {
  std::ifstream processors("/proc/cpuinfo");
  for (std::string line; std::getline(processors, line);) {
    if (line.starts_with("flags") || line.starts_with("Features")) return line;
  }
  return "";
}

// All that a compiled part depends on beside the part. Providers' own keys leave some of it out:
// TensorRT's ignores the weights.
std::string CacheContext(const EngineSessionOptions& options) {
  std::string context = Format("{} {} {} {} {}", LoadOnnxRuntime().version, options.provider.name,
                               options.provider.plugin, options.provider.device, InstructionSets());
  for (const EngineOptions& entries : {options.provider.options, options.config}) {
    for (const auto& [key, value] : entries) context += Format(" {}={}", key, value);
  }
  for (const std::string& library : options.op_libraries) context += " " + library;
  return context;
}

// The CPU provider compiles nothing. What it can keep is the graph as it has rewritten it.
EngineSession OpenRewritten(const PartFile& file, const std::string& folder,
                            EngineSessionOptions options) {
  if (fs::exists(folder)) {
    try {
      EngineSessionOptions as_it_is = options;
      as_it_is.optimizes = false;
      return EngineSession::FromFile(folder + "/part.onnx", as_it_is);
    } catch (const Error&) {
      (void)fs::remove_directories(folder);
    }
  }
  const ScratchFolder staging(folder);
  CreateDirectories(staging / "entry");
  options.rewritten_path = staging / "entry/part.onnx";
  options.config["session.optimized_model_external_initializers_file_name"] = "part.onnx.data";
  EngineSession session = file.Open<EngineSession>(options);
  // If another process was first, its entry is as good.
  (void)fs::rename(staging / "entry", folder);
  return session;
}

class ProviderEngine : public Engine {
 public:
  explicit ProviderEngine(ProviderEngineDef def) : def_(std::move(def)) {}

  const std::string& name() const override { return def_.name; }

  void Load(const JobSettings& settings) const override {
    try {
      LoadOnnxRuntime();
    } catch (const Error& error) {
      if (def_.provider.advice.empty()) throw;
      throw Unavailable("{} runs through ONNX Runtime, but {}", def_.name, error.summary())
          .WithHint(Format("{} {}", def_.provider.advice, error.hint()));
    }
    LoadProvider(OptionsFor(settings, "").provider);
  }

  CompiledPart Compile(const CompileRequest& request) const override {
    const EngineSession session = Open(request);
    std::vector<std::string> names;
    for (const Port& port : request.part.graph().input_ports()) names.push_back(port.name);
    CompiledPart compiled = {
        [session, names](std::span<const Datum> inputs) { return session.Run(names, inputs); },
        session.OutputTypes()};
    for (const auto& [node, op] : session.refused_nodes()) compiled.refusals.push_back({node, op});
    return compiled;
  }

 private:
  bool OnCpu() const { return def_.provider.name == kCpuProvider; }

  // The CPU provider has no options, so there all are the session's.
  EngineSessionOptions OptionsFor(const JobSettings& settings, const std::string& cache) const {
    EngineSessionOptions options = {.provider = def_.provider,
                                    .optimizes = def_.rewrites,
                                    .threads = settings.threads,
                                    .op_libraries = settings.op_libraries};
    options.provider.device = settings.device;
    if (def_.options) options.provider.options = def_.options(settings, cache);
    for (const auto& [key, value] : settings.engine_options) {
      const bool of_session = OnCpu() || key.starts_with("session.") || key.starts_with("ep.");
      (of_session ? options.config : options.provider.options)[key] = value;
    }
    return options;
  }

  EngineSession Open(const CompileRequest& request) const {
    const JobSettings& settings = request.settings;
    const PartFile file(request.part);
    std::string cache;
    if (!settings.engine_cache.empty()) {
      cache =
          Format("{}/{}", settings.engine_cache, file.Hash(CacheContext(OptionsFor(settings, ""))));
      CreateDirectories(OnCpu() ? settings.engine_cache : cache);
    }
    EngineSessionOptions options = OptionsFor(settings, cache);
    options.spins_between_runs = request.runs_alone;
    return OnCpu() && !cache.empty() ? OpenRewritten(file, cache, options)
                                     : file.Open<EngineSession>(options);
  }

  ProviderEngineDef def_;
};

}  // namespace

std::shared_ptr<const Engine> MakeProviderEngine(ProviderEngineDef def) {
  return std::make_shared<ProviderEngine>(std::move(def));
}

}  // namespace tenon
