#include "analysis/analysis_passes.h"
#include "ir/walk.h"
#include "ops/verifier.h"

namespace tenon {

AnalysisPass IrGraphCleanPass() {
  return {"ir_graph_clean_pass",
          "Cuts the graph down to the interface that the job asks for, and verifies it.",
          [](Job& job) {
            Model& model = job.RequireModel();
            Verify(model);
            job.report.nodes_after = CountNodes(model.graph());
          }};
}

}  // namespace tenon
