#include "api/make_job.h"

#include <cstdio>
#include <set>
#include <utility>

#include "analysis/analysis_passes.h"
#include "api/builtins.h"
#include "api/check.h"
#include "api/load_plugin.h"
#include "eval/evaluator.h"
#include "pass_builder/compile_rules.h"
#include "support/errors.h"

namespace tenon {
namespace {

void CheckMentions(const Pipeline& pipeline, const Registry& registry, const PassManager& manager) {
  for (const Mention& mention : pipeline.mentions) {
    try {
      mention.analysis ? void(registry.GetAnalysisPass(mention.entry.name))
                       : manager.Validate({&mention.entry, 1});
    } catch (const Error& error) {
      throw error.At(mention.place);
    }
  }
}

void WarnOfIdleRules(const Pipeline& pipeline) {
  const PassBuilder& builder = pipeline.builder;
  std::set<std::string> seen;
  for (const auto& [name, json] : pipeline.rules) {
    if (seen.insert(name).second && builder.GetPassIndex(name) == static_cast<size_t>(-1) &&
        !builder.GetAllDeletedPasses().contains(name)) {
      builder.logger().Warn(Format(
          R"(the rule '{0}' never runs, since no list names it; add the edit {{"append": "{0}"}})",
          name));
    }
  }
}

// A precision is a request for the pass that brings it about, unless the user deleted that.
void ApplyPrecision(const JobSettings& settings, PassBuilder& builder) {
  const std::string pass = "auto_mixed_precision_pass";
  const bool listed = builder.GetPassIndex(pass) != static_cast<size_t>(-1);
  if (!settings.precision.empty() && settings.precision != "fp32" &&
      (listed || !builder.GetAllDeletedPasses().contains(pass))) {
    if (!listed) builder.AppendPass(pass);
    builder.SetOption(pass, "precision", settings.precision);
  } else if (!listed) {
    return;
  }
  if (!settings.calibration.empty()) builder.SetOption(pass, "calibration", settings.calibration);
}

}  // namespace

std::shared_ptr<const Registry> MakeRegistry(const Config& config) {
  const std::shared_ptr<OpRegistry> ops = BuiltinOps();
  auto registry = std::make_shared<Registry>(ops, BuiltinKernels(),
                                             BuiltinPasses(config.target(), config.settings()));
  AddAnalysisPasses(*registry);
  registry->AddAnalysisPass(TargetCheckPass());
  for (const PluginPath& plugin : config.pipeline().plugins) LoadPlugin(plugin, *registry);
  for (const Config::Extension& extend : config.extensions()) extend(*registry);
  for (PassDef& pass : CompileRules(config.pipeline().rules, registry->passes(), *ops))
    registry->AddPass(std::move(pass));
  return registry;
}

Job MakeJob(const Config& config, const std::string& default_target) {
  Pipeline pipeline = config.pipeline();
  if (pipeline.target.empty()) pipeline.SetTarget(default_target);
  const JobSettings& settings = pipeline.settings;
  ApplyPrecision(settings, pipeline.builder);

  Job job;
  job.registry = MakeRegistry(config);
  job.model_path = config.model_path();
  job.model_bytes = config.model_buffer();
  job.settings = settings;
  job.passes = pipeline.builder.entries();
  job.analysis_passes = pipeline.builder.AnalysisPasses();
  const auto evaluator = std::make_shared<const Evaluator>(job.registry->kernels());
  job.environment = {BuiltinTarget(pipeline.target, settings.opset), evaluator,
                     BuiltinRunner(evaluator, settings.threads), pipeline.builder.logger(),
                     settings.debug_dir};
  job.backends = BackendsFor(pipeline.target, settings, pipeline.builder.logger());
  job.print = [](std::string_view text) { std::fwrite(text.data(), 1, text.size(), stdout); };

  const PassManager manager(job.registry->passes(), job.environment);
  CheckMentions(pipeline, *job.registry, manager);
  manager.Validate(job.passes);
  for (const std::string& name : job.analysis_passes) job.registry->GetAnalysisPass(name);
  WarnOfIdleRules(pipeline);
  return job;
}

std::unique_ptr<Model> ReadModel(const Config& config) {
  Job job = MakeJob(config, "onnx");
  job.needs_weights = false;
  IrGraphBuildPass().run(job);
  IrGraphCleanPass().run(job);
  return std::move(job.model);
}

}  // namespace tenon
