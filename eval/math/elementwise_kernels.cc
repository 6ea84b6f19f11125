// These work a chunk at a time, so that folding a large weight needs no memory but its result.
#include <algorithm>
#include <cstring>
#include <vector>

#include "eval/math/families.h"
#include "eval/math/numbers.h"
#include "eval/math/scalar_formulas.h"
#include "ir/narrow.h"

namespace tenon::math {
namespace {

constexpr int64_t kChunkSize = 4096;

// Starts each chunk of the result as the first operand's, and lets `update(values, read)` change
// it. `read(input)` gives the same chunk of another operand.
template <typename T, typename Update>
void ComputeChunks(KernelContext& context, const Update& update) {
  Tensor& result = context.Allocate();
  for (int64_t first = 0; first < result.size(); first += kChunkSize) {
    const int64_t count = std::min(kChunkSize, result.size() - first);
    const auto read = [&](size_t input) {
      std::vector<T> values(count);
      BroadcastReader(context.In(input), result.shape()).Read(first, count, values.data());
      return values;
    };
    std::vector<T> values = read(0);
    update(values, read);
    Write(result, first, count, values.data());
  }
}

template <typename T, typename Formula>
void Map(KernelContext& context, const Formula& formula) {
  ComputeChunks<T>(context, [&](std::vector<T>& values, const auto& /*read*/) {
    for (T& value : values) value = formula(value);
  });
}

template <typename T, typename Formula>
void Fold(KernelContext& context, const Formula& formula) {
  ComputeChunks<T>(context, [&](std::vector<T>& values, const auto& read) {
    for (size_t input = 1; input < context.input_count(); ++input) {
      const std::vector<T> operand = read(input);
      for (size_t i = 0; i < values.size(); ++i) values[i] = formula(values[i], operand[i]);
    }
  });
}

void RunUnary(KernelContext& context, const UnaryFormula& formula) {
  if (formula.integer && !ReadsFloats(context)) return Map<Wide>(context, formula.integer);
  Map<double>(context, Bind(formula, context.node()));
}

void RunBinary(KernelContext& context, const BinaryFormula& formula) {
  ReadsFloats(context) ? Fold<double>(context, formula.real) : Fold<Wide>(context, formula.integer);
}

void Mean(KernelContext& context) {
  ComputeChunks<double>(context, [&](std::vector<double>& values, const auto& read) {
    for (size_t input = 1; input < context.input_count(); ++input) {
      const std::vector<double> operand = read(input);
      for (size_t i = 0; i < values.size(); ++i) values[i] += operand[i];
    }
    for (double& value : values) value /= static_cast<double>(context.input_count());
  });
}

template <typename T>
void Where(KernelContext& context) {
  ComputeChunks<T>(context, [](std::vector<T>& values, const auto& read) {
    const std::vector<T> if_true = read(1);
    const std::vector<T> if_false = read(2);
    for (size_t i = 0; i < values.size(); ++i) values[i] = (values[i] != 0 ? if_true : if_false)[i];
  });
}

// A bound that is left out is the end of the type's finite range. If min > max, max wins. A
// bound that is NaN clips nothing.
template <typename T>
void Clip(KernelContext& context) {
  const DType dtype = context.OutDType();
  const T low = context.Has(1) ? ReadAll<T>(context.In(1))[0] : static_cast<T>(Lowest(dtype));
  const T high = context.Has(2) ? ReadAll<T>(context.In(2))[0] : static_cast<T>(Highest(dtype));
  Map<T>(context, [=](T x) { return std::min(std::max(x, low), high); });
}

void Cast(KernelContext& context) {
  const DType to = context.OutDType();
  if (!IsNarrowFloat(to) || to == context.In(0).dtype())
    return context.Set(0, context.In(0).Cast(to));
  using Mode = NarrowRounding::Mode;
  const std::string& mode = context.node().String("round_mode");
  const NarrowRounding rounding = {context.node().Int("saturate") != 0, mode == "up" ? Mode::kUp
                                                                        : mode == "down"
                                                                            ? Mode::kDown
                                                                            : Mode::kNearest};
  NarrowCodes::Of(to).Pack(context.In(0).ToDoubles(), rounding, context.Allocate().mutable_bytes());
}

void BitCast(KernelContext& context) {
  // A byte other than 0 or 1 is no boolean.
  if (context.OutDType() == DType::kBool) return Cast(context);
  std::memcpy(context.Allocate().mutable_bytes(), context.In(0).bytes(), context.In(0).byte_size());
}

}  // namespace

void AddElementwiseKernels(KernelRegistry& kernels) {
  for (const UnaryFormula& formula : UnaryFormulas()) {
    AddKernel(kernels, formula.op, [&formula](KernelContext& c) { RunUnary(c, formula); });
  }
  for (const BinaryFormula& formula : BinaryFormulas()) {
    AddKernel(kernels, formula.op, [&formula](KernelContext& c) { RunBinary(c, formula); });
  }
  AddKernel(kernels, "Mod", [](KernelContext& c) { RunBinary(c, ModFormula(c.node())); });
  AddKernel(kernels, "BitShift", [](KernelContext& c) { RunBinary(c, BitShiftFormula(c.node())); });
  AddKernel(kernels, "Mean", Mean);
  AddKernel(kernels, "Where", FloatsOr(Where<double>, Where<Wide>));
  AddKernel(kernels, "Clip", FloatsOr(Clip<double>, Clip<Wide>));
  AddConvertingKernel(kernels, "Cast", Cast);
  AddConvertingKernel(kernels, "CastLike", Cast);
  AddConvertingKernel(kernels, "BitCast", BitCast);
}

}  // namespace tenon::math
