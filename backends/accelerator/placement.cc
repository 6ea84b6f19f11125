#include "backends/accelerator/placement.h"

#include <algorithm>
#include <unordered_map>

#include "backends/accelerator/narrowing.h"
#include "backends/accelerator/units.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon {
namespace {

Verdict CanOffload(const Profile& profile, const Judgement& judgement, const Node& node,
                   const Evidence& evidence) {
  if (!judgement.Fits()) return Verdict::No(judgement.Reason());
  if (judgement.opset == 0)
    return Verdict::No(Format("{}, which must be decomposed first", judgement.Reason()));
  if (!node.bodies().empty() && !profile.Has("Identity"))
    return Verdict::No("its nested graphs may need an Identity, which is not listed");
  for (const auto& body : node.bodies()) {
    for (const Node& inner : body->nodes()) {
      if (const Verdict verdict = CanOffload(profile, inner, evidence); !verdict)
        return Verdict::No(Format("it holds {}: {}", Describe(inner), verdict.reason()));
    }
  }
  return true;
}

// Whether a file can declare each of its operands and results as a part's input or output. A
// product is worth a port without a rank, which runtimes take and ONNX's checker does not.
Verdict CanLieAtBorder(const Node& node) {
  for (const Values& values : {node.inputs(), node.outputs()}) {
    for (const Value* value : values) {
      if (!value || value->use_count() == 0) continue;
      if (value->dtype() == DType::kUnknown || (value->rank() < 0 && !IsHeavy(node)))
        return Verdict::No(Format("the type or rank of '{}' is not known", value->name()));
    }
  }
  return true;
}

bool Mentions(const Value& input, const std::vector<std::string>& symbols) {
  return std::ranges::any_of(input.type().shape.value_or(Dims()), [&](const Dim& size) {
    const std::vector<std::string> own = size.Symbols();
    return std::ranges::find_first_of(own, symbols) != own.end();
  });
}

}  // namespace

bool IsPinned(const Accelerator& accelerator, const Node& node) {
  return std::ranges::any_of(accelerator.host_nodes, [&](const std::string& name) {
    return name == node.source_name() || std::ranges::count(node.origins(), name) > 0;
  });
}

Evidence FinalEvidence(const Ranges& ranges) {
  Evidence evidence(&ranges);
  evidence.needs_margin = false;
  evidence.checks_overflow = true;
  return evidence;
}

Verdict CanOffload(const Profile& profile, const Node& node, const Evidence& evidence) {
  return CanOffload(profile, Judge(profile, node, evidence), node, evidence);
}

void ExpectSettledSizes(const Judgement& judgement, const Node& node) {
  if (judgement.support() == Support::kUnsupported) return;
  const Graph& main = node.graph().model().graph();
  for (const Breach& breach : judgement.breaches) {
    for (const Value* input : breach.symbols.empty() ? Values() : main.inputs()) {
      if (!Mentions(*input, breach.symbols)) continue;
      std::vector<std::string> sizes;
      for (const Dim& size : *input->type().shape) sizes.push_back(ToString(size));
      throw InvalidArgument("a limit of {} depends on a dynamic size: {}", Describe(node),
                            breach.reason)
          .WithHint(Format("Fix the sizes: give numbers in --shape {}={}, or bind each with --dim.",
                           main.input_ports()[input->index()].name, Join(sizes, ",")));
    }
  }
}

Partitioning PartitionFor(const Accelerator& accelerator, const Model& model, const Ranges& ranges,
                          size_t min_nodes) {
  const Profile& profile = *accelerator.profile;
  const Evidence evidence = FinalEvidence(ranges);
  std::unordered_map<const Node*, Verdict> verdicts;
  const auto sources = accelerator::SourcesOfLosses(profile.float_type, model.graph(), ranges);
  bool whole = accelerator.host_nodes.empty();
  for (const Node& node : model.graph().nodes()) {
    const Judgement judgement = Judge(profile, node, evidence);
    if (!IsPinned(accelerator, node)) ExpectSettledSizes(judgement, node);
    Verdict verdict = CanOffload(profile, judgement, node, evidence);
    if (const auto source = sources.find(&node); verdict && source != sources.end())
      verdict = Verdict::No(source->second);
    whole = whole && verdict;
    verdicts.emplace(&node, verdict);
  }
  const auto supports = [&](const Node& node) {
    const Verdict& verdict = verdicts.at(&node);
    return verdict && !whole ? CanLieAtBorder(node) : verdict;
  };
  return Partition(model.graph(),
                   {.device = profile.name,
                    .supports = supports,
                    .min_nodes = min_nodes,
                    .host_nodes = accelerator.host_nodes,
                    .units = accelerator::QuantizedUnits(profile, model.graph(), evidence)});
}

PassDef AcceleratorPartitionPass() {
  return PassDef("accelerator_partition_pass",
                 "Places each node on the target's accelerator or on the host, in few parts.")
      .Example("Conv → LRN → Conv", "Conv on the device → LRN on the host → Conv on the device")
      .Option("min_nodes", static_cast<int64_t>(PartitionOptions().min_nodes),
              "A smaller device part stays on the host, unless it has a convolution, a matrix "
              "product or a recurrent cell.")
      .Runs(Numerics::kExact, {"on_device"}, [](PassContext& context) {
        const Accelerator accelerator = AcceleratorOf(context.environment());
        if (!accelerator.profile) return;
        accelerator::UnshareDequantizes(context.rewriter());
        const Model& model = context.model();
        const Ranges& ranges = context.Get<Ranges>();
        const int64_t min_nodes = std::max<int64_t>(context.options().Int("min_nodes"), 0);
        ApplyPartitioning(PartitionFor(accelerator, model, ranges, min_nodes), model.graph(),
                          context.rewriter());
        for (const Node& node : model.graph().nodes()) {
          if (IsOnHost(node))
            context.Require(node, "on_device", Verdict::No(std::string(WhyOnHost(node))));
        }
      });
}

}  // namespace tenon
