#include <llvm/ADT/STLExtras.h>

#include <map>

#include "api/optimize.h"
#include "cli/accelerators.h"
#include "cli/commands.h"
#include "cli/configure.h"
#include "cli/layer_report.h"
#include "cli/output.h"
#include "cli/report_writer.h"
#include "cli/verifier.h"
#include "ir/walk.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon::cli {
namespace {

struct Census {
  std::map<std::string, size_t> nodes;
  size_t weight_bytes = 0;
  // Inputs that have an initializer.
  size_t defaults = 0;

  size_t NodeCount() const { return llvm::sum_of(llvm::make_second_range(nodes), size_t{0}); }
};

Census TakeCensus(const Model& model) {
  Census census;
  for (const Node* node : AllNodes(model.graph())) ++census.nodes[node->op().id];
  for (const Value* constant : model.Constants())
    census.weight_bytes += constant->constant()->byte_size();
  for (const Port& port : model.graph().input_ports()) {
    census.weight_bytes += port.default_value.byte_size();
    census.defaults += port.default_value.defined() ? 1 : 0;
  }
  return census;
}

std::string BeforeAndAfter(Census before, Census after) {
  for (const auto& [op, count] : after.nodes) before.nodes.try_emplace(op, 0);
  Rows rows = {{"", "before", "after"}};
  for (const auto& [op, count] : before.nodes)
    rows.push_back({op, Format("{}", count), Format("{}", after.nodes[op])});
  rows.push_back({"all nodes", Format("{}", before.NodeCount()), Format("{}", after.NodeCount())});
  rows.push_back({"weights", FormatBytes(before.weight_bytes), FormatBytes(after.weight_bytes)});
  if (after.defaults == 0) return Table(rows, "lrr");
  return Table(rows, "lrr") + Format(
                                  "Inputs with initializers, into which nothing is folded: {}. "
                                  "--const-defaults makes them constants.\n",
                                  after.defaults);
}

}  // namespace

ExitStatus Opt(const Arguments& arguments) {
  Progress progress(arguments);
  Job job = MakeJob(arguments, "onnx");
  Census before;
  job.before_passes = [&](const Model& model) { before = TakeCensus(model); };
  Verifier verifier(arguments, job, progress);
  const ReportWriter report_writer(arguments, job);
  RunStages(job);
  const std::vector<AssumedRange> assumed = FitWhole(job);
  const OptimizedModel optimized(job);
  report_writer.Write(optimized.report());
  progress.Set("writing the model");
  verifier.Save(optimized, arguments.output);
  progress.Stop();

  Census after = TakeCensus(optimized.model());
  after.nodes = optimized.WrittenOperators();
  std::string text = BeforeAndAfter(before, after);
  text += LayersText(optimized.report()) + AssumptionsText(assumed);
  Json json = ReportJson(optimized.report());
  json["nodes_after"] = after.NodeCount();
  if (!assumed.empty()) json["assumes"] = Json::parse(AssumptionsJson(assumed));
  verifier.AddTo(text, json);
  Show(arguments, text, json);
  return kDone;
}

}  // namespace tenon::cli
