#include "verify/jobs/reduce.h"

#include <string_view>
#include <utility>

#include "api/feeds.h"
#include "api/make_job.h"
#include "formats/npz/npz.h"
#include "formats/onnx/export.h"
#include "ir/walk.h"
#include "support/job_files.h"
#include "support/make_error.h"
#include "verify/reduce/failure.h"
#include "verify/reduce/search.h"
#include "verify/scratch_folder.h"

namespace tenon {
namespace {

using reduce::Failure;
using reduce::Summary;
using reduce::TestCase;

void Write(const TestCase& test_case, const std::string& path) {
  ExportOnnx(*test_case.model, path);
  if (test_case.inputs) WriteNpz(path + ".npz", *test_case.inputs);
}

// Runs the command once on each distinct model.
class Trials {
 public:
  explicit Trials(const ReduceOptions& options) : options_(options) {}

  // Learns the failure. `source` is the path of the user's ONNX file, or empty.
  void Start(const TestCase& whole, const std::string& source) {
    result_.nodes_before = result_.nodes = CountNodes(whole.model->graph());
    Stage(whole);
    const ShellResult written = Run(path_);
    constexpr int kCannotExecute = 126, kNotFound = 127;
    if (written.status == kCannotExecute || written.status == kNotFound)
      throw InvalidArgument("the command cannot be run: it {}", Summary(written));
    const ShellResult first = source.empty() ? written : Run(source);
    if (first.status == 0) {
      throw PreconditionNotMet("the command does not fail on the model")
          .WithHint("It must exit with a status other than 0 when it meets the fault.");
    }
    failure_.emplace(first, *whole.model, options_.pattern);
    if (!failure_->Recurs(first)) {
      throw PreconditionNotMet("the command prints nothing that matches '{}'; it {}",
                               options_.pattern, Summary(first));
    }
    if (!failure_->Recurs(written)) {
      throw PreconditionNotMet(
          "the command {}\nbut on the same model as tenon writes it, the command {}",
          Summary(first), Summary(written))
          .WithHint("If these are one failure, give --match with words that both have.");
    }
    results_[hash_] = written;
    Accept(whole, written);
  }

  bool StillFails(const TestCase& candidate) {
    try {
      Stage(candidate);
    } catch (const Error& error) {
      if (error.category() != ErrorCategory::kUnimplemented &&
          error.category() != ErrorCategory::kInvalidArgument)
        throw;
      return false;  // ONNX cannot say it.
    }
    if (!results_.contains(hash_)) results_[hash_] = Run(path_);
    if (!failure_->Recurs(results_[hash_])) return false;
    Accept(candidate, results_[hash_]);
    if (!options_.replace_weights && !Locate(options_.output).is_stream)
      Write(candidate, options_.output);
    return true;
  }

  const ReduceResult& result() const { return result_; }

 private:
  void Stage(const TestCase& candidate) {
    const JobFiles::Scope no_job(nullptr);
    Write(candidate, path_);
    const MappedFile file = MapFile(path_);
    hash_ = std::hash<std::string_view>()(file.text());
    bytes_ = file.size;
  }

  ShellResult Run(const std::string& path) {
    ++result_.runs;
    if (options_.progress)
      options_.progress(Format("reduce: {} nodes left, run {}", result_.nodes, result_.runs));
    return options_.check ? options_.check(path)
                          : RunShell(options_.command, path, {}, options_.seconds);
  }

  void Accept(const TestCase& staged, const ShellResult& run) {
    result_.nodes = CountNodes(staged.model->graph());
    result_.bytes = bytes_;
    result_.failure = Summary(run);
  }

  const ReduceOptions& options_;
  ScratchFolder scratch_;
  std::string path_ = scratch_ / "model.onnx";
  // Of the file that is there now.
  size_t hash_ = 0;
  size_t bytes_ = 0;
  std::map<size_t, ShellResult> results_;
  std::optional<Failure> failure_;
  ReduceResult result_;
};

}  // namespace

ReduceResult Reduce(const Config& config, const ReduceOptions& options) {
  const JobFiles::Scope scope(JobFiles::CurrentOrNew());
  Job job = MakeJob(config, "onnx");
  if (options.inputs) {
    job.fed_shapes = ShapesOf(*options.inputs);
    job.files->AddOutput(options.output + ".npz", FileRole::kOutput);
  }
  for (const char* stage : {"ir_graph_build_pass", "ir_graph_clean_pass"})
    job.registry->GetAnalysisPass(stage).run(job);
  job.files->CheckOutputs();

  TestCase best = {job.model->Clone(), options.inputs};
  Trials trials(options);
  // The user's file has no inputs beside it.
  trials.Start(best, job.model_path.ends_with(".onnx") && !options.inputs ? job.model_path : "");
  const reduce::StillFails still_fails = [&](const TestCase& candidate) {
    return trials.StillFails(candidate);
  };
  reduce::Shrink(best, still_fails, job.environment.runner);
  std::vector<std::string> kept;
  if (options.replace_weights) kept = reduce::ReplaceWeights(best, still_fails);
  Write(best, options.output);

  ReduceResult result = trials.result();
  result.operators = CountWrittenOperators(*best.model, {});
  result.kept_weights = std::move(kept);
  return result;
}

}  // namespace tenon
