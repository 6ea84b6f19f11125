#pragma once

#include "backends/engine/engine.h"
#include "backends/engine/subgraph.h"
#include "runtime/delegate.h"

namespace tenon {

// Turns `tenon.Engine` nodes into calls of an engine.
class PartCompiler {
 public:
  PartCompiler(Delegation& delegation, JobSettings settings);

  // One node of those `nodes`, which follow one another in a graph. Null if none of them is read.
  Node* Outline(std::vector<Node*> nodes, const Engine& engine);

  // Errors, now and on each run, name the part and its source nodes.
  void Compile(Node& part, const Engine& engine);
  // The same, but nodes that the engine refuses go back to the graph, placed on the host with its
  // words, and the rest is compiled around them. Throws if no node is to blame.
  void CompileOrSplit(Node& part, const Engine& engine);

  // Puts the part's nodes in its place.
  void Inline(Node& part);

 private:
  using Refusals = std::map<const Node*, std::string>;

  JobSettings SettingsFor(const Node& part) const;
  // Those of the part's nodes that the engine refuses by themselves.
  Refusals Blame(const Node& part, const Engine& engine) const;

  Delegation& delegation_;
  JobSettings settings_;
  PartNames names_;
};

}  // namespace tenon
