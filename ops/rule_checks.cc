#include "ops/rule_checks.h"

#include "support/make_error.h"

namespace tenon {

void NeedsEveryOperand(const Node& node) { NeedsOperandsFrom(node, 0); }

void NeedsOperandsFrom(const Node& node, size_t first) {
  for (size_t i = first; i < node.inputs().size(); ++i) {
    if (!node.input(i)) throw InvalidArgument("operand {} is missing", i);
  }
}

Dims ShapeOfRank(const Type& type, int64_t rank, const char* what) {
  if (!type.HasRank()) return Dims(rank);
  if (type.rank() == rank) return *type.shape;
  throw InvalidArgument("{} must have rank {}, but is {}", what, rank, ToString(type));
}

DType SharedFloatType(const TypeContext& context, std::initializer_list<size_t> inputs) {
  const DType dtype = CommonDType(context, inputs);
  if (dtype == DType::kUnknown || IsFloat(dtype)) return dtype;
  throw InvalidArgument("the operands must be floats, not {}", ToString(dtype));
}

}  // namespace tenon
