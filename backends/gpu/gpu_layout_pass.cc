// With the channels last, neighbouring threads of a convolution touch neighbouring memory, and
// tensor cores can be used. Generated kernels read and write either layout, so a change of layout
// costs no launch: a result is annotated only if every reader takes it so.
#include <llvm/ADT/STLExtras.h>

#include "backends/gpu/gpu_backend.h"
#include "backends/gpu/gpu_passes.h"
#include "ops/op_def.h"
#include "runtime/lowering/layout.h"
#include "runtime/lowering/lowering.h"
#include "runtime/partition/partition.h"
#include "support/make_error.h"

namespace tenon {
namespace {

constexpr Layout kLast = Layout::kChannelsLast;

bool IsConvolution(const Node& node) {
  return node.IsOneOf({"Conv", "tenon.FusedConv", "ConvTranspose"});
}

bool IsWanted(const Node& node) {
  const auto is_last = [](const Value* input) { return input && input->layout() == kLast; };
  const auto convolves = [](const Use& use) {
    return use.index() == 0 && IsConvolution(use.user());
  };
  return IsConvolution(node) || llvm::any_of(node.inputs(), is_last) ||
         llvm::any_of(node.output()->uses(), convolves);
}

// With one channel or one pixel, the two layouts are the same bytes.
bool LayoutsDiffer(const Value* value) {
  if (!CanHold(kLast, value->type()) || !value->type().HasRank()) return false;
  return value->dim(1) != 1 && llvm::any_of(llvm::drop_begin(*value->type().shape, 2),
                                            [](const Dim& size) { return size != 1; });
}

bool HasKernel(const Node& node, const Backend& gpu) {
  return !node.IsReturn() && !IsOnHost(node) && !NeedsNoKernel(node) && node.bodies().empty() &&
         gpu.Supports(node);
}

Verdict ReadersTakeLayout(const Node& node, const Backend& gpu) {
  for (const Value* result : node.outputs()) {
    for (const Use& use : result->uses()) {
      const Node& reader = use.user();
      if (reader.IsReturn()) return Verdict::No(Format("'{}' is an output", result->name()));
      if (Has(reader, Trait::kReadsShapeOnly) && NeedsNoKernel(reader)) continue;
      if (HasKernel(reader, gpu) && !gpu.ConventionFor(reader, kLast).input_layouts.empty())
        continue;
      return Verdict::No(Format("{} needs plain operands", Describe(reader)));
    }
  }
  return true;
}

void ChooseLayouts(PassContext& context) {
  if (!context.target().runs) return;
  const std::shared_ptr<const Backend> gpu = GpuJudge();
  Rewriter& rewriter = context.rewriter();
  rewriter.ForEachNode([&](Node& node) {
    if (!node.output() || node.output()->layout() == kLast || !IsWanted(node)) return;
    if (!llvm::all_of(node.outputs(), LayoutsDiffer) || node.Is("tenon.Reorder")) return;
    if (!HasKernel(node, *gpu) || gpu->ConventionFor(node, kLast).output_layout != kLast) return;
    if (!context.Require(node, "readers_take_layout", ReadersTakeLayout(node, *gpu))) return;
    rewriter.Rewrite(node, [&] {
      for (Value* result : node.outputs()) rewriter.SetLayout(*result, kLast);
    });
  });
}

}  // namespace

PassDef GpuLayoutPass() {
  return PassDef("gpu_layout_pass",
                 "Keeps the channels last between convolutions, with no launch to reorder them.")
      .Example("Conv(Relu(Conv(x)))", "Conv(Relu(Conv(x) channels last) channels last)")
      .Runs(Numerics::kExact, {"readers_take_layout"}, ChooseLayouts);
}

}  // namespace tenon
