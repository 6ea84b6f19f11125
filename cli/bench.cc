#include <algorithm>

#include "api/feeds.h"
#include "backends/accelerator/accelerator.h"
#include "backends/cpu/cpu_backend.h"
#include "backends/engine/engine.h"
#include "cli/commands.h"
#include "cli/configure.h"
#include "cli/output.h"
#include "cli/report_writer.h"
#include "cli/roofline.h"
#include "cli/verifier.h"
#include "formats/npz/npz.h"
#include "runtime/executor.h"
#include "runtime/threads.h"
#include "support/make_error.h"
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

// The kernels of one run. Only the CPU has peaks.
struct Launches {
  std::vector<KernelTime> times;
  std::vector<std::optional<Work>> work;
  std::optional<CpuPeaks> peaks = {};

  const Work* WorkAt(size_t launch) const {
    return peaks && work[launch] ? &*work[launch] : nullptr;
  }
};

std::string SlowestKernels(const Launches& launches) {
  const std::vector<KernelTime>& kernels = launches.times;
  std::vector<size_t> order;
  double total = 0;
  for (const KernelTime& kernel : kernels) {
    order.push_back(order.size());
    total += kernel.ms;
  }
  std::stable_sort(order.begin(), order.end(),
                   [&](size_t a, size_t b) { return kernels[a].ms > kernels[b].ms; });
  order.resize(std::min(order.size(), kShownKernels));
  Rows rows = {{"ms", "share", "of roofline", "backend", "operator", "node"}};
  for (const size_t launch : order) {
    const KernelTime& kernel = kernels[launch];
    const Work* work = launches.WorkAt(launch);
    rows.push_back({Format("{:.3f}", kernel.ms), Format("{:.1f}%", 100 * kernel.ms / total),
                    work ? Format("{:.0f}% {}", 100 * work->LeastMs(*launches.peaks) / kernel.ms,
                                  work->IsBoundByMemory(*launches.peaks) ? "mem" : "fma")
                         : "-",
                    kernel.backend,
                    kernel.kernel.empty() ? kernel.op : Format("{} ({})", kernel.op, kernel.kernel),
                    kernel.name});
  }
  return Table(rows, "rrrlll");
}

void AddLaunches(const Launches& launches, Json& json) {
  json["kernels"] = json["copies"] = Json::array();
  for (size_t launch = 0; launch < launches.times.size(); ++launch) {
    const KernelTime& kernel = launches.times[launch];
    Json entry = {
        {"name", kernel.name}, {"op", kernel.op}, {"backend", kernel.backend}, {"ms", kernel.ms}};
    if (!kernel.kernel.empty()) entry["kernel"] = kernel.kernel;
    if (const Work* work = launches.WorkAt(launch)) {
      entry.update({{"flops", work->flops},
                    {"bytes", work->bytes},
                    {"roofline_ms", work->LeastMs(*launches.peaks)}});
    }
    json[kernel.is_copy ? "copies" : "kernels"].push_back(std::move(entry));
  }
  if (!launches.peaks) return;
  json["peak_gflops"] = launches.peaks->gflops;
  json["peak_gigabytes_per_second"] = launches.peaks->gigabytes_per_second;
  json["working_set_bytes"] = launches.peaks->working_set_bytes;
}

}  // namespace

ExitStatus Bench(const Arguments& arguments) {
  Progress progress(arguments);
  Sample sample;
  if (!arguments.data.empty()) sample = {arguments.data[0], ReadNpz(arguments.data[0])};
  const Stopwatch since_opening;
  Job job = MakeJob(arguments, "cpu");
  if (IsSimulated(job)) {
    const auto* profile = ProfileOf(job.environment.target);
    throw InvalidArgument("{} is simulated, so it has no speed to report", profile->name)
        .WithHint(
            "`--engine` runs its parts on an engine; `tenon run --verify` shows its error; `tenon "
            "partition` writes the parts for the real chip.");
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
  std::optional<Executor> executor(job.program);
  executor->Run(inputs);
  const double first_result_ms = since_opening.ms() - aside_ms;
  report_writer.Write(job.report);
  verifier.CheckProgram();

  progress.Set("timing");
  const std::vector<double> times = TimeRuns(*executor, inputs, arguments.runs);
  if (!arguments.output.empty()) {
    WriteNpz(arguments.output, NameOutputs(job.program->model().graph(), executor->Run(inputs)));
  }
  Launches launches = {Profile(*executor, inputs, std::min(times.size(), kMaxProfiledRuns)), {}};
  launches.work = WorkOf(launches.times, job.program->model(), inputs);
  const size_t arena_bytes = executor->arena_bytes();
  const std::string device = job.program->device() ? job.program->device()->name() : "";
  if (job.backends.size() == 1 && IsCpuBackend(*job.backends[0])) {
    const int threads = ThreadCount(job.settings.threads);
    const size_t working_set = arena_bytes + job.program->streamed_bytes();
    // So that measuring the machine adds nothing to the peak of memory.
    executor.reset();
    job.program.reset();
    launches.peaks = MeasureCpuPeaks(threads, working_set);
  }
  progress.Stop();

  Json json = {{"median_ms", Median(times)},
               {"inputs", sample.label},
               {"runs", times.size()},
               {"first_result_ms", first_result_ms},
               {"arena_bytes", arena_bytes}};
  if (!device.empty()) json["device"] = device;
  AddLaunches(launches, json);
  std::string text = Format(
      "median {:.3f} ms over {} runs; first result after {:.0f} ms; {} launches; arena {}\non {}\n",
      Median(times), times.size(), first_result_ms, json["kernels"].size(),
      FormatBytes(arena_bytes), sample.label);
  if (!device.empty()) text += Format("with {} copies, on {}\n", json["copies"].size(), device);
  if (const std::optional<CpuPeaks>& peaks = launches.peaks) {
    text += Format("the machine's peaks: {:.0f} GFLOP/s, and {:.0f} GB/s over {}\n", peaks->gflops,
                   peaks->gigabytes_per_second, FormatBytes(peaks->working_set_bytes));
  }
  text += "\n" + SlowestKernels(launches);
  verifier.AddTo(text, json);
  Show(arguments, text, json);
  return kDone;
}

}  // namespace tenon::cli
