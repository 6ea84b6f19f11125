#include "cli/roofline.h"

#include <algorithm>
#include <map>
#include <utility>

#include "facts/cost.h"
#include "ir/walk.h"

namespace tenon::cli {
namespace {

std::map<std::string, Dim> BoundSymbols(const Graph& graph, std::span<const Datum> inputs) {
  std::map<std::string, Dim> sizes;
  for (const Value* input : graph.inputs()) {
    const Datum& datum = inputs[input->index()];
    for (int64_t axis = 0; datum.IsTensor() && axis < input->rank(); ++axis) {
      if (const Dim size = input->dim(axis); size.symbol())
        sizes[*size.symbol()] = datum.tensor().dim(axis);
    }
  }
  return sizes;
}

}  // namespace

double Work::LeastMs(const CpuPeaks& peaks) const {
  return std::max(flops / peaks.gflops, bytes / peaks.gigabytes_per_second) / 1e6;
}

bool Work::IsBoundByMemory(const CpuPeaks& peaks) const {
  return bytes / peaks.gigabytes_per_second > flops / peaks.gflops;
}

std::vector<std::optional<Work>> WorkOf(const std::vector<KernelTime>& kernels, const Model& model,
                                        std::span<const Datum> inputs) {
  std::map<std::string, Dim> sizes = BoundSymbols(model.graph(), inputs);
  const auto bound = [&](const Dim& count) {
    return count.Substitute([&](const std::string& name) { return sizes[name]; });
  };

  // Several nodes may stand for one of the source. They launch in order, again and again in a loop.
  struct Namesakes {
    std::vector<const Node*> nodes;
    size_t launches = 0;
  };
  std::map<std::pair<std::string, std::string>, Namesakes> by_name;
  for (const Node* node : AllNodes(model.graph()))
    by_name[{node->source_name(), node->op().id}].nodes.push_back(node);
  for (const KernelTime& kernel : kernels) ++by_name[{kernel.name, kernel.op}].launches;

  std::map<const Namesakes*, size_t> seen;
  std::vector<std::optional<Work>> work;
  for (const KernelTime& kernel : kernels) {
    std::optional<Work>& entry = work.emplace_back();
    const Namesakes& group = by_name[{kernel.name, kernel.op}];
    // Otherwise some of them launched nothing, and there is no telling which.
    if (group.nodes.empty() || group.launches % group.nodes.size() != 0) continue;
    const Node& node = *group.nodes[seen[&group]++ % group.nodes.size()];
    const Dim flops = bound(Flops(node)), bytes = bound(BytesMoved(node));
    if (flops.IsNumber() && bytes.IsNumber())
      entry = {static_cast<double>(flops.number()), static_cast<double>(bytes.number())};
  }
  return work;
}

}  // namespace tenon::cli
