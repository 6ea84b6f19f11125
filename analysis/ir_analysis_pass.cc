#include <utility>

#include "analysis/analysis_passes.h"
#include "passes/debug/dump_index.h"
#include "support/make_error.h"

namespace tenon {
namespace {

// The index of the dumps is of most use when a pass has failed.
Report RunList(PassManager& manager, const Job& job) {
  const std::unique_ptr<DumpIndex> index = DumpIndex::Start(
      job.passes, job.registry->passes(), job.environment,
      Format("{}, for target {}", job.model_path.empty() ? "A model" : job.model_path,
             job.environment.target.name));
  if (!index) return manager.Run(job.passes, *job.model);
  manager.Observe(*index);
  Report report;
  try {
    report = manager.Run(job.passes, *job.model);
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
            Report report = RunList(manager, job);
            job.report.nodes_after = report.nodes_after;
            for (PassRecord& record : report.passes) job.report.passes.push_back(std::move(record));
          }};
}

}  // namespace tenon
