#pragma once

#include <vector>

#include "ops/tensor/operand_view.h"
#include "runtime/backend.h"

namespace tenon {

// A request's operands, for the functions of ops/ that work out an operator's meaning.
class BoundOperands {
 public:
  explicit BoundOperands(const KernelRequest& request)
      : node_(request.node), types_(request.inputs.size()), operands_(request.inputs.size()) {
    for (size_t index = 0; index < types_.size(); ++index) {
      const TensorSpec& input = request.inputs[index];
      if (!input.present()) continue;
      types_[index] = Type::OfTensor(input.dtype, ToDims(input.shape));
      operands_[index] = {&types_[index], input.contents.defined() ? &input.contents : nullptr};
    }
  }
  OperandView view() const { return {node_, operands_}; }

 private:
  const Node& node_;
  std::vector<Type> types_;
  std::vector<Operand> operands_;
};

}  // namespace tenon
