#include "analysis/analysis_passes.h"
#include "formats/onnx/import.h"
#include "ir/walk.h"
#include "support/errors.h"

namespace tenon {

AnalysisPass IrGraphBuildPass() {
  return {"ir_graph_build_pass", "Reads the model into the graph IR, and types it.", [](Job& job) {
            if (job.model_path.empty() && !job.model_bytes)
              throw PreconditionNotMet("no model was given");
            job.model = job.model_bytes ? ImportOnnxBytes(*job.model_bytes, job.registry->ops())
                                        : ImportOnnx(job.model_path, job.registry->ops());
            job.report.nodes_before = job.report.nodes_after = CountNodes(job.model->graph());
          }};
}

}  // namespace tenon
