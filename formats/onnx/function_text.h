// Function bodies in ONNX's text syntax, as people write them in rules:
//
//   (x) => (y) { y = ReduceMean<axes = [1], keepdims: int = @k>(x) }
//
// A standard operator may be spelt as in any opset. It is read as the model's opset has it if that
// allows the spelling, and else as the newest opset that does.
//
// There are two additions to that syntax: a name that ends in "..." is a list of values, and
// `Chain` is an operator of one operand and one result, whose attributes are the caller's to check.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "ops/graph_builder.h"
#include "ops/op_registry.h"
#include "support/verdict.h"

namespace tenon {

inline bool IsListName(std::string_view name) { return name.ends_with("..."); }

struct WrittenNode {
  // Empty for the standard one.
  std::string domain;
  std::string name;
  // An empty name is an operand or result that is left out.
  std::vector<std::string> inputs = {};
  std::vector<std::string> outputs = {};
  Attributes attributes = {};
  // `alpha: float = @a` is {"alpha", "a"}.
  std::map<std::string, std::string> references = {};
  // The node's own name, as in `[stem] y = Conv(x, w)`.
  std::string label = {};

  // "Name" or "domain.Name".
  std::string id() const { return domain.empty() ? name : domain + "." + name; }
  bool IsConstant() const { return domain.empty() && name == "Constant"; }
  bool IsChain() const { return domain.empty() && name == "Chain"; }
  bool ReadsList() const { return std::ranges::any_of(inputs, IsListName); }
  // `ys... = Relu(xs...)` is a node for each value of its lists. Without a list to read,
  // `ys... = Split(x)` is one node, with all its results.
  bool IsRepeated() const { return IsListName(outputs[0]) && ReadsList(); }
};

struct WrittenFunction {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  // In topological order.
  std::vector<WrittenNode> nodes;
};

// Throws for bad syntax, a name that nothing defines, a nested graph, an unknown operator of the
// standard or of tenon's domain, and a form that the operator has in no opset. An operator of
// another domain that `ops` lacks may have any form.
WrittenFunction ParseFunctionBody(std::string_view text, const OpRegistry& ops);

// Adds to `ops` what `function` needs in order to be built; unknown operators become opaque.
void DefineOperatorsOf(const WrittenFunction& function, OpRegistry& ops);

// What a Constant with these attributes holds.
Tensor WrittenConstant(const Attributes& attributes);

// A node of the IR as it would be written.
struct WrittenForm {
  // Whether each operand is there.
  std::vector<bool> operands;
  Attributes attributes;
  Attributes defaults;
};

// What a written node's operator means in one model.
class WrittenOperator {
 public:
  WrittenOperator(const WrittenNode& node, const Model& model);

  // Of the IR's operators that it can stand for.
  const std::vector<std::string>& ids() const { return ids_; }
  // The place among the IR node's operands of the written operand `index`.
  size_t OperandPosition(size_t index) const;
  // Whether the IR leaves that operand out when it is an empty tensor.
  bool DropsWhenEmpty(size_t index) const;
  // Whether the number of operands, or of results, is free, and so part of what a node means.
  bool has_variadic_operands() const { return variadic_operands_; }
  bool has_variadic_results() const { return variadic_results_; }

  // Sets `form` to that of `node`, whose operator is among `ids()`, or says why it has none.
  Verdict Spell(const Node& node, WrittenForm& form) const;
  // Adds the node in the IR's form. Throws InvalidArgument if it is ill-typed, and Unimplemented if
  // no single node means the same.
  Node& Emit(GraphBuilder& builder, Values inputs, Attributes attributes, size_t results) const;

 private:
  std::string name_;
  std::vector<std::string> ids_;
  // In which it is read; 0 outside the standard domain.
  int64_t opset_ = 0;
  int64_t version_ = 0;
  bool variadic_operands_ = true;
  bool variadic_results_ = true;
};

}  // namespace tenon
