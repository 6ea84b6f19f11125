#include <llvm/ADT/STLExtras.h>

#include "analysis/analysis_passes.h"
#include "ir/walk.h"
#include "ops/infer.h"
#include "ops/rejection.h"
#include "support/make_error.h"

namespace tenon {
namespace {

std::unique_ptr<Model> Import(Job& job) {
  if (job.model_path.empty() && !job.model_bytes) throw PreconditionNotMet("no model was given");
  for (const Importer& importer : llvm::reverse(job.registry->importers())) {
    if (!importer.accepts(job)) continue;
    if (std::unique_ptr<Model> model = importer.read(job)) return model;
  }
  throw InvalidArgument("no importer reads '{}'", job.model_path);
}

// A node of a nested graph that does not suit its operands is left untyped, since it may never run.
std::optional<Error> FaultOf(const Node& node) {
  if (const Error* cause = RejectionOf(node)) return *cause;
  const bool is_untyped = !node.outputs().empty() && node.output(0)->dtype() == DType::kUnknown;
  if (!is_untyped || Has(node, Trait::kOpaque)) return std::nullopt;
  try {
    InferResults(node);
    return std::nullopt;
  } catch (const Error& error) {
    return error;
  }
}

// Exporters often leave such nodes in a branch that the inputs' sizes rule out.
bool IsRuledOut(const Graph& body) {
  if (!body.parent()->Is("If")) return false;
  return body.parent()->input(0)->type().elements == Dims{body.role() == "then_branch" ? 0 : 1};
}

void ReportRejections(const Graph& graph, const Logger& logger) {
  for (const Node& node : graph.nodes()) {
    if (const std::optional<Error> cause = FaultOf(node)) {
      logger.Warn(
          Format("{}. tenon keeps the node as it came, and cannot run it.", cause->summary()));
    }
    for (const std::unique_ptr<Graph>& body : node.bodies()) {
      if (!IsRuledOut(*body)) ReportRejections(*body, logger);
    }
  }
}

}  // namespace

AnalysisPass IrGraphBuildPass() {
  return {"ir_graph_build_pass", "Reads the model into the graph IR, and types it.", [](Job& job) {
            job.model = Import(job);
            job.model->info().target_operators = job.environment.target.operators;
            ReportRejections(job.model->graph(), job.environment.logger);
            job.report.nodes_before = job.report.nodes_after = CountNodes(job.model->graph());
          }};
}

}  // namespace tenon
