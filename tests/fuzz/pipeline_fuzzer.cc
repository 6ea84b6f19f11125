// A pipeline file. All of it is read and checked; its surgery and its rules are also run.
#include "api/make_job.h"
#include "tests/fuzz/harness.h"

void tenon::fuzz::Consume(std::string_view input) {
  Config config = SmallJob();
  Pipeline& pipeline = config.pipeline();
  // No path that the input names may be opened: not a target's, a plugin's or a setting's.
  config.LoadPipelineText(std::string(input), "pipeline.json", "onnx");
  config.PipelineJson();
  pipeline.plugins.clear();
  JobSettings& settings = config.settings();
  settings.weights = settings.calibration = settings.debug_dir = "";
  std::erase_if(settings.surgery.constants,
                [](const auto& constant) { return constant.second.ends_with(".npy"); });

  Job job = MakeJob(config, "onnx");
  job.analysis_passes = {"ir_graph_build_pass", "ir_graph_clean_pass", "ir_analysis_pass"};
  job.passes.clear();
  for (const WrittenRule& rule : pipeline.rules) job.passes.push_back({rule.name});
  RunStages(job);
  Exercise(*job.model);
}
