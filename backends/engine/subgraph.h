// A run of nodes, taken out of its graph as one node or as a model.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "rewrite/rewriter.h"

namespace tenon {

class Subgraph {
 public:
  // `nodes` follow one another in one graph. Any whose results nothing reads are left out.
  explicit Subgraph(std::vector<Node*> nodes);

  bool empty() const { return nodes_.empty(); }
  // What it reads from outside, constants aside.
  const Values& inputs() const { return inputs_; }
  // Unique, and those of its ports in either form.
  const std::vector<std::string>& input_names() const { return input_names_; }

  // Puts a `tenon.Engine` in place of the nodes, as one rewrite. Null if that was skipped.
  Node* Outline(Rewriter& rewriter, const std::string& name, Attributes attributes) const;
  // Its nodes are named after the source's, so that an engine's errors name those.
  std::unique_ptr<Model> ToModel() const;

 private:
  void CopyInto(Graph& graph) const;

  std::vector<Node*> nodes_;
  Values inputs_;
  Values outputs_;
  std::vector<std::string> input_names_;
  std::vector<std::string> output_names_;
};

// The model that a `tenon.Engine` holds. Its ports are the node's operands and results.
std::unique_ptr<Model> ModelOfPart(const Node& part);

// Names parts after their engine, such as "openvino_2", counting on from those that the model has.
class PartNames {
 public:
  explicit PartNames(const Model& model);

  std::string Next(const std::string& engine);

 private:
  size_t count_ = 0;
};

}  // namespace tenon
