#include "backends/engine/engine_targets.h"

#include "analysis/registry.h"
#include "backends/engine/delegates.h"
#include "backends/engine/engine.h"
#include "backends/engine/subgraph_passes.h"
#include "pass_builder/lists.h"

namespace tenon {
namespace {

// It has no backend of its own, so its passes write only what the model's opset has.
TargetDef EngineTarget(const std::string& engine, const PassList& passes,
                       const Options& options = {}) {
  const std::string subgraph_pass = engine + "_subgraph_pass";
  return TargetDef(engine)
      .Passes(passes + PassList{{subgraph_pass, options}})
      .PrecisionBefore(subgraph_pass)
      .With(EngineNamed(engine));
}

// Its fusions follow the precision passes, so that those see standard operators.
TargetDef OnnxRuntimeTarget(const PassList& standard) {
  const PassList fusions = lists::Passes({"multihead_matmul_fuse_pass", "contrib_fuse_pass"}) +
                           lists::Cleanup() + lists::Passes({"residual_sum_pass"});
  TargetDef target = EngineTarget(kOnnxRuntimeEngine, standard + fusions);
  for (const char* op :
       {"Gelu", "LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization",
        "com.microsoft.FastGelu", "com.microsoft.Gelu", "com.microsoft.MultiHeadAttention"}) {
    target.Has(op);
  }
  return target.PrecisionBefore("multihead_matmul_fuse_pass");
}

// OpenVINO's fusions know exporters' spellings, and miss some of tenon's shorter ones. To call it
// takes as long as tenon does for many light nodes, such as those between a detector's selections.
TargetDef OpenVinoTarget() {
  return EngineTarget("openvino", lists::Opening() + lists::WeightFolding(),
                      {{"min_subgraph_size", int64_t{20}}});
}

}  // namespace

void AddEngineTargets(Registry& registry) {
  registry.AddPass(SubgraphPass(kOnnxRuntimeEngine));
  registry.AddPass(SubgraphPass("openvino"));
  registry.AddPass(SubgraphPass("tensorrt", "trt_profile_"));
  registry.AddPass(SubgraphPass("migraphx"));

  const PassList standard = registry.GetTarget("onnx").passes();
  registry.AddTarget(OnnxRuntimeTarget(standard));
  registry.AddTarget(OpenVinoTarget());

  registry.AddDelegate(MakeMissingKernelDelegate);
  registry.AddDelegate(MakePartDelegate);
}

}  // namespace tenon
