#include "backends/cpu/cpu_backend.h"

#include "backends/cpu/kernels/kernel_table.h"
#include "backends/cpu/kernels/selections.h"
#include "ops/op_def.h"
#include "support/make_error.h"

namespace tenon {
namespace {

// A model may give its own meaning to an id that has a kernel.
const cpu::KernelDef* KernelFor(const Node& node) {
  if (Has(node, Trait::kOpaque) || Has(node, Trait::kLocalFunction)) return nullptr;
  const auto found = cpu::AllKernels().find(node.op().id);
  return found == cpu::AllKernels().end() ? nullptr : &found->second;
}

class CpuBackend : public SelfSizingBackend {
 public:
  std::string_view name() const override { return "cpu"; }

  Verdict Supports(const Node& node) const override {
    const cpu::KernelDef* kernel = KernelFor(node);
    if (!kernel) return Verdict::No(Format("the CPU backend has no kernel for {}", node.op().id));
    // A branch that does not suit the model's inputs may hold a malformed node.
    try {
      return kernel->supports(node);
    } catch (const Error& error) {
      return Verdict::No(error.summary());
    }
  }

  // Where a type is the operator's very subject, another would change its meaning.
  bool ComputesInFloat32(const Node& node) const override {
    return KernelFor(node) && !node.Is("Cast") && !node.Is("Range") &&
           !Has(node, Trait::kQuantization);
  }

  Convention ConventionFor(const Node& node, Layout hint) const override {
    const cpu::KernelDef* kernel = KernelFor(node);
    return kernel->convention ? kernel->convention(node, hint) : Convention{};
  }

  void PackWeights(Node& node, Rewriter& rewriter, int threads) const override {
    if (const auto& pack = KernelFor(node)->pack_weights) pack(node, rewriter, threads);
  }

  Kernel MakeKernel(const KernelRequest& request) const override {
    const cpu::KernelDef& kernel = *KernelFor(request.node);
    for (const TensorSpec& input : request.inputs) {
      if (input.present() && input.size() == 0 && !kernel.takes_empty_operands) {
        throw Unimplemented("an operand is empty");
      }
    }
    return kernel.make(request);
  }

  SelfSizingKernel MakeSelfSizingKernel(const Node& node, int threads) const override {
    return cpu::MakeSelection(node, threads);
  }
};

}  // namespace

std::shared_ptr<const Backend> MakeCpuBackend() { return std::make_shared<CpuBackend>(); }

bool IsCpuBackend(const Backend& backend) { return dynamic_cast<const CpuBackend*>(&backend); }

}  // namespace tenon
