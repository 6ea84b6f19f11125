#include "backends/onnx/onnx_target.h"

#include "analysis/registry.h"
#include "pass_builder/lists.h"

namespace tenon {

void AddOnnxTargets(Registry& registry) {
  using lists::Cleanup, lists::Inlining, lists::Passes, lists::Recognition, lists::Recurrent,
      lists::Simplification;
  registry.AddTarget(TargetDef("onnx").Passes(Inlining() + Cleanup() + Recognition() +
                                              Passes({"sibling_slices_pass", "matmul_scale_pass"}) +
                                              Simplification() + Recurrent() + Cleanup()));
  registry.AddTarget(
      TargetDef("reference")
          .RunsOnAll([](const Job&) { return std::vector<std::shared_ptr<const Backend>>(); })
          .Host(""));
}

}  // namespace tenon
