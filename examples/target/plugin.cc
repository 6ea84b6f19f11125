// Registers the chip: its operator, its passes, the target that lists them, and an observer.
#include <string>

#include "npu.h"

namespace {

// Says how many convolutions each of the chip's passes took.
class Tally : public tenon::PassObserver {
 public:
  explicit Tally(const tenon::Job& job) : job_(job) {}

  void AfterPass(const tenon::PassRecord& pass, const tenon::Model& /*model*/) override {
    if (pass.name.starts_with("npu_"))
      job_.print(pass.name + " took " + std::to_string(pass.rewrites) + " convolutions\n");
  }

 private:
  const tenon::Job& job_;
};

}  // namespace

TENON_PLUGIN(registry) {
  using tenon::lists::Opening, tenon::lists::Passes, tenon::lists::Simplification;
  npu::DefineConvAct(registry.AddOperator(npu::kConvAct));
  registry.AddPass(npu::ConvReluPass());
  registry.AddPass(npu::ConvPass());
  registry.AddTarget(
      tenon::TargetDef("npu")
          .Passes(Opening() + Simplification() + Passes({"npu_conv_relu_pass", "npu_conv_pass"}))
          .Has(npu::kConvAct)
          .RunsOn(npu::MakeBackend));
  registry.AddObserver([](const tenon::Job& job) { return std::make_unique<Tally>(job); });
}
