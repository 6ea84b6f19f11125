#include "api/check.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "analysis/analysis_passes.h"
#include "analysis/table.h"
#include "api/make_job.h"
#include "backends/accelerator/legalize/legalizing_passes.h"
#include "backends/accelerator/placement.h"
#include "backends/engine/engine.h"
#include "eval/evaluator.h"
#include "formats/onnx/export.h"
#include "formats/onnx/opsets.h"
#include "ir/walk.h"
#include "ops/node_copier.h"
#include "runtime/lowering/lowering.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon {
namespace {

constexpr size_t kMaxShownNames = 3;

void AddOnce(std::string_view name, std::vector<std::string>& names) {
  if (!name.empty() && std::ranges::find(names, name) == names.end()) names.emplace_back(name);
}

// As the runtime would give it to the backend: whole, in float32, or in pieces.
Verdict CanLaunch(const Backend& backend, const Node& node) {
  if (CostsNoLaunch(node) || (!node.bodies().empty() && !Has(node, Trait::kOpaque))) return true;
  const auto is_half = [](const Value* input) {
    return input && IsFloat(input->dtype()) && BitWidth(input->dtype()) == 16;
  };
  if (std::ranges::any_of(node.inputs(), is_half) && backend.ComputesInFloat32(node)) return true;
  return RunsOn(node, backend);
}

// What is not one node of the opset may be several, which export is asked about.
Verdict CanExport(const Node& node, int64_t opset) {
  const Model& source = node.graph().model();
  const auto own = source.info().opsets.find("");
  const int64_t at = opset != 0 || own == source.info().opsets.end() ? opset : own->second;
  if (std::string op; at != 0 && WritesAsOneNode(node, at, op)) return true;
  Model model(source.shared_ops());
  model.info() = source.info();
  GraphBuilder builder(model.graph());
  NodeCopier copier(model);
  for (const Values& reads : {node.inputs(), Captures(node)}) {
    for (const Value* read : reads) {
      if (read && !copier.Knows(*read))
        copier.Bind(*read,
                    *builder.AddInput(Format("in{}", model.graph().inputs().size()), read->type()));
    }
  }
  builder.SetOutputs({copier.Copy(node).output()}, {Port{"out"}});
  try {
    ExportOnnxBytes(model, {opset});
    return true;
  } catch (const Error& error) {
    if (error.category() != ErrorCategory::kUnimplemented) throw;
    return Verdict::No(error.summary());
  }
}

// `engine_takes` is empty unless the target is an engine.
NodeVerdict JudgeOnBackend(const Job& job, const NodeJudge& engine_takes, const Node& node) {
  const Target& target = job.environment.target;
  Verdict verdict = !target.runs           ? CanExport(node, job.settings.opset)
                    : job.backends.empty() ? job.environment.evaluator->Supports(node)
                                           : CanLaunch(*job.backends.front(), node);
  if (verdict && engine_takes) verdict = engine_takes(node);
  return {node.source_name(), ListedName(node), verdict ? "supported" : "unsupported",
          verdict.reason()};
}

std::string GroupText(const std::vector<const NodeVerdict*>& group) {
  const NodeVerdict& first = *group.front();
  std::vector<std::string> names;
  for (const NodeVerdict* node : group) {
    if (names.size() < kMaxShownNames) names.push_back(Format("'{}'", node->name));
  }
  if (group.size() > names.size())
    names.push_back(Format("and {} more", group.size() - names.size()));
  const bool alike = std::ranges::all_of(
      group, [&](const NodeVerdict* node) { return node->reason == first.reason; });
  std::string text =
      Format("\n{}: {} {}: {}\n  {}{}\n", first.verdict, group.size(), Printable(first.op),
             Printable(Join(names)), alike ? "" : "the first: ", Printable(first.reason));
  if (!first.mends.empty()) text += Format("  may be legalized by {}\n", Join(first.mends));
  return text;
}

}  // namespace

NodeVerdict JudgeOnProfile(const Profile& profile, const Node& node, const Ranges& ranges) {
  const Judgement judgement = Judge(profile, node, FinalEvidence(ranges));
  ExpectSettledSizes(judgement, node);
  NodeVerdict verdict = {node.source_name(), ListedName(node),
                         std::string(ToString(judgement.support())), judgement.Reason()};
  for (const Breach& breach : judgement.breaches) {
    AddOnce(ToString(breach.aspect), verdict.limits);
    AddOnce(LegalizingPassFor(node, breach), verdict.mends);
  }
  if (!judgement.assumptions.empty()) AddOnce("assumed range", verdict.limits);
  return verdict;
}

size_t CheckReport::Count(const std::string& verdict) const {
  return std::ranges::count(nodes, verdict, &NodeVerdict::verdict);
}

std::string CheckReport::GroupsText() const {
  using Names = std::vector<std::string>;
  // The unsupported come first.
  std::map<std::tuple<bool, std::string, Names, Names>, std::vector<const NodeVerdict*>> groups;
  for (const NodeVerdict& node : nodes) {
    if (node.verdict != "supported")
      groups[{node.verdict == "conditional", node.op, node.limits, node.mends}].push_back(&node);
  }
  std::string text;
  for (const auto& [key, group] : groups) text += GroupText(group);
  return text;
}

std::string CheckReport::ToText() const {
  return Format("{}: {} supported, {} conditional, {} unsupported\n{}", Printable(target),
                Count("supported"), Count("conditional"), Count("unsupported"), GroupsText());
}

CheckReport CheckModel(const Job& job) {
  const Model& model = job.RequireModel();
  const Accelerator accelerator = AcceleratorOf(job.environment);
  const Ranges ranges(model, job.environment.calibration, job.environment.runner);
  CheckReport report = {accelerator.profile ? accelerator.profile->name
                                            : job.environment.target.name};
  const auto* engine = job.environment.target.properties.Find<std::shared_ptr<const Engine>>();
  const NodeJudge engine_takes = engine ? (*engine)->MakeJudge() : nullptr;
  for (const Node* node : AllNodes(model.graph())) {
    report.nodes.push_back(accelerator.profile ? JudgeOnProfile(*accelerator.profile, *node, ranges)
                                               : JudgeOnBackend(job, engine_takes, *node));
  }
  return report;
}

CheckReport CheckModel(const Config& config) {
  Job job = MakeJob(config, "onnx");
  job.needs_weights = job.environment.calibration != nullptr;
  IrGraphBuildPass().run(job);
  IrGraphCleanPass().run(job);
  return CheckModel(job);
}

AnalysisPass TargetCheckPass() {
  return {"target_check_pass",
          "Prints which nodes the target refuses, why, and what legalises them.",
          [](Job& job) { job.print(CheckModel(job).ToText() + "\n"); }};
}

}  // namespace tenon
