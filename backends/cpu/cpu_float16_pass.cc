// The CPU computes a float16 convolution in float32. Left alone, the runtime would narrow each
// result and widen it again for the next, in two more passes over memory. Here the convolution
// rounds its own sums and leaves them in float32, where the next one reads them:
//
//   Conv(x, w) = Narrow(tenon.Float16Conv(Widen(x), Widen(w)))
//   Widen(Narrow(r)) = r, if r has been rounded already.
//
// An operator that only picks among rounded numbers gives rounded numbers, so it joins in. Any
// other that the runtime would widen reads the wide image too, and its result is narrowed.

#include <llvm/ADT/DenseMap.h>

#include <algorithm>
#include <memory>

#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/cpu_passes.h"
#include "rewrite/rewriter.h"
#include "runtime/backend.h"

namespace tenon {
namespace {

class Widener {
 public:
  explicit Widener(Rewriter& rewriter) : rewriter_(rewriter) {}

  void Visit(Node& node) {
    if (node.outputs().size() != 1 || node.output()->dtype() != DType::kFloat16) return;
    const bool convolves = node.IsOneOf({"Conv", "tenon.FusedConv"});
    const auto is_held_wide = [&](const Value* input) { return wide_.contains(input); };
    const bool picks = node.IsOneOf({"Concat", "MaxPool", "Relu"}) &&
                       std::ranges::all_of(node.inputs(), is_held_wide);
    const bool computes_wide = std::ranges::any_of(node.inputs(), is_held_wide) &&
                               !backend_->Supports(node) && backend_->ComputesInFloat32(node);
    if (!convolves && !picks && !computes_wide) return;
    rewriter_.Replace(node, [&] {
      Values inputs = node.inputs();
      for (Value*& input : inputs) {
        if (input && input->dtype() == DType::kFloat16) input = Widen(*input);
      }
      Value* wide = convolves ? rewriter_.Emit("tenon.Float16Conv", inputs, node.attributes())
                              : rewriter_.Clone(node, inputs).output();
      Value* narrow = rewriter_.Emit("Cast", {wide}, {{"to", DType::kFloat16}});
      if (convolves || picks) wide_[narrow] = wide;
      return Values{narrow};
    });
  }

 private:
  Value* Widen(Value& value) {
    if (Value* wide = wide_.lookup(&value)) return wide;
    if (const Tensor* constant = value.constant())
      return rewriter_.Constant(constant->Cast(DType::kFloat32), value.name());
    return rewriter_.Emit("Cast", {&value}, {{"to", DType::kFloat32}});
  }

  Rewriter& rewriter_;
  std::shared_ptr<const Backend> backend_ = MakeCpuBackend();
  // For a float16 value, the same numbers in float32.
  llvm::DenseMap<const Value*, Value*> wide_;
};

void HoldInFloat32(PassContext& context) {
  if (context.target().name != "cpu") return;
  Widener widener(context.rewriter());
  context.rewriter().ForEachNode([&](Node& node) { widener.Visit(node); });
}

}  // namespace

PassDef CpuFloat16Pass() {
  return PassDef("cpu_float16_pass",
                 "Holds float16 images in float32 from one convolution to the next, still rounded.")
      .Example("Conv(Conv(x))", "Cast(tenon.Float16Conv(tenon.Float16Conv(Cast(x))))")
      .Runs(Numerics::kExact, {}, HoldInFloat32);
}

}  // namespace tenon
