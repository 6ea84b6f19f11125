// Carries what the model says of sizes into a request, so that Size can tell which of them vary.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "backends/gpu/codegen/size.h"
#include "ops/tensor/operand_view.h"

namespace tenon::gpu {

// `spec` with the `dims` and `elements` of `value`. What is unknown gets a symbol made from `name`.
TensorSpec WithForms(TensorSpec spec, const Value& value, const std::string& name);

// Each spec with the forms of the node's operand or result.
std::vector<TensorSpec> WithForms(std::span<const TensorSpec> specs, const Values& values,
                                  const std::string& name);

// An element of a known integer operand.
Size ElementOf(const TensorSpec& spec, int64_t element);

// A request's operands by their forms, as BoundOperands gives them by their values.
class SymbolicOperands {
 public:
  explicit SymbolicOperands(const KernelRequest& request);
  SymbolicOperands(const SymbolicOperands&) = delete;
  SymbolicOperands& operator=(const SymbolicOperands&) = delete;

  const std::vector<Operand>& operands() const { return operands_; }
  OperandView view() const { return {node_, operands_}; }

 private:
  const Node& node_;
  std::deque<Type> types_;
  std::vector<Operand> operands_;
};

}  // namespace tenon::gpu
