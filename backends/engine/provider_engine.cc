#include "backends/engine/provider_engine.h"

#include <optional>
#include <utility>

#include "backends/engine/cache_entry.h"
#include "backends/engine/part_file.h"
#include "runtime/engine/onnx_runtime.h"
#include "runtime/engine/session.h"
#include "support/files.h"
#include "support/make_error.h"

namespace tenon {
namespace {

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
EngineSession OpenRewritten(const PartFile& file, const std::string& cache, const std::string& key,
                            const EngineSessionOptions& options) {
  std::optional<EngineSession> session;
  const auto read = [&](const std::string& folder) {
    EngineSessionOptions as_it_is = options;
    as_it_is.optimizes = false;
    session = EngineSession::FromFile(folder + "/part.onnx", as_it_is);
  };
  const auto write = [&](const std::string& folder) {
    EngineSessionOptions saving = options;
    saving.rewritten_path = folder + "/part.onnx";
    saving.config["session.optimized_model_external_initializers_file_name"] = "part.onnx.data";
    session = file.Open<EngineSession>(saving);
  };
  UseCacheEntry(cache, key, read, write);
  return session.value();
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

  NodeJudge MakeJudge() const override {
    if (def_.make_judge) return def_.make_judge();
    return [](const Node& /*node*/) { return Verdict(true); };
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
    const auto options_with = [&](const std::string& folder) {
      EngineSessionOptions options = OptionsFor(settings, folder);
      options.spins_between_runs = request.runs_alone;
      return options;
    };
    const EngineSessionOptions options = options_with("");
    if (settings.engine_cache.empty()) return file.Open<EngineSession>(options);
    const std::string key = file.Hash(CacheContext(options));
    if (OnCpu()) return OpenRewritten(file, settings.engine_cache, key, options);
    // Other providers go on writing to their folders as they meet new sizes.
    const std::string folder = Format("{}/{}", settings.engine_cache, key);
    CreateDirectories(folder);
    return file.Open<EngineSession>(options_with(folder));
  }

  ProviderEngineDef def_;
};

}  // namespace

std::shared_ptr<const Engine> MakeProviderEngine(ProviderEngineDef def) {
  return std::make_shared<ProviderEngine>(std::move(def));
}

}  // namespace tenon
