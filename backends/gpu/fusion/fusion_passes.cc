#include "backends/gpu/fusion/fusion_passes.h"

#include "analysis/registry.h"
#include "backends/gpu/codegen/region.h"
#include "backends/gpu/fusion/grouping.h"

namespace tenon {
namespace {

using gpu::Core;

void Fuse(const gpu::Group& group, Core core, Rewriter& rewriter) {
  rewriter.Rewrite(*group.steps.back(), [&] {
    Node& region = gpu::EmitRegion(rewriter, group.steps, group.results, core == Core::kTiled);
    // A reorder has no placement of its own.
    for (const Node* step : group.steps) {
      if (!step->placement().empty()) rewriter.SetPlacement(region, step->placement());
    }
    for (Value* result : region.outputs())
      rewriter.SetLayout(*result, group.results[result->index()]->layout());
    for (size_t index = 0; index < group.results.size(); ++index) {
      rewriter.ReplaceAllUses(*group.results[index], *region.output(index));
    }
  });
}

PassDef Fusing(Core core, PassDef pass) {
  return pass.Runs(Numerics::kReassociates, gpu::ConditionsFor(core), [core](PassContext& context) {
    if (!context.target().runs) return;
    const gpu::Grouping grouping = gpu::FindGroups(context.model().graph(), core);
    for (const auto& [node, condition, reason] : grouping.refusals)
      context.Require(*node, condition, Verdict::No(reason));
    for (const gpu::Group& group : grouping.groups) Fuse(group, core, context.rewriter());
  });
}

}  // namespace

void AddGpuFusion(Registry& registry) {
  gpu::DefineRegion(registry.AddOperator(gpu::kRegion));
  registry.AddPass(Fusing(Core::kRows, PassDef("gpu_row_fuse_pass",
                                               "Computes the pointwise and moving nodes around a "
                                               "reduction, softmax or norm in its kernel.")
                                           .Example("Cast(Softmax(Add(Mul(x, scale), mask)))",
                                                    "Region(x, scale, mask)")));
  registry.AddPass(Fusing(
      Core::kTiled, PassDef("gpu_epilogue_fuse_pass",
                            "Computes the pointwise and permuting nodes after a product, "
                            "convolution, pool or attention in its kernel.")
                        .Example("Transpose(Mul(MatMul(x, w), gate))", "Region(x, w, gate)")));
  registry.AddPass(
      Fusing(Core::kNone,
             PassDef("gpu_pointwise_fuse_pass",
                     "Gathers pointwise, broadcasting, moving and gathering nodes into one kernel.")
                 .Example("Tanh(Add(Transpose(x), Slice(y)))", "Region(x, y)")));
}

}  // namespace tenon
