#include "analysis/job.h"

#include "support/job_files.h"
#include "support/make_error.h"

namespace tenon {

Model& Job::RequireModel() const {
  if (!model) {
    throw PreconditionNotMet("no model has been read yet")
        .WithHint("The analysis list must start with ir_graph_build_pass.");
  }
  return *model;
}

Job Job::Restarted() const {
  Job job;
  job.registry = registry;
  job.model_path = model_path;
  job.model_bytes = model_bytes;
  job.weight_bytes = weight_bytes;
  job.needs_weights = needs_weights;
  job.fed_shapes = fed_shapes;
  job.other_feeds = other_feeds;
  job.settings = settings;
  job.passes = passes;
  job.analysis_passes = analysis_passes;
  job.environment = environment;
  job.backends = backends;
  job.wants_program = wants_program;
  job.previews_program = previews_program;
  job.files = files;
  job.source = source;
  job.print = print;
  return job;
}

void RunStages(Job& job) {
  const JobFiles::Scope scope(job.files);
  for (const std::string& name : job.analysis_passes) {
    job.environment.logger.Info(Format("--- Running analysis [{}]", name));
    job.registry->GetAnalysisPass(name).run(job);
    if (job.files) job.files->CheckOutputs();
  }
}

}  // namespace tenon
