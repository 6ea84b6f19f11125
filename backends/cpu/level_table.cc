#include "backends/cpu/level_table.h"

#include <map>
#include <numeric>
#include <vector>

#include "ops/op_def.h"
#include "support/error.h"

namespace tenon {
namespace {

class Tabulator {
 public:
  explicit Tabulator(const Evaluator& evaluator) : evaluator_(evaluator) {}

  Value* levels() const { return levels_; }

  // The node's result for each level; undefined if it depends on more.
  Tensor Of(const Node& node) {
    constexpr int kMostNodes = 32;
    const bool looks_up = node.Is("tenon.Lookup");
    const bool by_element =
        Has(node, Trait::kElementwise) || node.Is("QuantizeLinear") || node.Is("DequantizeLinear");
    if ((!by_element && !looks_up) || ++visited_ > kMostNodes || !IsDeterministic(node) ||
        IsDisputed(node) || !evaluator_.Supports(node)) {
      return {};
    }
    std::vector<Datum> inputs;
    for (Value* input : node.inputs()) {
      const bool is_table = looks_up && !inputs.empty();
      if (is_table && !input->constant()) return {};
      const Tensor operand = !input ? Tensor() : is_table ? *input->constant() : Of(*input);
      if (input && !operand.defined()) return {};
      inputs.push_back(input ? operand : Datum());
    }
    return evaluator_.Run(node, inputs)[0].tensor();
  }

 private:
  Tensor Of(Value& value) {
    if (const Tensor* constant = value.constant())
      return constant->size() == 1 ? constant->Reshaped({}) : Tensor();
    if (value.dtype() == DType::kUInt8 && !value.ProducedBy("tenon.Lookup")) {
      if (!levels_) levels_ = &value;
      return levels_ == &value ? AllLevels() : Tensor();
    }
    if (!value.producer()) return {};
    const auto [known, is_new] = known_.try_emplace(&value);
    if (is_new) known->second = Of(*value.producer());
    return known->second;
  }

  const Evaluator& evaluator_;
  Value* levels_ = nullptr;
  int visited_ = 0;
  std::map<const Value*, Tensor> known_;
};

}  // namespace

const Tensor& AllLevels() {
  static const Tensor kLevels = [] {
    Ints levels(256);
    std::iota(levels.begin(), levels.end(), 0);
    return Tensor::FromInts(DType::kUInt8, {256}, levels);
  }();
  return kLevels;
}

LevelTable AsLevelTable(const Node& node, const Evaluator& evaluator) {
  Tabulator tabulator(evaluator);
  try {
    const Tensor entries = tabulator.Of(node);
    Value* levels = tabulator.levels();
    // A constant of a higher rank would have added axes.
    if (!entries.defined() || !levels || levels->rank() < 0 ||
        levels->rank() != node.output()->rank())
      return {};
    return {levels, entries};
  } catch (const Error&) {
    // A level that no run meets may be one that an operator refuses, as an integer divisor of 0 is.
    return {};
  }
}

}  // namespace tenon
