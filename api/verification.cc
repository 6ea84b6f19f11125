#include "api/verification.h"

#include <llvm/Support/Path.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "analysis/analysis_passes.h"
#include "api/feeds.h"
#include "backends/accelerator/accelerator.h"
#include "backends/engine/engine.h"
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

// kUnknown unless the target is a chip with a float type of its own.
DType ChipFloatType(const Job& job) {
  const Profile* profile = ProfileOf(job.environment.target);
  return profile ? profile->float_type : DType::kUnknown;
}

// One program takes all the samples, so a fed size on which they disagree is left free.
void FitSizes(const std::vector<Sample>& samples, Job& job) {
  if (job.wants_program && job.fed_shapes.empty() && !samples.empty())
    job.fed_shapes = ShapesOf(samples.front().inputs);
  for (auto& [name, shape] : job.fed_shapes) {
    for (const Sample& sample : samples) {
      const auto fed = sample.inputs.find(name);
      if (fed == sample.inputs.end() || fed->second.shape().size() != shape.size()) continue;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (fed->second.shape()[axis] != shape[axis]) shape[axis] = -1;
      }
    }
  }
}

Oracle::Candidate RunnerOf(std::shared_ptr<const Program> program) {
  return [program, executor = std::make_shared<Executor>(program)](const NamedTensors& inputs) {
    return executor->Run(OrderInputs(program->model().graph(), inputs));
  };
}

// Silently makes a program of `model`, by these of the job's stages.
Oracle::Candidate RunnerOf(const Job& job, const Model& model, std::vector<std::string> stages) {
  Job again = job.Restarted();
  again.environment.logger.SetLevel(LogLevel::kOff);
  again.print = [](std::string_view) {};
  again.model = model.Clone();
  again.wants_program = true;
  again.analysis_passes = std::move(stages);
  RunStages(again);
  return RunnerOf(again.program);
}

void BlameChip(const Job& job, Difference& difference) {
  if (difference.problem.empty() || !IsFloat(ChipFloatType(job))) return;
  difference.problem.insert(0, Format("on the {}device, whose rounding may be the cause, ",
                                      IsSimulated(job) ? "simulated " : ""));
}

void PlaceAll(Model& model, const std::string& device) {
  Rewriter rewriter(model);
  rewriter.Rewrite(model.graph().returns(), [&] {
    for (Node& node : model.graph().nodes()) rewriter.SetPlacement(node, device);
  });
  rewriter.Finish();
}

}  // namespace

Arithmetic ArithmeticOnTarget(const Job& job) {
  const DType chip = ChipFloatType(job);
  return std::max(RequestedArithmetic(job), chip == DType::kBFloat16  ? Arithmetic::kBFloat16
                                            : chip == DType::kFloat16 ? Arithmetic::kFloat16
                                                                      : Arithmetic::kFloat32);
}

Difference JudgeOnTarget(const Job& job, const Oracle& oracle, const Model& model) {
  const PinnedModel pinned = oracle.draws().Pin(model);
  return oracle.Judge(model.graph(), RunnerOf(job, *pinned.model, {IrGraphToProgramPass().name}));
}

CheckOptions CheckOptionsOf(const Config& config) {
  CheckOptions options;
  for (const NamedTensors& inputs : config.verification_inputs())
    options.data.push_back({Format("the given inputs {}", options.data.size() + 1), inputs});
  return options;
}

Verification::Verification(Job& job, CheckOptions options)
    : job_(job), options_(std::move(options)) {
  if (!job.settings.verify && !job.settings.verify_each) return;
  job.report.verified = verified_ = std::make_shared<Verified>();
  FitSizes(options_.data, job);
  job.before_passes = [this, earlier = std::move(job.before_passes)](const Model& model) {
    if (earlier) earlier(model);
    Start(model);
  };
  if (job.settings.verify_each) job.observers.push_back(this);
}

void Verification::Start(const Model& original) {
  oracle_.emplace(job_, original, options_,
                  job_.wants_program ? ArithmeticOnTarget(job_) : RequestedArithmetic(job_));
  if (!job_.wants_program && IsFloat(ChipFloatType(job_)))
    chip_oracle_.emplace(job_, original, options_, ArithmeticOnTarget(job_));
}

JobOracle& Verification::oracle() {
  if (!oracle_) throw PreconditionNotMet("the job's stages have not run yet");
  return *oracle_;
}

void Verification::Expect(const JobOracle& oracle, const Difference& difference,
                          const std::string& pass) {
  *verified_ = oracle.Findings(difference);
  if (!difference.problem.empty()) throw OutputsChanged(pass, difference.problem, *verified_);
}

void Verification::AfterPass(const PassRecord& record, const Model& model) {
  if (record.rewrites == 0) return;
  options_.Announce("verifying " + record.name);
  try {
    Verify(model);
  } catch (const Error& error) {
    Expect(oracle(), {kInfinity, "the graph is malformed: " + error.summary()}, record.name);
  }
  Difference difference;
  try {
    difference = oracle().Judge(model);
  } catch (const Error& error) {
    throw error.At("after " + record.name);
  }
  Expect(oracle(), difference, record.name);
}

void Verification::ExpectOnChip(const Model& placed) {
  if (!chip_oracle_) return;
  options_.Announce("verifying on the device");
  Difference difference = JudgeOnTarget(job_, chip_oracle_->oracle(), placed);
  BlameChip(job_, difference);
  Expect(*chip_oracle_, difference);
  verified_->result_run_by = job_.environment.target.name;
}

void Verification::Check(const OptimizedModel& model, const std::string& path) {
  if (!verified_) return;
  const bool is_file = !path.empty() && !Locate(path).is_stream;
  const ScratchFolder folder = is_file ? ScratchFolder(Locate(path).path) : ScratchFolder();
  // Under its final name, by which the model refers to its external data.
  const std::string staged =
      folder / (path.empty() ? "model.onnx" : llvm::sys::path::filename(path));
  options_.Announce("writing the model");
  model.Save(staged);
  options_.Announce("verifying the written model");
  Expect(oracle(), oracle().JudgeFiles({staged}));
  if (!chip_oracle_) return;
  const std::unique_ptr<Model> written = ImportOnnx(staged, job_.registry->ops());
  PlaceAll(*written, ProfileOf(job_.environment.target)->name);
  ExpectOnChip(*written);
}

void Verification::CheckAndSave(const PartitionedModel& model, const std::string& folder) {
  const auto check = [&](const std::vector<std::string>& paths) {
    if (!verified_) return;
    options_.Announce("verifying the written parts");
    Expect(oracle(), oracle().JudgeFiles(paths, &model.model().graph()));
    // In one piece, so that what the chip loses is followed from part to part.
    ExpectOnChip(model.model());
  };
  model.Save(folder, check);
}

void Verification::CheckProgram() {
  if (!verified_) return;
  if (!job_.program) throw PreconditionNotMet("the job has made no program");
  options_.Announce("verifying the program");
  const Oracle& judge = oracle().oracle();
  const PinnedModel& original = judge.original();
  // A program cannot be given draws, so the job is done again on the model that has them.
  std::vector<std::string> stages = job_.analysis_passes;
  std::erase(stages, IrGraphBuildPass().name);
  std::erase(stages, IrGraphCleanPass().name);
  Difference difference = judge.Judge(
      job_.program->model().graph(),
      original.HasDraws() ? RunnerOf(job_, *original.model, stages) : RunnerOf(job_.program));
  BlameChip(job_, difference);
  Expect(oracle(), difference);
  const std::string& engine = job_.settings.engine;
  verified_->result_run_by =
      engine.empty() || engine == kSimulatedEngine ? job_.environment.target.name : engine;
}

}  // namespace tenon
