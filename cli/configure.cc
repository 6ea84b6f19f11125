#include "cli/configure.h"

#include <charconv>
#include <cstdio>
#include <utility>

#include "api/feeds.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "support/errors.h"

namespace tenon::cli {
namespace {

// A tensor's name may hold a '=', but what is given to it does not.
std::pair<std::string, std::string> NameAndValue(const std::string& text) {
  const size_t equals = text.rfind('=');
  return {text.substr(0, equals), text.substr(equals + 1)};
}

std::vector<std::string> SplitAtCommas(const std::string& text) {
  std::vector<std::string> parts;
  for (size_t start = 0; !text.empty() && start <= text.size(); start += parts.back().size() + 1) {
    parts.push_back(text.substr(start, text.find(',', start) - start));
  }
  return parts;
}

int64_t WholeNumber(const char* option, const std::string& flag, const char* what) {
  const std::string text = NameAndValue(flag).second;
  const char* end = text.data() + text.size();
  int64_t number = -1;
  if (std::from_chars(text.data(), end, number).ptr != end || number < 0)
    throw InvalidArgument("{} {}: '{}' is not {}", option, flag, text, what);
  return number;
}

void ApplySurgery(const Arguments& arguments, Surgery& surgery) {
  if (!arguments.inputs.empty()) surgery.inputs = arguments.inputs;
  if (!arguments.outputs.empty()) surgery.outputs = arguments.outputs;
  for (const std::string& flag : arguments.shapes) {
    const auto [name, sizes] = NameAndValue(flag);
    surgery.shapes[name] = SplitAtCommas(sizes);
  }
  for (const std::string& flag : arguments.batch_axes) {
    const auto [name, text] = NameAndValue(flag);
    surgery.batch_axes[name] =
        text == "none" ? std::nullopt : std::optional(WholeNumber("--batch-axis", flag, "an axis"));
  }
  for (const std::string& flag : arguments.dims)
    surgery.dims[NameAndValue(flag).first] = WholeNumber("--dim", flag, "a size");
  for (const std::string& flag : arguments.types) {
    const auto [name, text] = NameAndValue(flag);
    surgery.types[name] = DTypeFromName(text, "--type " + flag);
  }
  for (const std::string& flag : arguments.renames)
    surgery.renames[NameAndValue(flag).first] = NameAndValue(flag).second;
  for (const std::string& flag : arguments.constants)
    surgery.constants[NameAndValue(flag).first] = NameAndValue(flag).second;
  surgery.constant_defaults |= arguments.constant_defaults;
}

void ApplyListFlags(const Arguments& arguments, Pipeline& pipeline) {
  PassBuilder& builder = pipeline.builder;
  if (arguments.no_passes || !arguments.passes.empty()) builder.ClearPasses();
  for (const std::string& pass : arguments.passes) {
    if (!pass.empty()) builder.AppendPass(pass);
  }
  for (const std::string& pass : arguments.skip) {
    pipeline.mentions.push_back({"--skip", ParsePassEntry(pass)});
    builder.DeletePass(pass);
  }
  if (!arguments.debug.empty()) pipeline.settings.debug_dir = arguments.debug;
  if (pipeline.settings.debug_dir.empty()) return;
  // The file's own dumps followed its list, which the flags may since have changed.
  if (!arguments.skip.empty() && builder.GetPassIndex("graph_viz_pass") != static_cast<size_t>(-1))
    builder.DeletePass("graph_viz_pass");
  builder.TurnOnDebug();
}

}  // namespace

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
  ApplyListFlags(arguments, config.pipeline());

  JobSettings& settings = config.settings();
  ApplySurgery(arguments, settings.surgery);
  if (arguments.opset != 0) settings.opset = arguments.opset;
  if (arguments.external_data) settings.external_data = true;
  if (!arguments.precision.empty()) settings.precision = arguments.precision;
  if (!arguments.calibration.empty()) settings.calibration = arguments.calibration;
  if (!arguments.weights.empty()) settings.weights = arguments.weights;
  if (!arguments.host_nodes.empty()) settings.host_nodes = arguments.host_nodes;
  if (arguments.device) settings.device = *arguments.device;
  if (arguments.threads != 0) settings.threads = arguments.threads;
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
                            !arguments.debug.empty() || !arguments.precision.empty();
  if (!wants_passes) return ReadModel(MakeConfig(arguments, "onnx"));
  Job job = MakeJob(arguments, "onnx");
  PreviewProgram(job);
  job.needs_weights = false;
  Progress progress(arguments);
  progress.Watch(job);
  RunStages(job);
  return std::move(job.model);
}

std::array<std::unique_ptr<Model>, 2> ReadBoth(Arguments arguments, const NamedTensors* fed) {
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
    return std::move(job.model);
  };
  return {read(first), read(second)};
}

}  // namespace tenon::cli
