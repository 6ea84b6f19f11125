// The operators that a model brings with it: its functions, the standard ones that tenon has no
// definition of, old meanings, and unknown ones.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "formats/onnx/protos.h"
#include "formats/onnx/tensor_reader.h"
#include "ops/op_registry.h"

namespace tenon::onnx_format {

// Marks a function whose plain id would pass for that of an operator which is already defined.
inline constexpr std::string_view kLocalMark = "@local";

// A function with all that its views and tensors refer to.
struct Function {
  Function(std::string bytes, std::shared_ptr<const TensorReader> reader);
  Function(const Function&) = delete;
  Function& operator=(const Function&) = delete;

  const std::string encoded;
  FunctionProto proto;
  const std::shared_ptr<const TensorReader> tensors;
};

// A registry over `base` that defines every operator which the model or its functions use.
// Adds the domains that only its functions import to `model.opsets`.
std::shared_ptr<const OpRegistry> DefineOperators(ModelProto& model, const std::string& path,
                                                  std::shared_ptr<const OpRegistry> base);

// The definition of a standard operator's newest form, which is added if `ops` lacks it.
const OpDef& DefineNewest(std::string_view op, OpRegistry& ops);

// What a node of a file refers to: a definition, or else a version of a standard operator.
struct Callee {
  const OpDef* def = nullptr;
  int64_t version = 0;
};

// Has neither if `ops` lacks the operator. Throws InvalidArgument if `opsets` lacks its domain.
Callee Resolve(const OpRegistry& ops, const NodeProto& node, const Opsets& opsets);

// Null unless `def` is a function of an imported model.
const Function* FunctionOf(const OpDef& def);

// What tells `op` from the other functions of its name; usually empty.
std::string_view OverloadOf(const Operator& op);

// The decomposition of any operator that the standard defines by a function. Throws Unimplemented.
Values ExpandStandardFunction(GraphBuilder& builder, const Node& node);

}  // namespace tenon::onnx_format
