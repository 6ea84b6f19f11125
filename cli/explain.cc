#include <algorithm>
#include <map>
#include <set>

#include "cli/commands.h"
#include "cli/configure.h"
#include "cli/output.h"
#include "ir/walk.h"
#include "support/errors.h"
#include "support/text.h"

namespace tenon::cli {
namespace {

// A miss is kept only if it is the pass's last word on that node: a later run of the pass may have
// fired there, or the node may have gone since.
std::vector<Remark> FinalRemarks(const Report& report) {
  std::map<std::string, const PassRecord*> last_run;
  for (const PassRecord& record : report.passes) last_run[record.name] = &record;
  std::vector<Remark> remarks;
  for (const PassRecord& record : report.passes) {
    for (const Remark& remark : record.remarks) {
      if (remark.applied || last_run[record.name] == &record) remarks.push_back(remark);
    }
  }
  return remarks;
}

// Equal layers differ only in the numbers in their names.
std::string WithoutNumbersInNames(const std::string& detail) {
  std::string text;
  bool in_name = false;
  for (const char c : detail) {
    if (c == '\'') in_name = !in_name;
    if (!in_name || (c < '0' || c > '9')) text += c;
  }
  return text;
}

// One line for all remarks of one pass that say the same thing, in order of first appearance.
std::string GroupedText(const std::vector<Remark>& remarks) {
  std::map<std::vector<std::string>, size_t> group_of;
  std::vector<std::pair<const Remark*, size_t>> groups;
  for (const Remark& remark : remarks) {
    const std::vector<std::string> key = {remark.pass, remark.applied ? "" : remark.op,
                                          remark.condition, WithoutNumbersInNames(remark.detail)};
    const auto [entry, is_new] = group_of.try_emplace(key, groups.size());
    if (is_new) groups.emplace_back(&remark, 0);
    ++groups[entry->second].second;
  }
  std::stable_partition(groups.begin(), groups.end(),
                        [](const auto& group) { return group.first->applied; });

  std::string text;
  for (const auto& [first, count] : groups) {
    text += Format("{} {}", first->pass, first->applied ? "fired" : "missed");
    if (!first->node.empty()) text += Format(" at '{}'", first->node);
    if (count > 1) text += Format(" and {} more", count - 1);
    if (!first->applied)
      text +=
          Format(": {}{}{}", first->condition, first->detail.empty() ? "" : ": ", first->detail);
    text += "\n";
  }
  return text.empty() ? "Nothing fired, and no pattern nearly matched.\n" : text;
}

// The source name of the node that `name` is, or is a result of.
std::string FindNode(const Model& model, const std::string& name) {
  std::vector<std::string> names;
  for (const Node* node : AllNodes(model.graph())) {
    if (node->source_name() == name) return name;
    names.push_back(node->source_name());
  }
  for (const Node* node : AllNodes(model.graph())) {
    for (const Value* result : node->outputs()) {
      if (result->name() == name) return node->source_name();
    }
  }
  throw NotFound("the model has no node or tensor '{}'", name).WithHint(DidYouMean(name, names));
}

}  // namespace

ExitStatus Explain(const Arguments& arguments) {
  Job job = MakeJob(arguments, "onnx");
  if (!arguments.only_pass.empty()) job.registry->passes().Get(arguments.only_pass);
  std::string only_node;
  job.before_passes = [&](const Model& model) {
    if (!arguments.only_node.empty()) only_node = FindNode(model, arguments.only_node);
  };
  job.collect_remarks = true;
  RunStages(job);

  std::vector<Remark> remarks = FinalRemarks(job.report);
  std::erase_if(remarks, [&](const Remark& remark) {
    return (!arguments.only_pass.empty() && remark.pass != arguments.only_pass) ||
           (!only_node.empty() && remark.node != only_node);
  });
  Json list = Json::array();
  for (const Remark& remark : remarks) {
    Json& item = list.emplace_back(Json{{"pass", remark.pass},
                                        {"node", remark.node},
                                        {"op", remark.op},
                                        {"applied", remark.applied}});
    if (!remark.applied) item.update({{"condition", remark.condition}, {"detail", remark.detail}});
  }
  Show(arguments, GroupedText(remarks), {{"remarks", list}});
  return kDone;
}

}  // namespace tenon::cli
