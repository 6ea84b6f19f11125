#include "backends/accelerator/integer_product.h"

#include <llvm/ADT/STLExtras.h>

#include <cmath>
#include <vector>

#include "backends/accelerator/measures.h"
#include "backends/accelerator/qdq.h"
#include "eval/indexing.h"
#include "ops/fused/quantization.h"
#include "ops/type_context.h"

namespace tenon::accelerator {
namespace {

using Doubles = std::vector<double>;

// Whether integers are dequantised to `value` by one constant scale, or by a list of them.
bool HasPlainScales(const Value* value) {
  const Node* source = DequantizerOf(value);
  return source && HasConstantScale(*source) && IsInteger(LevelsOf(*source).dtype()) &&
         value->dtype() == DType::kFloat32 && source->Int("block_size") == 0 &&
         llvm::all_of(source->input(1)->constant()->ToDoubles(),
                      [](double scale) { return IsOrdinaryScale(static_cast<float>(scale)); });
}

// Whether all the terms of each sum have the same scale.
bool SumsIntegers(const Node& node) {
  const Value* w = node.input(1);
  if (!w || !IsWeightOf(node, *w) || !HasPlainScales(node.input(0)) || !HasPlainScales(w) ||
      !IsPerTensor(*node.input(0)->producer()))
    return false;
  const Node& weights = *w->producer();
  return IsPerTensor(weights) || (w->rank() >= 2 && NormalizeAxis(weights.Int("axis"), w->rank()) ==
                                                        OutputAxisOfWeights(node));
}

// One of `list` for each element of a tensor, by its place along `axis`. A short list repeats.
Doubles SpreadAlong(const Doubles& list, const Ints& shape, int64_t axis) {
  Doubles spread(ElementCount(shape), list.empty() ? 0 : list[0]);
  if (list.size() <= 1) return spread;
  const int64_t rank = std::ssize(shape);
  const int64_t run = SizeBetween(shape, NormalizeAxis(axis, rank) + 1, rank);
  for (size_t index = 0; index < spread.size(); ++index)
    spread[index] = list[index / run % list.size()];
  return spread;
}

Doubles ScalesOf(const Value& dequantized) {
  return dequantized.producer()->input(1)->constant()->ToDoubles();
}

// The levels less their zero points, in float64, which holds sums of their products exactly.
Tensor Steps(const Value& dequantized, const Tensor& reals) {
  Doubles steps = reals.ToDoubles();
  const Doubles scales =
      SpreadAlong(ScalesOf(dequantized), reals.shape(), dequantized.producer()->Int("axis"));
  for (size_t index = 0; index < steps.size(); ++index)
    steps[index] = std::nearbyint(steps[index] / scales[index]);
  return Tensor::FromDoubles(DType::kFloat64, reals.shape(), steps);
}

// For each element of the result. Dequantising an int32 to float32 has rounded it, which is undone.
Doubles Biases(const Node& node, const Tensor& reals, const Ints& shape) {
  Doubles biases = reals.ToDoubles();
  if (const Value* bias = node.input(2); HasPlainScales(bias)) {
    biases = SpreadAlong(ScalesOf(*bias), reals.shape(), bias->producer()->Int("axis"));
    const Doubles steps = Steps(*bias, reals).ToDoubles();
    for (size_t index = 0; index < biases.size(); ++index) biases[index] *= steps[index];
  }
  if (!node.Is("Gemm")) return SpreadAlong(biases, shape, 1);
  for (double& bias : biases) bias *= node.Float("beta");
  return BroadcastTo(Tensor::FromDoubles(DType::kFloat64, reals.shape(), biases), shape)
      .ToDoubles();
}

// A clamp gives the same levels whether it comes before the rounding or after.
std::optional<Grid> GridOfResult(const Node& node) {
  const Value* result = node.output();
  const Node* reader = result->OnlyUser();
  if (reader && reader->IsOneOf({"Clip", "Relu"}) && reader->input(0) == result)
    result = reader->output();
  return GridOf(QuantizerOf(*result));
}

}  // namespace

std::optional<Tensor> IntegerProduct(const Node& node, std::span<const Tensor> operands,
                                     const Evaluator& evaluator) {
  if (!SumsIntegers(node)) return std::nullopt;
  const Value &x = *node.input(0), &w = *node.input(1);
  std::vector<Datum> factors = {Steps(x, operands[0]), Steps(w, operands[1])};
  factors.resize(operands.size());
  if (node.input(2)) factors[2] = Tensor::Zeros(DType::kFloat64, operands[2].shape());
  const Tensor sums = evaluator.Run(node, factors)[0].tensor();

  // What one step of a sum stands for. Runtimes combine the scales in float32.
  Doubles units = ScalesOf(w);
  for (double& unit : units) unit = static_cast<float>(unit * ScalesOf(x)[0]);
  units = SpreadAlong(units, sums.shape(), node.Is("MatMul") ? -1 : 1);
  const Doubles biases =
      node.input(2) ? Biases(node, operands[2], sums.shape()) : Doubles(units.size());
  const std::optional<Grid> grid = GridOfResult(node);
  Doubles y = sums.ToDoubles();
  for (size_t index = 0; index < y.size(); ++index) {
    const double sum = y[index] + biases[index] / units[index];
    const auto unit = static_cast<float>(units[index]);
    y[index] = grid ? std::nearbyint(static_cast<float>(sum) * (unit / grid->scale)) * grid->scale
                    : sum * unit;
  }
  return Tensor::FromDoubles(DType::kFloat32, sums.shape(), y);
}

}  // namespace tenon::accelerator
