// The first half of export: the nodes that a model becomes at one opset. The model is only read.
#pragma once

#include <cstdint>
#include <deque>

#include <memory>
#include <string>
#include <vector>

#include "formats/onnx/operators.h"
#include "ir/model.h"

namespace tenon::onnx_format {

struct PlannedGraph;

struct PlannedValue {
  // Who gets a name that several want.
  enum class Claim : std::uint8_t { kPort, kSource, kHint };

  std::string name;
  Claim claim = Claim::kHint;
  // What it stands for; null for a constant that only export needs.
  const Value* source = nullptr;
  const Tensor* constant = nullptr;
  // Where it is defined. A constant's is settled last.
  PlannedGraph* graph = nullptr;
  bool is_input = false;
  bool is_output = false;
  bool is_read = false;
};

using PlannedValues = std::vector<PlannedValue*>;

struct PlannedNode {
  std::string op;
  std::string domain = {};
  std::string overload = {};
  // Null entries are left out.
  PlannedValues inputs = {};
  PlannedValues outputs = {};
  Attributes attributes = {};
  std::vector<std::unique_ptr<PlannedGraph>> bodies = {};
  // Gives the name and what is carried. Null for a piece of a decomposition.
  const Node* source = nullptr;
};

struct PlannedGraph {
  // Gives the ports.
  const Graph* source = nullptr;
  PlannedGraph* parent = nullptr;
  int depth = 0;
  PlannedValues inputs;
  PlannedValues outputs;
  PlannedValues constants;
  std::vector<PlannedNode> nodes;
};

struct Plan {
  struct Specialisation {
    std::string domain;
    std::string name;
    // The fields of a FunctionProto other than its name and operator sets.
    std::string body;
  };

  struct Scratch {
    std::unique_ptr<Model> model;
    // Stands for a nested graph, where a node need not suit its operands if it never runs.
    std::unique_ptr<Graph> nested;
  };

  int64_t opset = 0;
  PlannedGraph graph;
  // The model's own functions that are still called, callees first.
  std::vector<const Function*> functions;
  std::vector<Specialisation> specialisations;
  // ONNX's inference would contradict the true shapes.
  bool shapes_disputed = false;
  bool uses_standard_domain = false;
  // The versions to import, unless the model imports its own.
  Opsets other_domains;

  // What the graph points into.
  std::deque<PlannedValue> values;
  std::deque<Tensor> literals;
  std::vector<Scratch> decompositions;
};

// Whether `def` is unknown, the target's own, ONNX Runtime's own, or of a domain that the model
// itself imports.
bool IsWrittenAsItIs(const Model& model, const OpDef& def);

// Throws Unimplemented, naming the node, if one cannot be written at `opset`.
std::unique_ptr<Plan> MakePlan(const Model& model, int64_t opset, bool fused_as_functions);

}  // namespace tenon::onnx_format
