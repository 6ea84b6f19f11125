#include "verify/jobs/verification.h"

#include <llvm/Support/Path.h>

#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include "api/builtins.h"
#include "api/feeds.h"
#include "backends/accelerator/accelerator.h"
#include "backends/cpu/cpu_backend.h"
#include "facts/calibration.h"
#include "formats/onnx/import.h"
#include "ops/verifier.h"
#include "rewrite/rewriter.h"
#include "runtime/executor.h"
#include "support/files.h"
#include "support/make_error.h"
#include "verify/scratch_folder.h"

namespace tenon {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Arithmetic RequestedBy(const std::vector<PassEntry>& entries, const PassRegistry& passes) {
  Arithmetic coarsest = Arithmetic::kFloat32;
  for (const PassEntry& entry : entries) {
    coarsest = std::max(coarsest, RequestedBy(entry.group, passes));
    if (entry.name != "auto_mixed_precision_pass") continue;
    const Options options = passes.Get(entry.name).ResolveOptions(entry.options);
    const std::string& precision = options.String("precision");
    if (precision == "fp16") coarsest = std::max(coarsest, Arithmetic::kFloat16);
    if (precision == "bf16") coarsest = Arithmetic::kBFloat16;
  }
  return coarsest;
}

// kUnknown unless the target is a chip with a float type of its own.
DType ChipFloatType(const Job& job) {
  const Profile* profile = ProfileOf(job.environment.target);
  return profile ? profile->float_type : DType::kUnknown;
}

Arithmetic ArithmeticOnChip(const Job& job) {
  const DType chip = ChipFloatType(job);
  return std::max(RequestedBy(job.passes, job.registry->passes()),
                  chip == DType::kBFloat16  ? Arithmetic::kBFloat16
                  : chip == DType::kFloat16 ? Arithmetic::kFloat16
                                            : Arithmetic::kFloat32);
}

// What a chip assumes holds for inputs like the calibration's, so made-up ones would be no test.
std::vector<Sample> SamplesForChip(const Job& job, const Graph& graph, const CheckOptions& options,
                                   const Oracle& oracle) {
  constexpr size_t kMaxSamples = 8;
  Calibration* calibration = job.environment.calibration.get();
  if (!options.data.empty() || !calibration) return oracle.samples();
  const std::vector<NamedTensors> all = calibration->Samples(graph);
  const size_t count = std::min(all.size(), kMaxSamples);
  std::vector<Sample> samples;
  for (size_t index = 0; index < count; ++index)
    samples.push_back({calibration->name(), all[index * all.size() / count]});
  return samples;
}

std::shared_ptr<const Program> ProgramOf(const Job& job, std::unique_ptr<Model> model,
                                         std::vector<std::shared_ptr<const Backend>> backends) {
  return std::make_shared<Program>(std::move(model), std::move(backends), job.environment.evaluator,
                                   ProgramOptions{.threads = job.settings.threads});
}

void PlaceAll(Model& model, const std::string& device) {
  Rewriter rewriter(model);
  rewriter.Rewrite(model.graph().returns(), [&] {
    for (Node& node : model.graph().nodes()) rewriter.SetPlacement(node, device);
  });
  rewriter.Finish();
}

// Each program reads the model's inputs and the earlier ones' outputs, by name.
std::vector<Datum> RunChain(const std::vector<std::shared_ptr<const Program>>& chain,
                            const Graph& whole, const NamedTensors& inputs) {
  std::map<std::string, Datum> values(inputs.begin(), inputs.end());
  const auto gather = [&](const std::vector<Port>& ports) {
    std::vector<Datum> data;
    for (const Port& port : ports) data.push_back(values[port.name]);
    return data;
  };
  for (const std::shared_ptr<const Program>& program : chain) {
    const Graph& graph = program->model().graph();
    const std::vector<Datum> results = Executor(program).Run(gather(graph.input_ports()));
    for (size_t index = 0; index < results.size(); ++index)
      values[graph.output_ports()[index].name] = results[index];
  }
  return gather(whole.output_ports());
}

}  // namespace

OutputsChanged::OutputsChanged(const std::string& pass, Difference difference,
                               const Tolerance& tolerance)
    : Error(ErrorCategory::kPreconditionNotMet,
            Format("{} changed the outputs: {}", pass.empty() ? "optimizing" : pass,
                   difference.problem),
            Format("The tolerance is {}. `tenon bisect`, with the same model and pipeline, finds "
                   "the rewrite at fault.",
                   ToString(tolerance))),
      pass_(pass),
      difference_(std::move(difference)) {}

Arithmetic RequestedArithmetic(const Job& job) {
  return job.wants_program ? ArithmeticOnChip(job)
                           : RequestedBy(job.passes, job.registry->passes());
}

Oracle::Candidate RunnerOf(std::shared_ptr<const Program> program) {
  return [program, executor = std::make_shared<Executor>(program)](const NamedTensors& inputs) {
    return executor->Run(OrderInputs(program->model().graph(), inputs));
  };
}

Verification::Verification(Job& job, CheckOptions options, bool each_pass)
    : job_(job), options_(std::move(options)) {
  job.before_passes = [this, earlier = std::move(job.before_passes)](const Model& model) {
    if (earlier) earlier(model);
    oracle_.emplace(model, job_.environment.runner, options_, RequestedArithmetic(job_));
    if (job_.wants_program || !IsFloat(ChipFloatType(job_))) return;
    CheckOptions on_chip = options_;
    on_chip.data = SamplesForChip(job_, model.graph(), options_, *oracle_);
    chip_oracle_.emplace(model, job_.environment.runner, on_chip, ArithmeticOnChip(job_));
  };
  if (each_pass) job.observers.push_back(this);
}

void Verification::ExpectStagesRun() const {
  if (!oracle_) throw PreconditionNotMet("the job's stages have not run yet");
}

const Oracle& Verification::oracle() const {
  ExpectStagesRun();
  return chip_oracle_ ? *chip_oracle_ : *oracle_;
}

double Verification::Expect(const Difference& difference, const std::string& pass) const {
  if (!difference.problem.empty()) throw OutputsChanged(pass, difference, oracle_->tolerance());
  return difference.max_error;
}

double Verification::ExpectOnChip(const std::shared_ptr<const Program>& program) const {
  options_.Announce("verifying on the simulated device");
  Difference difference = oracle().Judge(program->model().graph(), RunnerOf(program));
  if (difference.problem.empty()) return difference.max_error;
  difference.problem.insert(0, "on the simulated device, whose rounding may be the cause, ");
  throw OutputsChanged({}, std::move(difference), oracle().tolerance());
}

void Verification::AfterPass(const PassRecord& record, const Model& model) {
  if (record.rewrites == 0) return;
  options_.Announce("verifying " + record.name);
  try {
    Verify(model);
  } catch (const Error& error) {
    Expect({kInfinity, "the graph is malformed: " + error.summary()}, record.name);
  }
  Difference difference;
  try {
    difference = oracle_->Judge(model);
  } catch (const Error& error) {
    throw error.At("after " + record.name);
  }
  Expect(difference, record.name);
}

double Verification::Save(const OptimizedModel& model, const std::string& path) const {
  ExpectStagesRun();
  const double max_error = JudgeWritten(model, path);
  model.Save(path);
  return max_error;
}

double Verification::JudgeWritten(const OptimizedModel& model, const std::string& path) const {
  const ScratchFolder folder =
      Locate(path).is_stream ? ScratchFolder() : ScratchFolder(Locate(path).path);
  // Under its final name, by which the model refers to its external data.
  const std::string staged = folder / llvm::sys::path::filename(path);
  options_.Announce("writing the model");
  model.Save(staged);

  options_.Announce("verifying the written model");
  std::unique_ptr<Model> written;
  try {
    written = ImportOnnx(staged, job_.registry->ops());
  } catch (const Error& error) {
    Expect({kInfinity, "the written model cannot be read: " + error.summary()});
  }
  const double max_error = Expect(oracle_->Judge(*written));
  if (!chip_oracle_) return max_error;
  PlaceAll(*written, ProfileOf(job_.environment.target)->name);
  return ExpectOnChip(ProgramOf(job_, std::move(written), job_.backends));
}

double Verification::Save(const PartitionedModel& model, const std::string& folder) const {
  ExpectStagesRun();
  double max_error = 0;
  model.Save(folder, [&](const std::vector<std::string>& paths) {
    options_.Announce("verifying the written parts");
    const Graph& whole = model.model().graph();
    std::vector<std::shared_ptr<const Program>> chain;
    for (const std::string& path : paths)
      chain.push_back(
          ProgramOf(job_, ImportOnnx(path, job_.registry->ops()), std::vector{MakeCpuBackend()}));
    max_error = Expect(oracle_->Judge(
        whole, [&](const NamedTensors& inputs) { return RunChain(chain, whole, inputs); }));
    // In one piece, so that what the chip loses is followed from part to part.
    if (chip_oracle_)
      max_error = ExpectOnChip(ProgramOf(job_, model.model().Clone(), job_.backends));
  });
  return max_error;
}

double Verification::CheckProgram() const {
  if (!job_.program) throw PreconditionNotMet("the job has made no program");
  options_.Announce("verifying the program");
  if (ProfileOf(job_.environment.target)) return ExpectOnChip(job_.program);
  return Expect(oracle().Judge(job_.program->model().graph(), RunnerOf(job_.program)));
}

}  // namespace tenon
