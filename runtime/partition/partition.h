// Splits a graph between a device and the host. GPUs and accelerators share it.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "rewrite/rewriter.h"
#include "support/verdict.h"

namespace tenon {

// A node's placement is a device's name, or this followed by ": " and the reason.
inline constexpr std::string_view kHost = "host";

// Whether partitioning has left the node on the host, and why.
bool IsOnHost(const Node& node);
std::string_view WhyOnHost(const Node& node);

// A convolution, matrix product or recurrent cell, or a fused operator that holds one.
bool IsHeavy(const Node& node);

struct PartitionOptions {
  // The placement of the nodes that go to the device.
  std::string device;
  std::function<Verdict(const Node&)> supports;
  // A device part with fewer nodes goes to the host, unless one of them IsHeavy or it is the whole
  // graph. Reshapes count for nothing, nor does a unit's quantising.
  size_t min_nodes = 3;
  // Source names. Throws NotFound, with the nearest name, for one that no node stands for.
  std::vector<std::string> host_nodes = {};
  // Nodes that cost nothing on either side, such as shape arithmetic. They never end a part.
  std::function<bool(const Node&)> is_free = {};
  // Nodes that no border may separate, each list in the graph's order. A node is in one unit at
  // most. All that a unit reads from outside is made before its first node that is read outside.
  std::vector<std::vector<const Node*>> units = {};
};

// Nodes in topological order, which read only the graph's inputs, constants, captured values and
// the results of this part and earlier ones.
struct Part {
  bool on_device = false;
  std::vector<Node*> nodes = {};
};

struct Partitioning {
  // In running order. The device's and the host's alternate.
  std::vector<Part> parts;
  // Of every node of `parts`, in the same order.
  std::vector<std::string> placements;
};

// As few parts as the dependencies allow, then few bytes across their borders. A node with nested
// graphs goes as a whole; its body is not looked into. O(n log n).
Partitioning Partition(const Graph& graph, const PartitionOptions& options);

// Writes the placements, and reorders the graph so that each part is one run of nodes: one rewrite,
// or none if all is already so.
void ApplyPartitioning(const Partitioning& partitioning, Graph& graph, Rewriter& rewriter);

// The runs of nodes that the placements show. A node without one counts as the host's.
std::vector<Part> PartsOf(const Graph& graph);

}  // namespace tenon
