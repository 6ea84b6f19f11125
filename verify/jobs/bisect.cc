#include "verify/jobs/bisect.h"

#include "api/feeds.h"
#include "api/make_job.h"
#include "api/verification.h"
#include "formats/npz/npz.h"
#include "formats/onnx/export.h"
#include "ir/walk.h"
#include "support/files.h"
#include "support/interrupts.h"
#include "support/job_files.h"
#include "support/make_error.h"
#include "verify/command_judge.h"
#include "verify/excerpt.h"
#include "verify/scratch_folder.h"

namespace tenon {
namespace {

// A fault may show only further downstream, and a rule may look further upstream than it edits.
constexpr int kRadii[] = {0, 1, 2, 4, 16, 1 << 30};

// Each step of a search would draw the same pictures again.
void DropDumps(std::vector<PassEntry>& entries) {
  for (PassEntry& entry : entries) DropDumps(entry.group);
  std::erase_if(entries, [](const PassEntry& entry) {
    return entry.name == "graph_viz_pass" ||
           (entry.name == PassEntry::kRepeat && entry.group.empty());
  });
}

const PassEntry* FindEntry(const std::vector<PassEntry>& entries, const std::string& pass) {
  for (const PassEntry& entry : entries) {
    if (entry.name == pass) return &entry;
    if (const PassEntry* inner = FindEntry(entry.group, pass)) return inner;
  }
  return nullptr;
}

class Bisector {
 public:
  Bisector(const Config& config, const BisectOptions& options)
      : config_(config), options_(options), job_(MakeJob(config, "onnx")) {
    DropDumps(job_.passes);
    if (!options.checks.data.empty()) job_.fed_shapes = ShapesOf(options.checks.data[0].inputs);
    for (const char* stage : {"ir_graph_build_pass", "ir_graph_clean_pass"})
      job_.registry->GetAnalysisPass(stage).run(job_);
    job_.environment.logger.SetLevel(LogLevel::kOff);
    if (!options.command.empty()) return;
    oracle_.emplace(
        job_, *job_.model, options.checks,
        job_.environment.target.runs ? ArithmeticOnTarget(job_) : RequestedArithmetic(job_));
  }

  Verified Findings() const { return oracle_ ? oracle_->Findings({}) : Verified(); }

  Bisection Search() {
    const PassRunner run_passes = [this](Model& model, PassObserver& observer) {
      PassManager manager(job_.registry->passes(), job_.environment);
      manager.Observe(observer);
      manager.Run(job_.passes, model);
    };
    return BisectRewrites(*job_.model, run_passes, Judges(), options_.checks);
  }

  // The smallest neighbourhood that fails again; under the one pass, or else under them all.
  Reproducer Reproduce(const Culprit& culprit) const {
    const std::string stem = options_.folder + "/repro";
    const Reproducer paths = {stem + ".onnx", stem + ".json", oracle_ ? stem + ".npz" : ""};
    job_.files->AddOutput(paths.model, FileRole::kModel);
    job_.files->AddOutput(paths.pipeline, FileRole::kOutput);
    if (oracle_) job_.files->AddOutput(paths.inputs, FileRole::kOutput);
    const NamedTensors* inputs =
        oracle_ ? &oracle_->oracle().samples()[culprit.difference.sample].inputs : nullptr;
    const std::vector<PassEntry> one_pass = {*FindEntry(job_.passes, culprit.pass)};
    const ScratchFolder scratch;
    const Reproducer trial = {scratch / "repro.onnx", scratch / "repro.json",
                              oracle_ ? scratch / "repro.npz" : ""};
    std::string obstacle = "no part of the model fails by itself";
    for (const int radius : kRadii) {
      try {
        const Excerpt excerpt =
            CutOut(*culprit.before, culprit.node_ids, radius, job_.environment.runner, inputs);
        for (const std::vector<PassEntry>* passes : {&one_pass, &job_.passes}) {
          Write(excerpt, *passes, trial);
          if (!Reproduces(trial, culprit.pass)) continue;
          const InterruptsHeld held;
          CreateDirectories(options_.folder);
          Write(excerpt, *passes, paths);
          return {paths.model, paths.pipeline, paths.inputs, CountNodes(excerpt.model->graph())};
        }
      } catch (const Error& error) {
        obstacle = error.summary();
      }
    }
    throw PreconditionNotMet("{}", obstacle);
  }

 private:
  void Export(const Model& model, const std::string& path) const {
    const JobSettings& settings = job_.settings;
    ExportOnnx(model, path,
               {settings.opset, job_.environment.target.keeps_fusions, settings.external_data});
  }

  std::vector<ModelJudge> Judges() {
    const ModelJudge written = [this](const Model& model) {
      const ScratchFolder folder;
      const std::string path = folder / "model.onnx";
      Export(model, path);
      return oracle_ ? oracle_->JudgeFiles({path}) : JudgeByCommand(options_.command, path);
    };
    const ModelJudge in_memory = [this](const Model& model) {
      return job_.environment.target.runs ? JudgeOnTarget(job_, oracle_->oracle(), model)
                                          : oracle_->Judge(model);
    };
    if (!oracle_) return {written};
    return {in_memory, written};
  }

  void Write(const Excerpt& excerpt, const std::vector<PassEntry>& passes,
             const Reproducer& paths) const {
    ExportOnnx(*excerpt.model, paths.model);
    if (!paths.inputs.empty()) WriteNpz(paths.inputs, excerpt.inputs);
    // The surgery is done, and the entries hold all that the other settings asked of the passes.
    Pipeline pipeline = config_.pipeline();
    pipeline.target = job_.environment.target.name;
    pipeline.builder.SetEntries(passes);
    pipeline.builder.SetAnalysisPasses(PassBuilder({}).AnalysisPasses());
    pipeline.settings = JobSettings();
    pipeline.settings.opset = job_.settings.opset;
    pipeline.settings.judge = job_.settings.judge;
    pipeline.settings.atol = job_.settings.atol;
    pipeline.settings.rtol = job_.settings.rtol;
    WriteFile(paths.pipeline, PipelineJson(pipeline));
  }

  bool Reproduces(const Reproducer& paths, const std::string& pass) const {
    Config config(paths.model);
    config.logger().SetLevel(LogLevel::kOff);
    for (const Config::Extension& extension : config_.extensions()) config.Extend(extension);
    config.LoadPipeline(paths.pipeline);
    config.SetThreads(job_.settings.threads);
    BisectOptions options = {.checks = {.tolerance = options_.checks.tolerance},
                             .command = options_.command};
    if (oracle_) options.checks.data.push_back({paths.inputs, ReadNpz(paths.inputs)});
    const Bisection again = Bisector(config, options).Search();
    return again.culprit && again.culprit->pass == pass;
  }

  const Config& config_;
  const BisectOptions& options_;
  Job job_;
  // Empty if a command is the judge.
  std::optional<JobOracle> oracle_;
};

}  // namespace

BisectResult Bisect(const Config& config, const BisectOptions& options) {
  const JobFiles::Scope scope(JobFiles::CurrentOrNew());
  Bisector bisector(config, options);
  BisectResult result = {bisector.Search()};
  const Verified findings = bisector.Findings();
  result.judge = findings.judge;
  result.why = findings.why;
  if (!result.bisection.culprit || options.folder.empty()) return result;
  options.checks.Announce("bisect: writing a reproducer");
  try {
    result.reproducer = bisector.Reproduce(*result.bisection.culprit);
  } catch (const Error& error) {
    result.no_reproducer = error.summary();
  }
  return result;
}

}  // namespace tenon
