#include "analysis/analysis_passes.h"
#include "ir/walk.h"
#include "ops/infer.h"
#include "ops/named_sizes.h"
#include "ops/verifier.h"
#include "passes/surgery/surgery.h"
#include "passes/surgery/wildcards.h"

namespace tenon {
namespace {

// The names of sizes that the request binds, or that a reshaped input gives up.
std::set<std::string> ChangedSizeNames(const Graph& graph, const Surgery& surgery) {
  std::set<std::string> names;
  for (const auto& [name, size] : surgery.dims) names.insert(name);
  for (const Value* input : graph.inputs()) {
    if (!surgery.shapes.contains(graph.input_ports()[input->index()].name)) continue;
    for (int64_t axis = 0; axis < input->rank(); ++axis) {
      if (const std::string* name = DeclaredSizeName(*input, axis)) names.insert(*name);
    }
  }
  return names;
}

// A change reaches every axis of a name. Only those that the user has spelt out stay equal.
void ChangeInterface(Model& model, const Surgery& surgery, const PassEnvironment& environment) {
  JoinSizes(model, ChangedSizeNames(model.graph(), surgery));
  ApplySurgery(model, surgery, environment);
  if (surgery.shapes.empty()) return;
  std::set<std::string> stated;
  for (const auto& [name, sizes] : surgery.shapes) stated.insert(surgery.Renamed(name));
  SeparateSizes(model, stated);
  InferTypes(model);
}

std::vector<Shapes> FeedsOf(const Job& job) {
  std::vector<Shapes> feeds = job.other_feeds;
  if (!job.fed_shapes.empty()) feeds.push_back(job.fed_shapes);
  return feeds;
}

}  // namespace

AnalysisPass IrGraphCleanPass() {
  return {"ir_graph_clean_pass",
          "Cuts the graph down to the interface that the job asks for, and verifies it.",
          [](Job& job) {
            Model& model = job.RequireModel();
            job.settings.surgery = ExpandWildcards(job.settings.surgery, model.graph());
            ChangeInterface(model, job.settings.surgery, job.environment);
            // A program checks each feed, which a written file cannot do.
            if (job.wants_program || job.previews_program)
              AssumeNamedSizesEqual(model, FeedsOf(job));
            Verify(model);
            job.report.nodes_after = CountNodes(model.graph());
          }};
}

}  // namespace tenon
