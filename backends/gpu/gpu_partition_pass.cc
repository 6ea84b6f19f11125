// The runtime would by itself run on the host what the GPU refuses. This pass also orders the nodes
// so that the two take turns seldom, and gives the host the scraps that are not worth two copies.
#include <llvm/ADT/STLExtras.h>

#include "backends/gpu/gpu_backend.h"
#include "backends/gpu/gpu_passes.h"
#include "ir/walk.h"
#include "runtime/lowering/lowering.h"
#include "runtime/partition/partition.h"
#include "support/make_error.h"

namespace tenon {
namespace {

constexpr const char* kDevice = "gpu";

// A nested graph is split by itself, unless its node is on the host, which then has all of it.
void Split(Graph& graph, const PartitionOptions& options, const PassContext& context) {
  ApplyPartitioning(Partition(graph, options), graph, context.rewriter());
  for (const Node& node : graph.nodes()) {
    if (IsOnHost(node) && !CostsNoLaunch(node)) {
      context.Require(node, "runs_on_gpu", Verdict::No(std::string(WhyOnHost(node))));
    }
    for (const auto& body : node.bodies()) {
      PartitionOptions inner = options;
      if (IsOnHost(node)) {
        inner.supports = [&](const Node&) { return Verdict::No(std::string(WhyOnHost(node))); };
      }
      Split(*body, inner, context);
    }
  }
}

}  // namespace

PassDef GpuPartitionPass() {
  const auto run = [](PassContext& context) {
    const int64_t min_nodes = context.options().Int("min_nodes");
    if (min_nodes < 0) throw InvalidArgument("option 'min_nodes' cannot be {}", min_nodes);
    if (!context.target().runs) return;
    const std::shared_ptr<const Backend> gpu = GpuJudge();
    const auto supports = [&](const Node& node) {
      return node.bodies().empty() ? RunsOn(node, *gpu) : Verdict(true);
    };
    Split(context.model().graph(),
          {kDevice, supports, static_cast<size_t>(min_nodes), context.environment().host_nodes,
           CostsNoLaunch},
          context);
  };
  return PassDef("gpu_partition_pass",
                 "Places each node on the GPU or the host, with few copies between them.")
      .Example("Conv(Relu(NonZero(x)))", "Conv(Relu(NonZero(x) on host) on gpu) on gpu")
      .Option("min_nodes", int64_t{3},
              "A part with fewer nodes, and no product or convolution, stays on the host.")
      .Runs(Numerics::kExact, {"runs_on_gpu"}, run);
}

}  // namespace tenon
