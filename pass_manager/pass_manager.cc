#include "pass_manager/pass_manager.h"

#include <map>
#include <set>
#include <utility>

#include "ir/walk.h"
#include "support/interrupts.h"
#include "support/make_error.h"
#include "support/stopwatch.h"

namespace tenon {

// One run of one list.
class PassManager::Loop {
 public:
  Loop(const PassManager& manager, Model& model)
      : manager_(manager), model_(model), facts_(manager.environment_.FactsOf(model)) {
    report_.nodes_before = report_.nodes_after = CountNodes(model.graph());
  }

  void RunList(std::span<const PassEntry> entries) {
    for (const PassEntry& entry : entries) {
      const uint64_t first_node_id = model_.next_node_id();
      entry.IsGroup() ? RunGroup(entry) : RunPass(entry);
      previous_ = {entry.name, first_node_id};
    }
  }

  Report TakeReport() { return std::move(report_); }

 private:
  void RunGroup(const PassEntry& group) {
    for (int round = 0; round < group.max_rounds; ++round) {
      const uint64_t before = rewrites_;
      RunList(group.group);
      if (rewrites_ == before) return;
    }
    manager_.environment_.logger.Info(
        Format("--- a repeat group still made changes in its last round, {}", group.max_rounds));
  }

  void RunPass(const PassEntry& entry) {
    ThrowIfInterrupted();
    const PassDef& pass = manager_.registry_.Get(entry.name);
    for (PassObserver* observer : manager_.observers_) observer->BeforePass(entry.name, model_);
    PassRecord record = {.name = entry.name, .nodes_before = report_.nodes_after};
    const Stopwatch stopwatch;
    const size_t occurrence = occurrences_[entry.name]++;

    // A pass that has settled on this very graph would only settle on it again.
    const bool settled = entry.options.values().empty() && !manager_.collect_remarks_ &&
                         settled_.contains(entry.name);
    if (!settled) Execute(pass, entry, occurrence, record);

    record.ms = stopwatch.ms();
    if (record.rewrites > 0) report_.nodes_after = CountNodes(model_.graph());
    record.nodes_after = report_.nodes_after;
    rewrites_ += record.rewrites;
    manager_.environment_.logger.Info(
        Format("--- {}: {} rewrites, {} nodes", entry.name, record.rewrites, record.nodes_after));
    for (PassObserver* observer : manager_.observers_) observer->AfterPass(record, model_);
    report_.passes.push_back(std::move(record));
  }

  void Execute(const PassDef& pass, const PassEntry& entry, size_t occurrence, PassRecord& record) {
    const auto remark = [&](const Node& node, bool applied, const std::string& condition,
                            const std::string& detail) {
      record.remarks.push_back(
          {entry.name, node.source_name(), node.op().id, applied, condition, detail});
    };
    Rewriter rewriter(model_, [&](const Node& anchor) {
      ThrowIfInterrupted();
      for (PassObserver* observer : manager_.observers_) {
        if (!observer->AllowRewrite(entry.name, anchor)) return false;
      }
      if (manager_.collect_remarks_) remark(anchor, /*applied=*/true, "", "");
      return true;
    });
    PassContext::MissHandler on_miss;
    if (manager_.collect_remarks_) {
      on_miss = [&](const Node& node, const std::string& condition, const std::string& detail) {
        remark(node, /*applied=*/false, condition, detail);
      };
    }
    const Options options = pass.ResolveOptions(entry.options);
    PassContext context(rewriter, facts_, manager_.environment_, options, previous_, occurrence,
                        on_miss, record);
    const uint64_t revision = model_.revision();
    try {
      pass.Run(context);
      rewriter.Finish();
    } catch (const Error& error) {
      throw error.At(entry.name);
    }
    facts_.DropStale();
    record.rewrites = rewriter.count();
    if (model_.revision() != revision) settled_.clear();
    if (record.rewrites == 0 && entry.options.values().empty() && pass.IsMadeOfRules())
      settled_.insert(entry.name);
  }

  const PassManager& manager_;
  Model& model_;
  Facts facts_;
  Report report_;
  PreviousPass previous_;
  std::map<std::string, size_t> occurrences_;
  std::set<std::string> settled_;
  uint64_t rewrites_ = 0;
};

PassManager::PassManager(const PassRegistry& registry, PassEnvironment environment)
    : registry_(registry), environment_(std::move(environment)) {}

void PassManager::Validate(std::span<const PassEntry> entries) const {
  for (const PassEntry& entry : entries) {
    if (entry.IsGroup() && entry.max_rounds < 1) {
      throw InvalidArgument("a repeat group needs at least one round, not {}", entry.max_rounds);
    }
    entry.IsGroup() ? Validate(entry.group)
                    : void(registry_.Get(entry.name).ResolveOptions(entry.options));
  }
}

Report PassManager::Run(std::span<const PassEntry> entries, Model& model) const {
  Validate(entries);
  Loop loop(*this, model);
  loop.RunList(entries);
  return loop.TakeReport();
}

}  // namespace tenon
