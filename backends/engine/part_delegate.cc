#include "analysis/job.h"
#include "backends/accelerator/accelerator.h"
#include "backends/engine/delegates.h"
#include "backends/engine/part_compiler.h"
#include "ops/fused/engine.h"
#include "runtime/partition/partition.h"
#include "support/make_error.h"

namespace tenon {
namespace {

// A profile's nodes are placed, and not yet grouped. Without a placement a node is the engine's.
void OutlinePlacedParts(Graph& graph, const Engine& engine, PartCompiler& compiler,
                        Rewriter& rewriter) {
  const auto supports = [takes = engine.MakeJudge()](const Node& node) {
    return IsOnHost(node) ? Verdict::No(std::string(WhyOnHost(node))) : takes(node);
  };
  ApplyPartitioning(Partition(graph, {engine.name(), supports, /*min_nodes=*/0}), graph, rewriter);
  for (const Part& part : PartsOf(graph)) {
    if (part.on_device) compiler.Outline(part.nodes, engine);
  }
}

std::vector<Node*> PartsIn(const Graph& graph) {
  std::vector<Node*> parts;
  for (Node& node : graph.nodes()) {
    if (node.Is(kEngineOp)) parts.push_back(&node);
  }
  return parts;
}

class PartDelegate : public Delegate {
 public:
  explicit PartDelegate(const Job& job) : settings_(job.settings), logger_(job.environment.logger) {
    if (const Profile* profile = ProfileOf(job.environment.target)) {
      profile_ = profile->name;
      engine_ = EngineOfProfile(job);
      const std::string why = settings_.engine.empty() ? WhyOwnEngineIsMissing(job) : "";
      if (!why.empty()) logger_.Warn(Format("{} is simulated: {}", profile_, why));
    } else if (!settings_.engine.empty()) {
      engine_ = EngineNamed(settings_.engine);
    }
  }

  void Take(Delegation& delegation) const override {
    Rewriter& rewriter = delegation.rewriter();
    Graph& graph = rewriter.model().graph();
    PartCompiler compiler(delegation, settings_);
    if (engine_) engine_->Load(settings_);
    if (PartsIn(graph).empty()) {
      if (!profile_.empty() && engine_) OutlinePlacedParts(graph, *engine_, compiler, rewriter);
      if (profile_.empty() && engine_)
        logger_.Warn(
            Format("{} runs nothing, since no pass has made a part. Give an engine or a profile as "
                   "the target.",
                   engine_->name()));
    }
    for (Node* part : PartsIn(graph)) {
      const std::shared_ptr<const Engine> engine = EngineFor(*part);
      if (!engine) {
        compiler.Inline(*part);
        continue;
      }
      engine->Load(settings_);
      compiler.CompileOrSplit(*part, *engine);
    }
  }

 private:
  std::shared_ptr<const Engine> EngineFor(const Node& part) const {
    const std::string& own = part.String("engine");
    return !settings_.engine.empty() || own == profile_ ? engine_ : EngineNamed(own);
  }

  JobSettings settings_;
  Logger logger_;
  // Empty unless the target is a profile.
  std::string profile_;
  // The one that the settings or the profile choose; null if none does, or for a simulation.
  std::shared_ptr<const Engine> engine_;
};

}  // namespace

std::shared_ptr<const Delegate> MakePartDelegate(const Job& job) {
  return std::make_shared<PartDelegate>(job);
}

}  // namespace tenon
