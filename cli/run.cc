#include "api/feeds.h"
#include "api/partition.h"
#include "api/predictor.h"
#include "backends/accelerator/accelerator.h"
#include "backends/engine/engine.h"
#include "cli/commands.h"
#include "cli/configure.h"
#include "cli/output.h"
#include "cli/report_writer.h"
#include "cli/verifier.h"
#include "formats/npz/npz.h"
#include "runtime/program.h"
#include "support/make_error.h"

namespace tenon::cli {

ExitStatus Run(const Arguments& arguments) {
  Progress progress(arguments);
  Job job = MakeJob(arguments, DefaultRunTarget(arguments.model));
  const NamedTensors inputs = arguments.data.empty() ? NamedTensors() : ReadNpz(arguments.data[0]);
  job.fed_shapes = ShapesOf(inputs);
  job.wants_program = true;
  Verifier verifier(arguments, job, progress);
  const ReportWriter report_writer(arguments, job);
  RunStages(job);
  report_writer.Write(job.report);
  verifier.CheckProgram();
  progress.Set("running");
  const NamedTensors outputs = Predictor(job).Run(inputs);
  if (!arguments.output.empty()) WriteNpz(arguments.output, outputs);
  progress.Stop();

  Rows rows;
  Json json = {{"outputs", Json::array()}, {"fallbacks", Json::array()}};
  for (const auto& [name, tensor] : outputs) {
    rows.push_back({name, ToString(tensor)});
    json["outputs"].push_back(
        {{"name", name}, {"type", ToString(tensor.dtype())}, {"shape", tensor.shape()}});
  }
  for (const Fallback& fallback : job.program->fallbacks()) {
    json["fallbacks"].push_back({{"node", fallback.node},
                                 {"op", fallback.op},
                                 {"backend", fallback.backend},
                                 {"reason", fallback.reason}});
  }
  std::string text = Table(rows, "ll");
  if (IsSimulated(job)) {
    const Profile* profile = ProfileOf(job.environment.target);
    const bool narrows = profile->float_type != DType::kUnknown;
    text += Format("\nThe {} device was simulated on the CPU, in {}.\n", Printable(profile->name),
                   narrows              ? ToString(profile->float_type)
                   : profile->quantized ? "float32 between each group's integers"
                                        : "the model's own types");
    json["simulated"] = true;
  }
  verifier.AddTo(text, json);
  Show(arguments, text, json);
  return kDone;
}

}  // namespace tenon::cli
