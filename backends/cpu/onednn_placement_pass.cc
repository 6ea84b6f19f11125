// tenon's own convolutions are the default, since they take an activation in their epilogue without
// turning NaN into a number. oneDNN generates code for the very processor and sizes, and may win
// where they have not been tuned.

#include <string>

#include "backends/cpu/cpu_passes.h"
#include "backends/cpu/kernels/kernel_table.h"

namespace tenon {
namespace {

void SetHint(PassContext& context) {
  const Model& model = context.model();
  if (context.target().name != "cpu" || model.hints().Find(cpu::kOneDnnHint)) return;
  Rewriter& rewriter = context.rewriter();
  rewriter.Rewrite(model.graph().returns(),
                   [&] { rewriter.SetHint(std::string(cpu::kOneDnnHint), 1); });
}

}  // namespace

PassDef OneDnnPlacementPass() {
  return PassDef("onednn_placement_pass",
                 "Has oneDNN run every convolution, in place of tenon's own kernels.")
      .Runs(Numerics::kReassociates, {}, SetHint);
}

}  // namespace tenon
