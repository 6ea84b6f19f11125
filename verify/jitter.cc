#include "verify/jitter.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/DenseSet.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

#include "facts/sensitivity.h"
#include "ir/walk.h"
#include "ops/interfaces.h"
#include "ops/type_context.h"
#include "rewrite/rewriter.h"
#include "verify/dice.h"
#include "verify/opened.h"
#include "verify/tensor_difference.h"

namespace tenon {
namespace {

// In units of Epsilon. A 16-bit result is rounded once, from a wider sum. A wider one is rounded
// after each term of its sum, and is as far off as if each term had this error.
constexpr double kErrorOfNarrow = 0.75;
constexpr double kErrorOfWide = 8;
// A sum of more terms than this is further off, by the root of their number.
constexpr double kUsualTerms = 256;
// Half the distance between float16's subnormal numbers.
constexpr double kLeastOfFloat16 = 0x1p-25;
// Half a step of each integer type, as a share of the largest magnitude.
constexpr double kHalfStepOfInt8 = 1.0 / 254;
constexpr double kHalfStepOfInt4 = 1.0 / 15;
constexpr int64_t kInt4Block = 32;
constexpr int64_t kChunk = 4096;
// Scales and sizes have no more elements than this.
constexpr int64_t kFewElements = 8;

// An element x is off by up to `relative * |x| + absolute + of_peak * peak`, where the peak is the
// largest magnitude in its block.
struct Noise {
  double relative = 0;
  double absolute = 0;
  double of_peak = 0;
  // 0 for the whole tensor.
  int64_t block = 0;
};

Noise NoiseOf(DType dtype, Arithmetic arithmetic) {
  if (BitWidth(dtype) > 16 && arithmetic == Arithmetic::kFloat16) dtype = DType::kFloat16;
  if (arithmetic == Arithmetic::kBFloat16) dtype = DType::kBFloat16;
  // Attributes are float32, and so are some of the steps that runtimes take for float64.
  if (BitWidth(dtype) > 16) return {kErrorOfWide * Epsilon(DType::kFloat32)};
  return {kErrorOfNarrow * Epsilon(dtype), dtype == DType::kFloat16 ? kLeastOfFloat16 : 0};
}

Tensor Jittered(const Tensor& tensor, const Noise& noise, int64_t seed) {
  Tensor result = Tensor::Allocate(tensor.dtype(), tensor.shape());
  const uint64_t salt = std::bit_cast<uint64_t>(Dice(seed).Uniform());
  const double largest_exact = noise.of_peak > 0 ? 0 : 1 / noise.relative / 16;
  // A mask's value must not overflow.
  const double largest_moved = Highest(tensor.dtype()) / 2;
  double peak = noise.of_peak > 0 && noise.block == 0 ? RangeOf(tensor).LargestMagnitude() : 0;
  std::vector<double> values;
  for (int64_t first = 0; first < tensor.size(); first += std::ssize(values)) {
    values.resize(std::min(noise.block > 0 ? noise.block : kChunk, tensor.size() - first));
    tensor.ReadDoubles(first, std::ssize(values), values.data());
    if (noise.block > 0)
      peak = std::abs(std::ranges::max(values, {}, [](double x) { return std::abs(x); }));
    const double absolute = noise.absolute + noise.of_peak * peak;
    for (double& x : values) {
      const double size = std::abs(x);
      if (!(size < largest_moved) ||
          (size <= largest_exact && x == static_cast<double>(static_cast<int64_t>(x)))) {
        continue;
      }
      const double share = 2 * Dice(std::bit_cast<uint64_t>(size) ^ salt).Uniform() - 1;
      x = std::copysign(size + share * (noise.relative * size + absolute), x);
    }
    result.WriteDoubles(first, std::ssize(values), values.data());
  }
  return result;
}

// The second operand, if any, is what the first was summed from.
const OpDef& JitterOp() {
  static const OpDef* const kJitter = &(new OpDef("tenon.Jitter"))
                                           ->Inputs(1, 2)
                                           .RequiredAttr("noise", Attribute::Kind::kFloats)
                                           .RequiredAttr("seed", Attribute::Kind::kInt)
                                           .Types(SameAsInput);
  return *kJitter;
}

void JitterKernel(KernelContext& context) {
  const Tensor& x = context.In(0);
  const std::vector<float>& given = context.node().Attr("noise").AsFloats();
  Noise noise = {given[0], given[1], given[2]};
  if (context.Has(1) && x.size() > 0) {
    const double terms = static_cast<double>(context.In(1).size()) / static_cast<double>(x.size());
    noise.relative =
        std::max(noise.relative, NoiseOf(DType::kFloat32, Arithmetic::kFloat32).relative *
                                     std::sqrt(terms / kUsualTerms));
  }
  context.Set(0, Jittered(x, noise, context.node().Int("seed")));
}

bool IsFloatTensor(const Value* value) {
  return value && value->type().IsTensor() && IsFloat(value->dtype());
}

bool HasRole(const Node& node, PrecisionRole role) {
  const auto* own = FindInAnyOpset<PrecisionRole>(node);
  return own && *own == role;
}

// Whether each element of its results is one of an operand's, but for its sign.
bool Selects(const Node& node) {
  return Has(node, Trait::kReshapes) || HasRole(node, PrecisionRole::kMoves) ||
         node.IsOneOf({"Abs", "Clip", "GlobalMaxPool", "Max", "MaxPool", "Min", "Neg", "ReduceMax",
                       "ReduceMin", "Relu", "TopK"});
}

// Runtimes compute these as differences of numbers near 1, however small the result is.
bool CancelsNearOne(const Node& node) {
  return node.IsOneOf({"Celu", "Cos", "Elu", "GRU", "Gelu", "GridSample", "HardSigmoid",
                       "HardSwish", "LSTM", "LogSoftmax", "Mish", "RNN", "Selu", "Sigmoid", "Sin",
                       "Softplus", "Swish"});
}

// What ONNX Runtime's products of block-quantised weights may round their other operand to.
Arithmetic AllowedBy(const Node& node) {
  constexpr Arithmetic kByLevel[] = {Arithmetic::kFloat32, Arithmetic::kFloat32,
                                     Arithmetic::kFloat16, Arithmetic::kBFloat16,
                                     Arithmetic::kQuantized};
  return kByLevel[std::clamp<int64_t>(node.IntOr("accuracy_level", 0), 0, 4)];
}

class Jitterer {
 public:
  Jitterer(Model& model, Arithmetic arithmetic, int64_t seed, bool adds_nodes)
      : rewriter_(model),
        last_bits_(model.graph()),
        narrowing_(model.graph(), RoundingChange::kNarrowing),
        arithmetic_(arithmetic),
        seed_(seed),
        adds_nodes_(adds_nodes) {}

  void Run() {
    Graph& graph = rewriter_.graph();
    rewriter_.ForEachNode([&](Node& node) { Visit(node); });
    rewriter_.Rewrite(graph.returns(), [&] {
      for (size_t index = 0; index < graph.outputs().size(); ++index)
        JitterOperand(graph.returns(), index, arithmetic_);
    });
    rewriter_.Finish();
  }

 private:
  void Visit(Node& node) {
    if (!node.bodies().empty() || HasRole(node, PrecisionRole::kAnyType) || IsExact(node)) return;
    if (Selects(node)) {
      if (noisy_.contains(node.input(0))) noisy_.insert(node.output());
      return;
    }
    if (std::ranges::none_of(node.outputs(), IsFloatTensor)) return;
    // What would magnify it is left in float32 when a model is narrowed.
    const bool narrows = HasRole(node, PrecisionRole::kProduct) || narrowing_.Tolerates(node);
    const Arithmetic arithmetic =
        std::max(narrows ? arithmetic_ : Arithmetic::kFloat32, AllowedBy(node));
    const auto* rounding = FindInAnyOpset<RoundingRule>(node);
    const bool magnifies = rounding && rounding->gain > ErrorGain::kPole;
    rewriter_.Rewrite(node, [&] {
      const size_t end = magnifies ? rounding->first_operand : node.inputs().size();
      for (size_t index = 0; index < end; ++index) JitterOperand(node, index, arithmetic);
      rewriter_.SetInsertionPoint(node.next() ? *node.next() : node.graph().returns());
      for (Value* result : node.outputs()) JitterResult(*result, arithmetic);
    });
  }

  // A computed scale or size, whose last bit may decide a shape.
  bool IsExact(const Node& node) const {
    const Dim count = node.output() ? node.output()->type().ElementCount() : Dim();
    const auto is_exact_list = [&](const Value* operand) {
      return !operand || (operand->rank() <= 1 && !noisy_.contains(operand));
    };
    return count.IsNumber() && count.number() <= kFewElements && !last_bits_.Tolerates(node) &&
           std::ranges::all_of(node.inputs(), is_exact_list);
  }

  static bool Quantizes(const Node& node, Arithmetic arithmetic) {
    return arithmetic >= Arithmetic::kQuantized &&
           (HasRole(node, PrecisionRole::kProduct) || AllowedBy(node) == Arithmetic::kQuantized);
  }

  void JitterOperand(Node& node, size_t index, Arithmetic arithmetic) {
    Value* operand = node.input(index);
    if (!IsFloatTensor(operand)) return;
    const Tensor* weights = operand->constant();
    Noise noise = NoiseOf(operand->dtype(), arithmetic);
    if (index < 2 && Quantizes(node, arithmetic)) {
      const bool is_int4 = weights && arithmetic == Arithmetic::kInt4;
      noise.of_peak = is_int4 ? kHalfStepOfInt4 : kHalfStepOfInt8;
      if (weights && weights->size() > 1)
        noise.block = is_int4 ? kInt4Block : weights->size() / weights->dim(0);
    } else if (noisy_.contains(operand)) {
      return;
    }
    if (weights) {
      Tensor& copy = copies_[weights->bytes()];
      if (copy.shape() != weights->shape() || copy.dtype() != weights->dtype())
        copy = Jittered(*weights, noise, seed_);
      rewriter_.SetInput(node, index, rewriter_.Constant(copy));
    } else if (adds_nodes_) {
      rewriter_.SetInput(node, index, Emit({operand}, noise));
    }
  }

  void JitterResult(Value& result, Arithmetic arithmetic) {
    if (!adds_nodes_ || !IsFloatTensor(&result) || result.use_count() == 0) return;
    const Node& node = *result.producer();
    Noise noise = NoiseOf(result.dtype(), arithmetic);
    if (CancelsNearOne(node)) noise.absolute = Epsilon(DType::kFloat32);
    if (arithmetic_ == Arithmetic::kQuantized && Quantizes(node, arithmetic))
      noise.of_peak = kHalfStepOfInt8;
    std::vector<std::pair<Node*, size_t>> reads;
    for (const Use& use : result.uses()) reads.emplace_back(&use.user(), use.index());
    const bool sums = AxisRoleOf(node) == AxisRole::kReduces || node.Is("GlobalAveragePool");
    Value* moved = Emit(sums ? Values{&result, node.input(0)} : Values{&result}, noise);
    for (const auto& [reader, index] : reads) rewriter_.SetInput(*reader, index, moved);
    noisy_.insert(moved);
  }

  Value* Emit(Values operands, const Noise& noise) {
    const std::vector<float> amounts = {static_cast<float>(noise.relative),
                                        static_cast<float>(noise.absolute),
                                        static_cast<float>(noise.of_peak)};
    return rewriter_
        .EmitNode({&JitterOp(), std::move(operands), {{"noise", amounts}, {"seed", seed_}}})
        .output();
  }

  Rewriter rewriter_;
  const Sensitivity last_bits_;
  const Sensitivity narrowing_;
  Arithmetic arithmetic_;
  int64_t seed_;
  bool adds_nodes_;
  llvm::DenseSet<const Value*> noisy_;
  // By the bytes of the weights, which the plain model keeps alive.
  llvm::DenseMap<const std::byte*, Tensor> copies_;
};

std::unique_ptr<Model> Jitter(const Model& model, Arithmetic arithmetic, int64_t seed,
                              bool adds_nodes) {
  std::unique_ptr<Model> copy =
      Opened(model, [](const Node& node) { return Has(node, Trait::kLocalFunction); });
  Jitterer(*copy, arithmetic, seed, adds_nodes).Run();
  return copy;
}

}  // namespace

std::unique_ptr<Model> Jittered(const Model& model, Arithmetic arithmetic, int64_t seed) {
  return Jitter(model, arithmetic, seed, /*adds_nodes=*/true);
}

void AddJitterKernel(KernelRegistry& kernels) { kernels.Add(JitterOp().id, JitterKernel); }

std::unique_ptr<Model> WithJitteredWeights(const Model& model, Arithmetic arithmetic,
                                           int64_t seed) {
  return Jitter(model, arithmetic, seed, /*adds_nodes=*/false);
}

NamedTensors Jittered(NamedTensors inputs, Arithmetic arithmetic, int64_t seed) {
  for (auto& [name, tensor] : inputs) {
    if (IsFloat(tensor.dtype()))
      tensor = Jittered(tensor, NoiseOf(tensor.dtype(), arithmetic), seed);
  }
  return inputs;
}

}  // namespace tenon
