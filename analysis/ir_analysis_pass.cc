#include <utility>

#include "analysis/analysis_passes.h"
#include "passes/debug/dump_index.h"
#include "support/make_error.h"

namespace tenon {
namespace {

Report Run(PassManager& manager, const Job& job) {
  Report report;
  const auto run = [&] { report = manager.Run(job.passes, *job.model); };
  job.around_passes ? job.around_passes(job, manager, run) : run();
  return report;
}

// The index of the dumps is of most use when a pass has failed.
Report RunAndIndex(PassManager& manager, const Job& job) {
  const std::unique_ptr<DumpIndex> index = DumpIndex::Start(
      job.passes, job.registry->passes(), job.environment,
      Format("{}, for target {}", job.model_path.empty() ? "A model" : job.model_path,
             job.environment.target.name));
  if (!index) return Run(manager, job);
  manager.Observe(*index);
  Report report;
  try {
    report = Run(manager, job);
  } catch (const Error& error) {
    try {
      index->Write(error.summary());
    } catch (const Error& other) {
      job.environment.logger.Warn(Format("the dumps have no index: {}", other.summary()));
    }
    throw;
  }
  index->Write("");
  return report;
}

}  // namespace

AnalysisPass IrAnalysisPass() {
  return {"ir_analysis_pass", "Runs the IR list once, in order.", [](Job& job) {
            Model& model = job.RequireModel();
            if (job.before_passes) std::exchange(job.before_passes, {})(model);
            PassManager manager(job.registry->passes(), job.environment);
            for (PassObserver* observer : job.observers) manager.Observe(*observer);
            std::vector<std::unique_ptr<PassObserver>> registered;
            for (const Registry::ObserverMaker& make : job.registry->observers()) {
              if (registered.emplace_back(make(job))) manager.Observe(*registered.back());
            }
            manager.CollectRemarks(job.collect_remarks);
            Report report = RunAndIndex(manager, job);
            job.report.nodes_after = report.nodes_after;
            for (PassRecord& record : report.passes) job.report.passes.push_back(std::move(record));
          }};
}

}  // namespace tenon
