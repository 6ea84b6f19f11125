// Convolutions and pools insist on their own layouts. Left alone, the runtime would reorder on both
// sides of each. Here every other node that can takes the layout in which an operand arrives, so
// reorders remain only where a run of such nodes begins and ends.

#include "backends/cpu/cpu_layout_pass.h"

#include <algorithm>

#include "backends/cpu/cpu_backend.h"
#include "runtime/reorders.h"
#include "support/errors.h"

namespace tenon {
namespace {

bool IsConvolution(const Node& node) { return node.Is("Conv") || node.Is("tenon.FusedConv"); }

// Plain leaves the choice to the kernel.
Layout Wish(const Node& node, bool channels_last) {
  if (node.Is("tenon.Reorder")) return node.output()->layout();
  if (IsConvolution(node)) return channels_last ? Layout::kChannelsLast : Layout::kPlain;
  const auto laid_out =
      std::find_if(node.inputs().begin(), node.inputs().end(),
                   [](const Value* x) { return x && x->layout() != Layout::kPlain; });
  return laid_out == node.inputs().end() ? Layout::kPlain : (*laid_out)->layout();
}

void ChooseLayouts(PassContext& context) {
  if (!context.target().runs) return;
  const bool channels_last = context.options().Bool("channels_last");
  const std::shared_ptr<const Backend> backend = MakeCpuBackend();
  ReorderInserter reorders(context.rewriter());
  context.rewriter().ForEachNode([&](Node& node) {
    if (node.outputs().empty() || node.Is("Shape") || node.Is("Size")) return;
    const Layout wish = Wish(node, channels_last);
    // 16-bit floats will be widened in whatever layout they have.
    const bool has_kernel = backend->Supports(node) || (backend->ComputesInFloat32(node) &&
                                                        BitWidth(node.output()->dtype()) == 16);
    const Convention convention = has_kernel ? backend->ConventionFor(node, wish) : Convention{};
    const auto& layouts = convention.input_layouts;
    if (wish != Layout::kPlain && convention.output_layout == Layout::kPlain &&
        !node.Is("tenon.Reorder")) {
      context.Require(
          node, "kernel_takes_layout",
          std::find(layouts.begin(), layouts.end(), wish) != layouts.end()
              ? Verdict(true)
              : Verdict::No(Format("{} cannot work in layout {}", node.op().id, ToString(wish))));
    }
    reorders.Impose(node, convention);
  });
  reorders.ImposeOnOutputs(context.model().graph());
}

}  // namespace

PassDef CpuLayoutPass() {
  return PassDef("cpu_layout_pass",
                 "Keeps images in the layout that convolutions want, from the first to the last.")
      .Example("Conv(Relu(Conv(x)))", "Reorder(Conv(Relu(Conv(Reorder(x)))))")
      .Option("channels_last", false,
              "Uses channels-last even where blocks of channels are faster.")
      .Runs(Numerics::kExact, {"kernel_takes_layout"}, ChooseLayouts);
}

}  // namespace tenon
