// Convolutions and pools insist on having their channels last. Left alone, the runtime would
// reorder on both sides of each. Here every other node that can takes the layout in which an
// operand arrives, so reorders remain only where a run of such nodes begins and ends.

#include <algorithm>

#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/cpu_passes.h"
#include "runtime/lowering/reorders.h"
#include "support/make_error.h"

namespace tenon {
namespace {

bool ArrivesChannelsLast(const Node& node) {
  return std::any_of(node.inputs().begin(), node.inputs().end(), [](const Value* input) {
    return input && input->layout() == Layout::kChannelsLast;
  });
}

// A plain image whose channels are last, turned into one whose channels are first for a reader that
// wants them last. Held that way, the result is the operand's very bytes.
bool TurnsImageForKernel(const Backend& backend, const Node& node) {
  if (!node.Is("Transpose") || node.input(0)->layout() != Layout::kPlain) return false;
  const Ints order = node.IntsOr("perm", {});
  if (order.size() < 3 || order[1] != std::ssize(order) - 1) return false;
  return std::ranges::any_of(node.output()->uses(), [&](const Use& use) {
    const Node& reader = use.user();
    if (reader.IsReturn() || reader.input(0) != node.output() || !backend.Supports(reader))
      return false;
    const std::vector<Layout> read = backend.ConventionFor(reader, Layout::kPlain).input_layouts;
    return !read.empty() && read[0] == Layout::kChannelsLast;
  });
}

// The runtime widens 16-bit floats in whatever layout they have.
bool HasKernel(const Backend& backend, const Node& node) {
  return backend.Supports(node) ||
         (BitWidth(node.output()->dtype()) == 16 && IsFloat(node.output()->dtype()) &&
          backend.ComputesInFloat32(node));
}

void ChooseLayouts(PassContext& context) {
  if (!context.target().runs) return;
  const std::shared_ptr<const Backend> backend = MakeCpuBackend();
  ReorderInserter reorders(context.rewriter());
  context.rewriter().ForEachNode([&](Node& node) {
    if (!node.output() || node.IsOneOf({"tenon.Reorder", "Shape", "Size"})) return;
    const bool arrives = ArrivesChannelsLast(node);
    const Layout hint =
        arrives || TurnsImageForKernel(*backend, node) ? Layout::kChannelsLast : Layout::kPlain;
    const Convention convention =
        HasKernel(*backend, node) ? backend->ConventionFor(node, hint) : Convention{};
    const std::vector<Layout>& read = convention.input_layouts;
    if (arrives && std::find(read.begin(), read.end(), hint) == read.end()) {
      context.Require(node, "kernel_takes_layout",
                      Verdict::No(Format("{} needs plain operands", node.op().id)));
    }
    reorders.Impose(node, convention);
  });
  reorders.ImposeOnOutputs(context.model().graph());
}

}  // namespace

PassDef CpuLayoutPass() {
  return PassDef("cpu_layout_pass",
                 "Keeps the channels last, from the first convolution to the last.")
      .Example("Conv(Relu(Conv(x)))", "Reorder(Conv(Relu(Conv(Reorder(x)))))")
      .Runs(Numerics::kExact, {"kernel_takes_layout"}, ChooseLayouts);
}

}  // namespace tenon
