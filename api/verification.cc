#include "api/verification.h"

#include <llvm/Support/Path.h>

#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include "analysis/checks/scratch_folder.h"
#include "api/feeds.h"
#include "formats/onnx/import.h"
#include "formats/profile/profiles.h"
#include "ops/verifier.h"
#include "runtime/executor.h"
#include "support/errors.h"
#include "support/files.h"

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
  const Arithmetic by_passes = RequestedBy(job.passes, job.registry->passes());
  const std::string& target = job.environment.target.name;
  if (!job.wants_program || !NamesProfile(target)) return by_passes;
  const DType chip = LoadProfile(target)->float_type;
  if (chip == DType::kBFloat16) return Arithmetic::kBFloat16;
  return chip == DType::kFloat16 ? std::max(by_passes, Arithmetic::kFloat16) : by_passes;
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
  };
  if (each_pass) job.observers.push_back(this);
}

const Oracle& Verification::oracle() const {
  if (!oracle_) throw PreconditionNotMet("the job's stages have not run yet");
  return *oracle_;
}

double Verification::Expect(const Difference& difference, const std::string& pass) const {
  if (!difference.problem.empty()) throw OutputsChanged(pass, difference, oracle().tolerance());
  return difference.max_error;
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
    difference = oracle().Judge(model);
  } catch (const Error& error) {
    throw error.At("after " + record.name);
  }
  Expect(difference, record.name);
}

double Verification::Save(const OptimizedModel& model, const std::string& path) const {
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
  return Expect(oracle().Judge(*written));
}

double Verification::Save(const PartitionedModel& model, const std::string& folder) const {
  double max_error = 0;
  model.Save(folder, [&](const std::vector<std::string>& paths) {
    options_.Announce("verifying the written parts");
    std::vector<std::shared_ptr<const Program>> chain;
    for (const std::string& path : paths) {
      chain.push_back(std::make_shared<Program>(
          ImportOnnx(path, job_.registry->ops()), std::vector{job_.backends.back()},
          job_.environment.evaluator, ProgramOptions{.threads = job_.settings.threads}));
    }
    const Graph& whole = model.model().graph();
    max_error = Expect(oracle().Judge(
        whole, [&](const NamedTensors& inputs) { return RunChain(chain, whole, inputs); }));
  });
  return max_error;
}

double Verification::CheckProgram() const {
  if (!job_.program) throw PreconditionNotMet("the job has made no program");
  options_.Announce("verifying the program");
  Difference difference = oracle().Judge(job_.program->model().graph(), RunnerOf(job_.program));
  if (!difference.problem.empty() && NamesProfile(job_.environment.target.name))
    difference.problem.insert(0, "on the simulated device, whose rounding may be the cause, ");
  return Expect(difference);
}

}  // namespace tenon
