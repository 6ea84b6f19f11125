// Chooses the nodes that are to share a kernel.
//
// A group grows backwards from its last node, the root, and takes a producer only if all its
// readers are in the group. So the group can stand where the root does, and no cycle can arise.
// Groups are bounded, which makes the whole linear in the graph's size.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace tenon::gpu {

// The one node of a group that decides which thread has which element.
enum class Core : std::uint8_t {
  kNone,
  kRows,   // A reduction, softmax or norm. Nodes are fused before and after it.
  kTiled,  // A product, convolution, pool or attention. Nodes are fused after it.
};

struct Group {
  // In topological order, with a tiled core first. The last is the root.
  std::vector<Node*> steps;
  // The root's, then any others of the core's that are read outside.
  Values results;
};

// Why a node was not fused with its reader.
struct Refusal {
  const Node* node;
  std::string condition;
  std::string reason;
};

struct Grouping {
  // In the order of their roots.
  std::vector<Group> groups;
  std::vector<Refusal> refusals;
};

// Groups of two nodes or more, each with a core of that kind, in the graph and those nested in it.
Grouping FindGroups(const Graph& graph, Core core);

// All that FindGroups can give as a refusal's.
std::vector<std::string> ConditionsFor(Core core);

}  // namespace tenon::gpu
