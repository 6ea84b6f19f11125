#pragma once

#include <unordered_map>

#include "ir/model.h"

namespace tenon {

// Appends nodes to a graph, of this model or another, with their names, types and nested
// graphs as they are. Constants come along, and share their bytes.
class NodeCopier {
 public:
  explicit NodeCopier(Graph& to) : to_(to) {}
  explicit NodeCopier(Model& to) : NodeCopier(to.graph()) {}

  // Whether `value` is a constant, is bound, or is the result of a node that was copied.
  bool Knows(const Value& value) const { return value.constant() || map_.contains(&value); }
  // Lets `stand_in` be read wherever `original` was.
  void Bind(const Value& original, Value& stand_in) { map_[&original] = &stand_in; }
  // Of a value that it Knows.
  Value* CopyOf(Value& value);
  // It must know all that the node reads or captures.
  Node& Copy(const Node& node);

 private:
  Graph& to_;
  std::unordered_map<const Value*, Value*> map_;
};

// The type with which a copy declares a port. A file can say of a size only its number or its name.
Type Declarable(Type type);

}  // namespace tenon
