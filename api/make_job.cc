#include "api/make_job.h"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <cstdio>
#include <set>
#include <utility>

#include "analysis/analysis_passes.h"
#include "api/builtins.h"
#include "api/crash_reproducer.h"
#include "api/load_plugin.h"
#include "api/precision_passes.h"
#include "eval/evaluator.h"
#include "facts/calibration.h"
#include "formats/npz/calibration_files.h"
#include "pass_builder/compile_rules.h"
#include "pass_builder/paddle_names.h"
#include "support/job_files.h"
#include "support/make_error.h"
#include "support/printable.h"

namespace tenon {
namespace {

// Puts the matching pass in place of each of Paddle's that is not registered, or drops it.
std::vector<PassEntry> WithoutPaddleNames(const std::vector<PassEntry>& entries,
                                          const PassRegistry& passes, const Logger& logger) {
  std::vector<PassEntry> known;
  for (PassEntry entry : entries) {
    const auto ours = passes.Find(entry.name) ? std::nullopt : PassForPaddles(entry.name);
    if (ours && ours->empty()) {
      logger.Warn(Format("Paddle's {} is skipped: no pass here matches it.", entry.name));
      continue;
    }
    if (ours) entry.name = *ours;
    entry.group = WithoutPaddleNames(entry.group, passes, logger);
    known.push_back(std::move(entry));
  }
  return known;
}

bool IsIdleStage(const std::string& name, const Registry& registry) {
  return IsPaddlesIdleStage(name) && !registry.analysis_passes().contains(name);
}

void CheckMentions(const Pipeline& pipeline, const Registry& registry, const PassManager& manager) {
  Logger silent;
  silent.SetLevel(LogLevel::kOff);
  for (const Mention& mention : pipeline.mentions) {
    try {
      if (!mention.analysis) {
        if (registry.analysis_passes().contains(mention.entry.name) &&
            !registry.passes().Find(mention.entry.name)) {
          throw InvalidArgument("'{}' is an analysis pass, and this is the list of IR passes",
                                mention.entry.name)
              .WithHint(R"(Add it with "append_analysis", or list it under "analysis_passes".)");
        }
        manager.Validate(WithoutPaddleNames({mention.entry}, registry.passes(), silent));
      } else if (!IsIdleStage(mention.entry.name, registry)) {
        registry.GetAnalysisPass(mention.entry.name);
      }
    } catch (const Error& error) {
      throw error.At(mention.place);
    }
  }
}

void WarnOfIdleRules(const Pipeline& pipeline) {
  const PassBuilder& builder = pipeline.builder;
  std::set<std::string> seen;
  for (const Mention& mention : pipeline.mentions) seen.insert(mention.entry.name);
  for (const auto& [name, json] : pipeline.rules) {
    if (seen.insert(name).second && !builder.Lists(name) &&
        !builder.GetAllDeletedPasses().contains(name)) {
      builder.logger().Warn(Format(
          R"(the rule '{0}' never runs, since no list names it; add the edit {{"append": "{0}"}})",
          name));
    }
  }
}

// The target's own backends, then its host's.
std::vector<std::shared_ptr<const Backend>> MakeBackends(const Job& job, TargetDef target) {
  std::vector<std::shared_ptr<const Backend>> backends;
  for (std::set<std::string> seen; seen.insert(target.name()).second;
       target = job.registry->GetTarget(target.host())) {
    if (target.backends_maker()) llvm::append_range(backends, target.backends_maker()(job));
    if (target.host().empty()) return backends;
  }
  throw InvalidArgument("the target '{}' is its own host", target.name());
}

}  // namespace

std::shared_ptr<const Registry> MakeRegistry(const Config& config) {
  const Pipeline& pipeline = config.pipeline();
  if (pipeline.plugins.empty() && config.extensions().empty() && pipeline.rules.empty())
    return Builtins();
  const std::shared_ptr<Registry> registry = MakeBuiltins();
  for (const PluginPath& plugin : pipeline.plugins) LoadPlugin(plugin, *registry);
  for (const Config::Extension& extend : config.extensions()) extend(*registry);
  for (PassDef& pass : CompileRules(pipeline.rules, registry->passes(), registry->mutable_ops()))
    registry->AddPass(std::move(pass));
  return registry;
}

Job MakeJob(const Config& config, const std::string& default_target) {
  Pipeline pipeline = config.pipeline();
  const JobSettings& settings = pipeline.settings;
  Job job;
  job.files = JobFiles::CurrentOrNew();
  const JobFiles::Scope scope(job.files);
  // These were read earlier, or may be read later.
  for (const std::string& path : pipeline.files) job.files->AddInput(path);
  job.files->AddInput(settings.calibration);
  job.registry = MakeRegistry(config);
  const TargetDef target =
      job.registry->GetTarget(pipeline.target.empty() ? default_target : pipeline.target);
  if (pipeline.target.empty()) pipeline.SetTarget(default_target, target.passes(), target.stages());
  ListPrecisionPasses(settings, target, pipeline.builder);

  job.model_path = config.model_path();
  job.model_bytes = config.model_buffer();
  job.weight_bytes = config.weights_buffer();
  job.settings = settings;
  const Logger& logger = pipeline.builder.logger();
  job.passes = WithoutPaddleNames(pipeline.builder.entries(), job.registry->passes(), logger);
  for (const std::string& name : pipeline.builder.AnalysisPasses()) {
    if (IsIdleStage(name, *job.registry)) {
      logger.Warn(Format("Paddle's {} is skipped: it has nothing to do here.", name));
    } else {
      job.analysis_passes.push_back(name);
    }
  }
  const auto evaluator = std::make_shared<const Evaluator>(job.registry->kernels());
  job.environment = {target.At(settings.opset), evaluator,
                     BuiltinRunner(evaluator, settings.threads), logger, settings.debug_dir};
  job.environment.host_nodes = settings.host_nodes;
  if (settings.calibration_data || !settings.calibration.empty()) {
    job.environment.calibration = std::make_shared<Calibration>(
        settings.calibration_data ? *settings.calibration_data
                                  : CalibrationFiles(settings.calibration),
        logger);
  }
  job.backends = MakeBackends(job, target);
  job.print = [](std::string_view text) { std::fputs(PrintableLines(text).c_str(), stdout); };

  const PassManager manager(job.registry->passes(), job.environment);
  CheckMentions(pipeline, *job.registry, manager);
  manager.Validate(job.passes);
  for (const std::string& name : job.analysis_passes) job.registry->GetAnalysisPass(name);
  WarnOfIdleRules(pipeline);
  LeaveReproducerOnCrash(config, job);
  return job;
}

void PreviewProgram(Job& job) { job.previews_program = job.environment.target.keeps_fusions; }

std::unique_ptr<Model> ReadModel(const Config& config) {
  Job job = MakeJob(config, "onnx");
  job.needs_weights = false;
  IrGraphBuildPass().run(job);
  IrGraphCleanPass().run(job);
  return std::move(job.model);
}

}  // namespace tenon
