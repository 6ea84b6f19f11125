#include <algorithm>

#include "api/feeds.h"
#include "cli/checks.h"
#include "cli/commands.h"
#include "cli/configure.h"
#include "cli/output.h"
#include "cli/report_writer.h"
#include "formats/npz/npz.h"
#include "formats/profile/profiles.h"
#include "runtime/executor.h"
#include "support/errors.h"
#include "support/stopwatch.h"
#include "support/text.h"

namespace tenon::cli {
namespace {

constexpr double kDefaultMs = 2000;
constexpr size_t kMinRuns = 3;
constexpr size_t kMaxProfiledRuns = 9;
constexpr size_t kShownKernels = 20;

double Median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

std::vector<double> TimeRuns(Executor& executor, const std::vector<Datum>& inputs, size_t runs) {
  std::vector<double> times;
  const Stopwatch total;
  while (runs > 0 ? times.size() < runs : times.size() < kMinRuns || total.ms() < kDefaultMs) {
    const Stopwatch one;
    executor.Run(inputs);
    times.push_back(one.ms());
  }
  return times;
}

// Each launch's median. Apart from the whole runs, which the clocks would slow.
std::vector<KernelTime> Profile(Executor& executor, const std::vector<Datum>& inputs, size_t runs) {
  std::vector<std::vector<KernelTime>> profiles(runs);
  for (std::vector<KernelTime>& profile : profiles) executor.Run(inputs, {.profile = &profile});
  std::vector<KernelTime> kernels = profiles[0];
  for (size_t launch = 0; launch < kernels.size(); ++launch) {
    std::vector<double> times;
    for (const std::vector<KernelTime>& profile : profiles) {
      if (launch < profile.size()) times.push_back(profile[launch].ms);
    }
    kernels[launch].ms = Median(times);
  }
  return kernels;
}

std::string SlowestKernels(std::vector<KernelTime> kernels) {
  double total = 0;
  for (const KernelTime& kernel : kernels) total += kernel.ms;
  std::stable_sort(kernels.begin(), kernels.end(),
                   [](const KernelTime& a, const KernelTime& b) { return a.ms > b.ms; });
  kernels.resize(std::min(kernels.size(), kShownKernels));
  Rows rows = {{"ms", "share", "backend", "operator", "node"}};
  for (const KernelTime& kernel : kernels) {
    rows.push_back({Format("{:.3f}", kernel.ms), Format("{:.1f}%", 100 * kernel.ms / total),
                    kernel.backend,
                    kernel.kernel.empty() ? kernel.op : Format("{} ({})", kernel.op, kernel.kernel),
                    kernel.name});
  }
  return Table(rows, "rrlll");
}

}  // namespace

ExitStatus Bench(const Arguments& arguments) {
  Progress progress(arguments);
  Sample sample;
  if (!arguments.data.empty()) sample = {arguments.data[0], ReadNpz(arguments.data[0])};
  const Stopwatch since_opening;
  Job job = MakeJob(arguments, "cpu");
  if (const std::string& target = job.environment.target.name; NamesProfile(target)) {
    throw InvalidArgument("{} is simulated, so it has no speed to report", target)
        .WithHint(
            "`tenon run --verify` shows its error; `tenon partition` writes the parts for the real "
            "chip.");
  }
  job.fed_shapes = ShapesOf(sample.inputs);
  job.wants_program = true;
  Verifier verifier(arguments, job, progress);
  // Making up inputs and running the original are no part of the time to a first result.
  double aside_ms = 0;
  job.before_passes = [&, earlier = job.before_passes](const Model& model) {
    const Stopwatch aside;
    if (earlier) earlier(model);
    progress.Set("making up inputs");
    if (arguments.data.empty()) sample = MakeUpTypicalSample(model, job.environment.runner);
    aside_ms = aside.ms();
  };
  const ReportWriter report_writer(arguments, job);
  RunStages(job);
  const std::vector<Datum> inputs = OrderInputs(job.program->model().graph(), sample.inputs);
  Executor executor(job.program);
  executor.Run(inputs);
  const double first_result_ms = since_opening.ms() - aside_ms;
  report_writer.Write(job.report);
  verifier.CheckProgram();

  progress.Set("timing");
  const std::vector<double> times = TimeRuns(executor, inputs, arguments.runs);
  if (!arguments.output.empty()) {
    WriteNpz(arguments.output, NameOutputs(job.program->model().graph(), executor.Run(inputs)));
  }
  const std::vector<KernelTime> kernels =
      Profile(executor, inputs, std::min(times.size(), kMaxProfiledRuns));
  progress.Stop();
  Json json = {{"median_ms", Median(times)},
               {"inputs", sample.label},
               {"runs", times.size()},
               {"first_result_ms", first_result_ms},
               {"arena_bytes", executor.arena_bytes()},
               {"kernels", Json::array()},
               {"copies", Json::array()}};
  const Device* device = job.program->device();
  if (device) json["device"] = device->name();
  for (const KernelTime& kernel : kernels) {
    Json entry = {
        {"name", kernel.name}, {"op", kernel.op}, {"backend", kernel.backend}, {"ms", kernel.ms}};
    if (!kernel.kernel.empty()) entry["kernel"] = kernel.kernel;
    json[kernel.is_copy ? "copies" : "kernels"].push_back(std::move(entry));
  }
  std::string text = Format(
      "median {:.3f} ms over {} runs; first result after {:.0f} ms; {} launches; arena {}\non {}\n",
      Median(times), times.size(), first_result_ms, json["kernels"].size(),
      FormatBytes(executor.arena_bytes()), sample.label);
  if (device) text += Format("with {} copies, on {}\n", json["copies"].size(), device->name());
  text += "\n";
  text += SlowestKernels(kernels);
  verifier.AddTo(text, json);
  Show(arguments, text, json);
  return kDone;
}

}  // namespace tenon::cli
