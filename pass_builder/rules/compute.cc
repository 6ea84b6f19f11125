#include "pass_builder/rules/compute.h"

#include <llvm/ADT/DenseMap.h>

#include <optional>
#include <utility>
#include <vector>

#include "ops/op_def.h"
#include "support/make_error.h"

namespace tenon {
namespace {

constexpr EvalLimits kLimits = {.max_bytes = size_t{1} << 32};

class Computer {
 public:
  explicit Computer(const Evaluator& evaluator) : evaluator_(evaluator) {}

  Datum Get(const Value& value) {
    if (value.constant()) return *value.constant();
    const Type& type = value.type();
    const std::optional<Ints> shape = type.FixedShape();
    const std::optional<Ints> tracked = type.elements ? ToNumbers(*type.elements) : std::nullopt;
    if (shape && tracked) return Tensor::FromInts(type.dtype, *shape, *tracked);
    const Node* node = value.producer();
    if (!node) throw InvalidArgument("'{}' is not a constant", value.name());
    if (node->Is("CastLike")) return Get(*node->input(0)).tensor().Cast(type.dtype);
    if (!results_.contains(node)) {
      std::vector<Datum> results = Run(*node);
      results_[node] = std::move(results);
    }
    return results_[node][value.index()];
  }

 private:
  std::vector<Datum> Run(const Node& node) {
    if (!IsDeterministic(node)) throw InvalidArgument("{} is random or unknown", node.op().id);
    std::vector<Datum> operands;
    for (const Value* input : node.inputs()) operands.push_back(input ? Get(*input) : Datum());
    return evaluator_.Run(node, operands, kLimits);
  }

  const Evaluator& evaluator_;
  llvm::DenseMap<const Node*, std::vector<Datum>> results_;
};

}  // namespace

Tensor Compute(const Value& value, const Evaluator& evaluator) {
  const Datum datum = Computer(evaluator).Get(value);
  if (!datum.IsTensor()) throw InvalidArgument("only a tensor can be a constant");
  return datum.tensor();
}

}  // namespace tenon
