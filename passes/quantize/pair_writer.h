// Writes the QuantizeLinear and DequantizeLinear nodes of one placement.
#pragma once

#include <llvm/ADT/DenseMap.h>

#include <functional>

#include "passes/quantize/activation_grid.h"
#include "passes/quantize/placement.h"
#include "passes/quantize/quantizer.h"

namespace tenon::quantize {

// The rewrites go backwards, so that a node's operands are still the values that were calibrated.
class PairWriter {
 public:
  using GridSource = std::function<ActivationGrid(const Value&)>;
  // The levels have the layout of the layer's operand.
  using WeightSource = std::function<const RoundedWeights&(const Layer&, const ActivationGrid&)>;

  // Asks for every grid at once, before anything changes.
  PairWriter(Writer& writer, const QuantizedForm& form, const Placement& placement,
             const GridSource& grids);

  void Write(const WeightSource& weights);

 private:
  struct Rounding {
    ActivationGrid grid;
    // These are made when they are first needed.
    Value* levels = nullptr;
    Value* reals = nullptr;
    Value* opaque_reals = nullptr;
  };

  Values WithGrid(Value* x, const ActivationGrid& grid, const std::string& name);
  Value* Levels(Value& value);
  Value* Rounded(Value& value);
  Value* RoundedOpaquely(Value& value);
  void RoundForOtherReaders(Value& result);
  void WriteLayer(const Layer& layer, const RoundedWeights& weights);
  Value* WriteBias(const Layer& layer, const RoundedWeights& weights);

  Writer& writer_;
  Rewriter& rewriter_;
  const QuantizedForm& form_;
  const Placement& placement_;
  llvm::DenseMap<const Value*, Rounding> roundings_;
  uint64_t first_new_id_;
};

}  // namespace tenon::quantize
