#include "cli/configure.h"

#include <cstdio>
#include <cstdlib>
#include <utility>

#include "api/feeds.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "pass_builder/settings.h"
#include "support/make_error.h"

namespace tenon::cli {
namespace {

void ApplyListFlags(const Arguments& arguments, Pipeline& pipeline) {
  PassBuilder& builder = pipeline.builder;
  if (arguments.no_passes || !arguments.passes.empty()) builder.ClearPasses();
  for (const std::string& pass : arguments.passes) {
    if (!pass.empty()) builder.AppendPass(pass);
  }
  for (const std::string& pass : arguments.skip) pipeline.Skip(pass, "--skip");
  if (pipeline.settings.debug_dir.empty()) return;
  // The file's own dumps followed its list, which the flags may since have changed.
  if (!arguments.skip.empty() && builder.Lists("graph_viz_pass"))
    builder.DeletePass("graph_viz_pass");
  builder.TurnOnDebug();
}

std::string UsualCrashDir() {
  if (const char* folder = std::getenv("TENON_CRASH_DIR")) return folder;
  const char* temporaries = std::getenv("TMPDIR");
  return temporaries && *temporaries ? temporaries : "/tmp";
}

}  // namespace

void ApplySettings(const Arguments& arguments, JobSettings& settings) {
  for (const Setting& setting : AllSettings()) {
    if (const auto given = arguments.settings.find(setting.key); given != arguments.settings.end())
      setting.parse(given->second, settings);
  }
}

Config MakeConfig(const Arguments& arguments, const std::string& default_target) {
  Config config(arguments.model);
  config.logger().SetLevel(arguments.quiet     ? LogLevel::kOff
                           : arguments.verbose ? LogLevel::kInfo
                                               : LogLevel::kWarning);
  config.SetTarget(default_target);
  if (!arguments.pipeline.empty()) {
    config.LoadPipeline(arguments.pipeline, arguments.target);
  } else if (!arguments.target.empty()) {
    config.SetTarget(arguments.target);
  }
  ApplySettings(arguments, config.settings());
  // `passes` shows the settings, and runs nothing.
  if (config.settings().crash_dir.empty() && arguments.command != "passes")
    config.settings().crash_dir = UsualCrashDir();
  ApplyListFlags(arguments, config.pipeline());
  return config;
}

Job MakeJob(const Arguments& arguments, const std::string& default_target) {
  Job job = tenon::MakeJob(MakeConfig(arguments, default_target), default_target);
  // With --json, standard output holds one JSON document and nothing else.
  job.print = [quiet = arguments.quiet,
               stream = arguments.json ? stderr : Console(arguments)](std::string_view text) {
    if (!quiet) Print(stream, text);
  };
  return job;
}

std::unique_ptr<Model> ModelToShow(const Arguments& arguments) {
  const bool wants_passes = !arguments.target.empty() || !arguments.pipeline.empty() ||
                            !arguments.passes.empty() || !arguments.skip.empty() ||
                            arguments.settings.contains("debug") ||
                            arguments.settings.contains("precision");
  if (!wants_passes) return ReadModel(MakeConfig(arguments, "onnx"));
  Job job = MakeJob(arguments, "onnx");
  PreviewProgram(job);
  job.needs_weights = false;
  Progress progress(arguments);
  progress.Watch(job);
  RunStages(job);
  return std::move(job.model);
}

std::array<Job, 2> ReadBoth(Arguments arguments, const NamedTensors* fed) {
  Job first = MakeJob(arguments, "onnx");
  arguments.model = arguments.other_model;
  Job second = MakeJob(arguments, "onnx");
  // Beside a Paddle or Caffe model, --weights is not meant for an ONNX one.
  const auto is_onnx = [](const Job& job) {
    return job.model_path.ends_with(".onnx") || job.model_path.ends_with(".onnxtxt");
  };
  if (is_onnx(first) != is_onnx(second)) (is_onnx(first) ? first : second).settings.weights.clear();
  const auto read = [&](Job& job) {
    job.needs_weights = fed != nullptr;
    if (fed) job.fed_shapes = ShapesOf(*fed);
    for (const char* stage : {"ir_graph_build_pass", "ir_graph_clean_pass"})
      job.registry->GetAnalysisPass(stage).run(job);
    return std::move(job);
  };
  return {read(first), read(second)};
}

}  // namespace tenon::cli
