#include "api/partition.h"

#include <map>

#include "backends/accelerator/save_parts.h"
#include "cli/accelerators.h"
#include "cli/commands.h"
#include "cli/configure.h"
#include "cli/report_writer.h"
#include "cli/verifier.h"
#include "support/make_error.h"

namespace tenon::cli {
namespace {

constexpr size_t kMaxShownAssumptions = 5;

std::string AndOthers(size_t count) { return count > 1 ? Format(" (and {} more)", count - 1) : ""; }

std::string PartsText(const std::vector<PartInfo>& parts) {
  Rows rows = {{"file", "device", "nodes", "inputs", "outputs"}};
  std::map<std::string, std::vector<const PartInfo::HostNode*>> by_op;
  std::vector<AssumedRange> assumed;
  for (const PartInfo& part : parts) {
    rows.push_back({part.file, part.device, Format("{}", part.nodes),
                    Format("{}", part.inputs.size()), Format("{}", part.outputs.size())});
    for (const PartInfo::HostNode& node : part.why) by_op[node.op].push_back(&node);
    assumed.insert(assumed.end(), part.assumes.begin(), part.assumes.end());
  }
  std::string text = Table(rows, "llrrr");
  if (!by_op.empty()) text += "\nOn the host:\n";
  for (const auto& [op, nodes] : by_op) {
    text += Format("  {}\n", Printable(Format("{} '{}'{}: {}", op, nodes[0]->name,
                                              AndOthers(nodes.size()), nodes[0]->reason)));
  }
  return text + AssumptionsText(assumed);
}

std::string CompilerText(const PartitionedModel& model) {
  const CompilerRecord& compiler = model.compiler();
  if (compiler.runs == 0) return "";
  std::string text = Format("\nThe compiler took every device part, after {} run{}.\n",
                            compiler.runs, compiler.runs == 1 ? "" : "s");
  for (const PartInfo& part : model.parts()) {
    if (!part.compiled.empty()) text += Format("  it made {}\n", Printable(part.compiled));
  }
  const std::map<std::string, std::string> outcomes = {
      {"cut", "now starts a part"}, {"host", "went to the host"}, {"legalized", "was legalised"}};
  std::map<std::pair<std::string, std::string>, std::vector<const CompilerRecord::Refusal*>> alike;
  for (const CompilerRecord::Refusal& refusal : compiler.refusals)
    alike[{refusal.op, refusal.outcome}].push_back(&refusal);
  for (const auto& [kind, all] : alike) {
    const CompilerRecord::Refusal& first = *all[0];
    text += Format("  it refused {} '{}'{}, which {}{}\n", Printable(first.op),
                   Printable(first.node), AndOthers(all.size()), outcomes.at(first.outcome),
                   first.outcome == "host" ? "" : ": " + first.words);
  }
  return text;
}

std::string AssumptionText(const AssumedRange& range) {
  std::string text =
      Format("'{}' stays in [{:g}, {:g}] for {}", range.tensor, range.min, range.max, range.op);
  if (!range.where.empty())
    text +=
        Format(" where |'{}'| is in [{:g}, {:g})", range.where, range.where_min, range.where_below);
  if (!range.reason.empty()) text += ": " + range.reason;
  if (range.is_observed)
    text += Format("; it was in [{:g}, {:g}]", range.observed_min, range.observed_max);
  return Printable(text);
}

}  // namespace

std::string AssumptionsText(const std::vector<AssumedRange>& ranges) {
  if (ranges.empty()) return "";
  std::string text = "\nAssumed, and not proved:\n";
  for (size_t index = 0; index < ranges.size(); ++index) {
    if (index == kMaxShownAssumptions)
      return text + Format("  and {} more\n", ranges.size() - index);
    text += Format("  {}\n", AssumptionText(ranges[index]));
  }
  return text;
}

ExitStatus PartitionModel(const Arguments& arguments) {
  Progress progress(arguments);
  Job job = MakeJob(arguments, "onnx");
  ExpectProfileTarget(job);
  if (!job.settings.compiler.empty()) ExpectFolderForParts(arguments.output);
  Verifier verifier(arguments, job, progress);
  const ReportWriter report_writer(arguments, job);
  RunStages(job);
  if (!job.settings.compiler.empty()) progress.Set("compiling the parts");
  const PartitionedModel partitioned(job);
  report_writer.Write(partitioned.report());
  progress.Set("writing the parts");
  verifier.Save(partitioned, arguments.output);
  progress.Stop();

  std::string text = PartsText(partitioned.parts()) + CompilerText(partitioned);
  Json json = Json::parse(partitioned.Manifest());
  verifier.AddTo(text, json);
  Show(arguments, text, json);
  return kDone;
}

}  // namespace tenon::cli
