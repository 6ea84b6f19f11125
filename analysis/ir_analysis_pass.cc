#include <utility>

#include "analysis/analysis_passes.h"

namespace tenon {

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
            Report report = manager.Run(job.passes, model);
            job.report.nodes_after = report.nodes_after;
            for (PassRecord& record : report.passes) job.report.passes.push_back(std::move(record));
          }};
}

}  // namespace tenon
