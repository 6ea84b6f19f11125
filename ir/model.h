#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace tenon {

class OpRegistry;

// What its file and its job say of the model as a whole. Passes leave it alone.
struct ModelInfo {
  // 0 for a model that did not come from ONNX.
  int64_t ir_version = 0;
  // Operator set versions by domain; the standard domain is "".
  std::map<std::string, int64_t> opsets;
  Carried carried;
  // The operators outside the standard that the job's target has, which export writes as they are.
  std::set<std::string, std::less<>> target_operators = {};
};

// A main graph, its constants, and the operators that it may use.
class Model {
 public:
  explicit Model(std::shared_ptr<const OpRegistry> ops);
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;
  ~Model();

  Graph& graph() const { return *graph_; }
  const OpRegistry& ops() const { return *ops_; }
  const std::shared_ptr<const OpRegistry>& shared_ops() const { return ops_; }
  const ModelInfo& info() const { return info_; }
  ModelInfo& info() { return info_; }

  // What passes ask of the runtime, by name. Hints never change results, and are not exported.
  const Attributes& hints() const { return hints_; }

  // The constants that are in use, oldest first.
  Values Constants() const;
  // Grows with every change to the model. A cached fact is good while this stays the same.
  uint64_t revision() const { return revision_; }
  // Nodes made from now on have this id or a larger one.
  uint64_t next_node_id() const { return next_node_id_; }

  // A deep copy that shares the constants' bytes.
  std::unique_ptr<Model> Clone() const;

 private:
  friend class Mutation;

  std::shared_ptr<const OpRegistry> ops_;
  ModelInfo info_;
  Attributes hints_;
  std::vector<std::unique_ptr<Value>> constants_;
  std::unique_ptr<Graph> graph_;
  uint64_t revision_ = 0;
  uint64_t next_node_id_ = 0;
};

}  // namespace tenon
