// Partitions the main graph between an engine and tenon, and makes one node of each of the engine's
// parts. The engine is not loaded: what it refuses after all is dealt with when a program is made.
#include "backends/engine/subgraph_passes.h"

#include <llvm/ADT/STLExtras.h>

#include <array>

#include "backends/accelerator/placement.h"
#include "backends/engine/engine.h"
#include "backends/engine/shape_ranges.h"
#include "ir/walk.h"
#include "ops/fused/engine.h"
#include "support/make_error.h"

namespace tenon {
namespace {

using Strings = std::vector<std::string>;

constexpr std::array kRangePoints = {"min_shapes", "opt_shapes", "max_shapes"};

bool HasProfile(const std::string& engine) {
  return llvm::is_contained(BuiltinProfileNames(), engine);
}

// The job's own profile comes first, since a user may have edited a copy.
NodeJudge JudgeFor(const std::string& engine, PassContext& context) {
  if (!HasProfile(engine)) return EngineNamed(engine)->MakeJudge();
  std::shared_ptr<const Profile> profile = AcceleratorOf(context.environment()).profile;
  if (!profile || profile->name != engine) profile = LoadProfile(engine);
  return [profile, evidence = FinalEvidence(context.Get<Ranges>())](const Node& node) {
    return CanOffload(*profile, node, evidence);
  };
}

Partitioning PartitionForEngine(const std::string& engine, PassContext& context) {
  const Strings& kept = context.options().Strings("keep_ops");
  const auto is_kept = [&](const Node& node) {
    const auto names_it = [&](const Value* result) {
      return llvm::is_contained(kept, result->name());
    };
    return llvm::is_contained(kept, node.op().name) || llvm::any_of(node.outputs(), names_it);
  };
  const auto supports = [&, judge = JudgeFor(engine, context)](const Node& node) {
    if (node.Is(kEngineOp)) return Verdict::No("it is a part already");
    if (AnyWithin(node, is_kept)) return Verdict::No("the option keep_ops names it");
    return judge(node);
  };
  const auto min_nodes = std::max<int64_t>(context.options().Int("min_subgraph_size"), 0);
  return Partition(context.model().graph(), {engine, supports, static_cast<size_t>(min_nodes),
                                             context.environment().host_nodes});
}

// The provider wants all three points of the range, or none.
Strings RangeOptions(const std::string& prefix, const std::vector<SizeBindings>& points,
                     const Subgraph& part) {
  Strings options;
  for (const auto& [name, point] : llvm::zip(kRangePoints, points)) {
    const std::string shapes = point.ShapesOf(part);
    if (shapes.empty()) return {};
    options.push_back(Format("{}{}={}", prefix, name, shapes));
  }
  return options;
}

void Run(const std::string& engine, const std::string& shapes_prefix, PassContext& context) {
  Graph& graph = context.model().graph();
  const auto is_own_part = [&](const Node& node) {
    return node.Is(kEngineOp) && node.String("engine") == engine;
  };
  if (llvm::any_of(graph.nodes(), is_own_part)) return;
  std::vector<SizeBindings> points;
  for (const char* point : kRangePoints) {
    if (!shapes_prefix.empty()) points.emplace_back(graph, context.options().Strings(point));
  }
  const Partitioning partitioning = PartitionForEngine(engine, context);
  ApplyPartitioning(partitioning, graph, context.rewriter());
  PartNames names(context.model());
  // From the placements, since bisection may have skipped that rewrite.
  for (const Part& part : PartsOf(graph)) {
    if (!part.on_device || part.nodes[0]->placement() != engine) continue;
    const Subgraph subgraph(part.nodes);
    if (subgraph.empty()) continue;
    Attributes attributes = {{"engine", engine}};
    if (Strings options = RangeOptions(shapes_prefix, points, subgraph); !options.empty())
      attributes.Set("options", std::move(options));
    subgraph.Outline(context.rewriter(), names.Next(engine), std::move(attributes));
  }
  for (const Node& node : graph.nodes()) {
    if (IsOnHost(node) && !node.Is(kEngineOp))
      context.Require(node, "on_engine", Verdict::No(std::string(WhyOnHost(node))));
  }
}

}  // namespace

PassDef SubgraphPass(const std::string& engine, const std::string& shapes_prefix) {
  PassDef pass(
      engine + "_subgraph_pass",
      Format("Makes one node of each part of the graph that the engine {} can run.", engine));
  pass.Example("Conv → Relu → Custom → Conv", "tenon.Engine → Custom → tenon.Engine")
      .Option("min_subgraph_size", static_cast<int64_t>(PartitionOptions().min_nodes),
              "A smaller part stays with tenon, unless it is the whole graph or has a convolution, "
              "a matrix product or a recurrent cell.")
      .Option("keep_ops", Strings(),
              "Operators, or names of results, whose nodes stay with tenon.");
  if (!shapes_prefix.empty()) {
    pass.Option("min_shapes", Strings(), "The inputs' least shapes, each such as x:1x3x224x224.")
        .Option("opt_shapes", Strings(), "The shapes for which the engine is tuned.")
        .Option("max_shapes", Strings(), "The inputs' greatest shapes.");
  }
  return pass.Runs(Numerics::kExact, {"on_engine"},
                   [=](PassContext& context) { Run(engine, shapes_prefix, context); });
}

}  // namespace tenon
