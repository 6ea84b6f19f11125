#include <algorithm>
#include <map>
#include <set>

#include "api/make_job.h"
#include "api/remarks.h"
#include "cli/commands.h"
#include "cli/configure.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "ir/walk.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon::cli {
namespace {

// Of one condition of one pass, unless the user asked for that pass or for a node.
constexpr size_t kMaxLinesPerCondition = 3;

// The node that `name` is, or is a result of.
const Node& FindNode(const Model& model, const std::string& name) {
  const std::vector<Node*> nodes = AllNodes(model.graph());
  std::vector<std::string> names;
  for (const Node* node : nodes) {
    if (node->source_name() == name) return *node;
    names.push_back(node->source_name());
  }
  for (const Node* node : nodes) {
    for (const Value* result : node->outputs()) {
      if (result->name() == name) return *node;
    }
  }
  throw NotFound("the model has no node or tensor '{}'", name).WithHint(DidYouMean(name, names));
}

// Follows one source node through the rewrites that take it in.
class NodeStory : public PassObserver {
 public:
  void Start(const Node& node) {
    name_ = node.source_name();
    description_ = Describe(node);
    Hold(node);
  }

  void BeforePass(const std::string& /*pass*/, const Model& model) override {
    first_new_id_ = model.next_node_id();
  }

  void AfterPass(const PassRecord& record, const Model& model) override {
    if (gone_) return;
    const std::string before = holder_name_;
    const bool replaced = record.rewrites > 0 && !Follow(record.name, model);
    for (const Remark& remark : record.remarks) {
      if (remark.applied && (remark.node == before || (replaced && remark.node == holder_name_)))
        rewrites_.push_back(remark);
    }
  }

  // The rewrites at the node, or at a node that it was inside the match of.
  const std::vector<Remark>& rewrites() const { return rewrites_; }
  bool IsAt(const Remark& miss) const { return !gone_ && miss.node == holder_name_; }
  // A miss is reported at the end of its match, so this node may have been inside it.
  bool IsNear(const Remark& miss) const {
    return !gone_ && !IsAt(miss) &&
           (readers_.contains(miss.node) ||
            miss.detail.find(Format("'{}'", holder_name_)) != std::string::npos);
  }
  std::string Fate() const {
    return Format("{} {}.", description_,
                  steps_.empty() ? "is still there" : "was " + Join(steps_, ", then "));
  }

 private:
  void Hold(const Node& node) {
    holder_id_ = node.id();
    holder_name_ = node.source_name();
    readers_.clear();
    for (const Value* result : node.outputs()) {
      for (const Use& use : result->uses()) readers_.insert(use.user().source_name());
    }
  }

  // Returns whether the same node still stands for it.
  bool Follow(const std::string& pass, const Model& model) {
    const Node* heir = nullptr;
    for (const Node* node : AllNodes(model.graph())) {
      if (node->id() == holder_id_) return Hold(*node), true;
      const std::vector<std::string>& origins = node->origins();
      if (node->id() >= first_new_id_ && (node->source_name() == holder_name_ ||
                                          std::count(origins.begin(), origins.end(), name_) > 0)) {
        heir = node;
      }
    }
    gone_ = !heir;
    if (gone_) {
      steps_.push_back("removed by " + pass);
      return false;
    }
    steps_.push_back(Format("{} {} by {}",
                            heir->origins().size() > 1 ? "fused into" : "rewritten as",
                            Describe(*heir), pass));
    Hold(*heir);
    return false;
  }

  std::string name_;
  std::string description_;
  // The node that stands for it now, and the nodes that read that.
  uint64_t holder_id_ = 0;
  std::string holder_name_;
  std::set<std::string> readers_;
  bool gone_ = false;
  uint64_t first_new_id_ = 0;
  std::vector<std::string> steps_;
  std::vector<Remark> rewrites_;
};

std::string Line(const RemarkGroup& group) {
  const Remark& first = *group[0];
  std::string line = Format("{} {}", first.pass, first.applied ? "fired" : "missed");
  if (!first.node.empty()) line += Format(" at '{}'", first.node);
  if (group.size() > 1) line += Format(" and {} more", group.size() - 1);
  if (!first.applied) line += ": " + first.condition;
  if (!first.detail.empty()) line += ": " + first.detail;
  return Printable(line) + "\n";
}

std::string GroupedText(const std::vector<Remark>& remarks, bool abridge) {
  std::string fired;
  std::string missed;
  std::map<std::pair<std::string, std::string>, size_t> lines;
  std::map<std::string, size_t> left_out;
  bool opset_is_old = false;
  for (const RemarkGroup& group : GroupRemarks(remarks)) {
    const Remark& first = *group[0];
    if (++lines[{first.pass, first.condition}] > kMaxLinesPerCondition && abridge) {
      left_out[first.pass] += group.size();
    } else {
      (first.applied ? fired : missed) += Line(group);
    }
    opset_is_old |= first.detail.find("cannot be written at opset") != std::string::npos;
  }
  for (const auto& [pass, count] : left_out)
    missed += Format("{0} missed at {1} other nodes: see --pass {0}\n", pass, count);
  if (opset_is_old) missed += "\nA newer --opset may allow what cannot be written at this one.\n";
  return fired + (fired.empty() || missed.empty() ? "" : "\n") + missed;
}

Json RemarksJson(const std::vector<Remark>& remarks) {
  Json list = Json::array();
  for (const Remark& remark : remarks) {
    Json& item = list.emplace_back(Json{{"pass", remark.pass},
                                        {"node", remark.node},
                                        {"op", remark.op},
                                        {"applied", remark.applied}});
    if (!remark.applied) item.update({{"condition", remark.condition}, {"detail", remark.detail}});
  }
  return list;
}

void ShowNode(const Arguments& arguments, const NodeStory& story, const std::vector<Remark>& all) {
  std::vector<Remark> own;
  std::vector<Remark> nearby;
  for (const Remark& remark : story.rewrites()) {
    if (arguments.only_pass.empty() || remark.pass == arguments.only_pass) own.push_back(remark);
  }
  for (const Remark& remark : all) {
    if (!remark.applied && story.IsAt(remark)) own.push_back(remark);
    if (!remark.applied && story.IsNear(remark)) nearby.push_back(remark);
  }
  std::string text = Printable(story.Fate()) + "\n";
  if (!own.empty()) text += "\n" + GroupedText(own, /*abridge=*/false);
  if (!nearby.empty()) text += "\nNear it:\n" + GroupedText(nearby, /*abridge=*/false);
  Show(arguments, text,
       {{"remarks", RemarksJson(own)}, {"nearby", RemarksJson(nearby)}, {"fate", story.Fate()}});
}

}  // namespace

ExitStatus Explain(const Arguments& arguments) {
  Job job = MakeJob(arguments, "onnx");
  PreviewProgram(job);
  const std::string& pass = arguments.only_pass;
  if (!pass.empty()) job.registry->passes().Get(pass);
  NodeStory story;
  if (!arguments.only_node.empty()) {
    job.before_passes = [&](const Model& model) {
      story.Start(FindNode(model, arguments.only_node));
    };
    job.observers.push_back(&story);
  }
  job.collect_remarks = true;
  Progress progress(arguments);
  progress.Watch(job);
  RunStages(job);
  progress.Stop();

  std::vector<Remark> remarks = FinalRemarks(job.report, KeysOf(job.RequireModel()));
  std::erase_if(remarks,
                [&](const Remark& remark) { return !pass.empty() && remark.pass != pass; });
  const std::vector<PassRecord>& runs = job.report.passes;
  if (!pass.empty() &&
      std::none_of(runs.begin(), runs.end(), [&](const auto& run) { return run.name == pass; })) {
    job.environment.logger.Warn(Format("{} is not in this job's list, so it never ran", pass));
  }
  if (!arguments.only_node.empty()) {
    ShowNode(arguments, story, remarks);
  } else {
    Show(arguments,
         remarks.empty() ? "Nothing fired, and no pattern nearly matched.\n"
                         : GroupedText(remarks, /*abridge=*/pass.empty()),
         {{"remarks", RemarksJson(remarks)}});
  }
  return kDone;
}

}  // namespace tenon::cli
