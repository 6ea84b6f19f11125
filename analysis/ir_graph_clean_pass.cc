#include "analysis/analysis_passes.h"
#include "analysis/surgery/surgery.h"
#include "ir/walk.h"
#include "ops/verifier.h"

namespace tenon {

AnalysisPass IrGraphCleanPass() {
  return {"ir_graph_clean_pass",
          "Cuts the graph down to the interface that the job asks for, and verifies it.",
          [](Job& job) {
            Model& model = job.RequireModel();
            ApplySurgery(model, job.settings.surgery, job.environment.logger);
            Verify(model);
            job.report.nodes_after = CountNodes(model.graph());
          }};
}

}  // namespace tenon
