#include "verify/rules/comparison.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/STLExtras.h>

#include <bit>
#include <cmath>
#include <limits>

#include "support/make_error.h"
#include "verify/tensor_difference.h"

namespace tenon::rule_testing {
namespace {

// From the easiest to read.
enum class Feed : std::uint8_t {
  kTies,
  kOrdinary,
  kPositive,
  kNamed,
  kTiny,
  kLarge,
  kHugeWhole,
  kInf,
  kNaN
};
constexpr Feed kFeeds[] = {Feed::kTies,      Feed::kOrdinary, Feed::kPositive,
                           Feed::kNamed,     Feed::kTiny,     Feed::kLarge,
                           Feed::kHugeWhole, Feed::kInf,      Feed::kNaN};

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// Leaves room for a constant such as 1.41421.
constexpr double kRelativeError = 1e-4;
constexpr double kApproximateError = 1e-2;
// A larger number is a mask or a limit, and excuses no error elsewhere.
constexpr double kLargestTerm = 1e3;
// A smaller difference comes of underflow.
constexpr double kNegligible = 0x1p-100;
constexpr uint64_t kJitteredRuns = 12;
// How many times the spread of those runs an element may be off.
constexpr double kSpreads = 8;

double Uniform(uint64_t bits) { return static_cast<double>(bits >> 11) * 0x1p-53; }

double Draw(Feed feed, DType dtype, bool only_casts, const std::vector<double>& named,
            Random& random) {
  const double unit = Uniform(random()), sign = random() % 2 == 0 ? 1 : -1;
  const bool is_special = random() % 3 == 0;
  if (dtype == DType::kBool) return sign > 0 ? 1 : 0;
  if (feed == Feed::kLarge && only_casts)
    return sign * std::min(Highest(dtype), std::floor(std::exp2(40 * unit)));
  if (feed == Feed::kHugeWhole && !IsFloat(dtype)) {
    // Just past what a narrower type holds: int8, float16, int16, float32 and int32.
    constexpr double kLimits[] = {0x1p7, 0x1p11, 0x1p15, 0x1p24, 0x1p31};
    const double limit = kLimits[random() % std::size(kLimits)];
    return std::min(limit, Highest(dtype) - 2) * sign + std::floor(unit * 3);
  }
  if (feed == Feed::kNamed && !named.empty()) return named[random() % named.size()];
  if (feed == Feed::kPositive) return IsFloat(dtype) ? 0.25 + 3 * unit : 1 + 9 * unit;
  if (!IsFloat(dtype)) return sign * std::floor(unit * (feed == Feed::kTies ? 3 : 10));
  if (feed == Feed::kOrdinary) return sign * unit * (is_special ? 9 : 3);
  if (BitWidth(dtype) > 16 && feed == Feed::kTiny) return sign * unit * 3e-3;
  if (BitWidth(dtype) > 16 && feed == Feed::kLarge) return sign * std::floor(unit * 200);
  if (feed == Feed::kInf && is_special) return sign * kInfinity;
  if (feed == Feed::kNaN && is_special) return std::nan("");
  return sign * std::floor(unit * 6) / 2;
}

// Moves each element as rounding could. Equal ones stay equal, and one of few digits is exact.
Tensor Jittered(const Tensor& tensor, double epsilon, uint64_t seed) {
  std::vector<double> numbers = tensor.ToDoubles();
  for (double& number : numbers) {
    int exponent = 0;
    const double digits = std::frexp(number, &exponent) * (epsilon > 1e-4 ? 0x1p4 : 0x1p10);
    if (!std::isfinite(number) || digits == std::floor(digits)) continue;
    uint64_t bits = (std::bit_cast<uint64_t>(number) >> 20) + seed * 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 31) * 0xbf58476d1ce4e5b9;
    number *= 1 + epsilon * (4 * Uniform((bits ^ bits >> 29) * 0x94d049bb133111eb) - 2);
  }
  return Tensor::FromDoubles(tensor.dtype(), tensor.shape(), numbers);
}

Tensor Scaled(const Tensor& tensor, double factor) {
  std::vector<double> numbers = tensor.ToDoubles();
  for (double& number : numbers) number *= factor;
  return Tensor::FromDoubles(tensor.dtype(), tensor.shape(), numbers);
}

std::string Shown(double number) {
  if (std::isnan(number)) return "NaN";
  return std::abs(number) < 0x1p63 && number == std::floor(number) ? Format("{:.0f}", number)
                                                                   : Format("{:.9g}", number);
}

// Whether runtimes agree on what a NaN or an infinity in `input` gives. They differ on whether a
// weight is multiplied by the padding.
bool TakesNonFinite(const Value& input) {
  for (const Use& use : input.uses()) {
    if (use.index() == 1 && use.user().IsOneOf({"Conv", "ConvTranspose"})) return false;
  }
  return true;
}

bool HasIntegerInput(const Instance& instance) {
  return llvm::any_of(instance.model->graph().inputs(), [&](const Value* input) {
    return IsInteger(input->dtype()) && !instance.indices.contains(input->index());
  });
}

std::vector<Tensor> DrawInputs(const Instance& instance, Feed feed, bool only_casts,
                               const std::vector<double>& named, Random& random) {
  std::vector<Tensor> inputs;
  for (const Value* input : instance.model->graph().inputs()) {
    if (const auto fixed = instance.indices.find(input->index()); fixed != instance.indices.end()) {
      inputs.push_back(fixed->second);
      continue;
    }
    const Ints& shape = instance.shapes[input->index()];
    std::vector<double> numbers(ElementCount(shape));
    const Feed own = feed < Feed::kInf || TakesNonFinite(*input) ? feed : Feed::kTies;
    for (double& number : numbers) {
      number = Draw(own, input->dtype(), only_casts, named, random) + 0.0;
      if (Lowest(input->dtype()) == 0) number = std::abs(number);
    }
    inputs.push_back(Tensor::FromDoubles(input->dtype(), shape, numbers));
  }
  return inputs;
}

bool HasEmptyValue(const Instance& instance) {
  return llvm::any_of(instance.shapes,
                      [](const Ints& shape) { return ElementCount(shape) == 0; }) ||
         llvm::any_of(instance.model->Constants(),
                      [](const Value* constant) { return constant->constant()->size() == 0; });
}

bool HasZero(const Datum& datum) {
  return datum.IsTensor() && IsNumeric(datum.dtype()) &&
         llvm::is_contained(datum.tensor().ToDoubles(), 0.0);
}

double LargestMagnitude(const std::vector<Datum>& data) {
  double largest = 0;
  for (const Datum& datum : data) {
    if (datum.IsTensor() && IsNumeric(datum.dtype()))
      largest = std::max(largest, RangeOf(datum.tensor()).LargestMagnitude());
  }
  return largest;
}

// Of a node that makes integers.
bool MayWrapAround(const Node& node, const std::vector<Datum>& operands) {
  const double room = Highest(node.output()->dtype());
  if (node.IsOneOf({"Add", "Sub"})) return LargestMagnitude(operands) > room / 2;
  if (node.IsOneOf({"Sum", "Mean", "CumSum", "ReduceSum", "ReduceMean", "ReduceL1"}))
    return LargestMagnitude(operands) > room / 256;
  return node.IsOneOf({"Mul", "Pow", "MatMul", "Gemm", "Einsum", "PRelu", "ReduceProd", "ReduceL2",
                       "ReduceSumSquare", "ReduceLogSumExp", "BitShift"});
}

// Whether some element is infinite though nothing that it is made from is.
bool MakesInfinity(const Node& node, const std::vector<Datum>& operands, const Tensor& result) {
  for (int64_t i = 0; i < result.size(); ++i) {
    const auto is_cause = [&](const Datum& operand) {
      if (!operand.IsTensor() || !IsFloat(operand.dtype())) return false;
      const Tensor& tensor = operand.tensor();
      const bool lines_up = Has(node, Trait::kElementwise) && tensor.size() == result.size();
      return lines_up ? std::isinf(tensor.DoubleAt(i)) : RangeOf(tensor).infinities > 0;
    };
    if (std::isinf(result.DoubleAt(i)) && llvm::none_of(operands, is_cause)) return true;
  }
  return false;
}

// The standard leaves these open, and runtimes differ.
bool IsUnspecified(const Node& node, const std::vector<Datum>& operands) {
  if (node.IsOneOf({"MaxPool", "GlobalMaxPool"})) return RangeOf(operands[0].tensor()).nans > 0;
  // C gives a fractional power of minus infinity a value, though no other negative number has one.
  return node.Is("Pow") && llvm::is_contained(operands[0].tensor().ToDoubles(), -kInfinity);
}

struct Run {
  std::vector<Datum> outputs;
  // Of the finite floats along the way.
  double largest = 0;
  // Whether a value left its type's range, or an integer was divided by zero.
  bool out_of_range = false;
  // Whether a result that is never 0 has been rounded to it.
  bool vanished = false;
  // Whether huge integers may have wrapped around.
  bool may_wrap = false;
};

class Trial {
 public:
  Trial(const Evaluator& evaluator, Feed feed, std::vector<Tensor> inputs, double epsilon)
      : evaluator_(evaluator), feed_(feed), inputs_(std::move(inputs)), epsilon_(epsilon) {}

  const std::vector<Tensor>& inputs() const { return inputs_; }

  // With a `seed`, each result is jittered.
  Run Evaluate(const Graph& graph, uint64_t seed = 0) const {
    Run run;
    llvm::DenseMap<const Value*, Datum> data;
    for (const Value* input : graph.inputs()) data[input] = inputs_[input->index()];
    const auto read = [&](const Values& values) {
      std::vector<Datum> list;
      for (const Value* value : values)
        list.push_back(value && value->constant() ? *value->constant() : data.lookup(value));
      return list;
    };
    for (const Node& node : graph.nodes()) {
      std::vector<Datum> operands = read(node.inputs());
      // Such an operator rounds inside, where the ratio of its scales meets its sums.
      if (seed != 0 && node.op().name.starts_with("QLinear"))
        operands[1] = Scaled(operands[1].tensor(), 1 + (seed % 2 == 0 ? 4 : -4) * epsilon_);
      std::vector<Datum> results = evaluator_.Run(node, operands);
      if (seed == 0) Inspect(node, operands, results[0], run);
      for (size_t i = 0; i < results.size(); ++i) {
        if (seed != 0 && results[i].IsTensor() && IsFloat(results[i].dtype()))
          results[i] = Jittered(results[i].tensor(), epsilon_, seed);
        data[node.output(i)] = results[i];
      }
    }
    run.outputs = read(graph.outputs());
    return run;
  }

  // What is wrong with an output; empty if nothing is. `relative` is 0 where nothing may round.
  std::string Judge(const Graph& source, const Graph& rewritten, const Run& expected,
                    const Run& actual, size_t output, double relative) {
    if (!expected.outputs[output].IsTensor() || !actual.outputs[output].IsTensor())
      return CompareData(actual.outputs[output], expected.outputs[output], {}).problem;
    const Tensor &want = expected.outputs[output].tensor(), &got = actual.outputs[output].tensor();
    if (want.dtype() != got.dtype() || want.shape() != got.shape())
      return Format("is {}, but becomes {}", ToString(want, 0), ToString(got, 0));
    if (want == got) return "";
    if (!IsNumeric(want.dtype())) return "changes";
    const bool rounds = relative > 0 && IsFloat(want.dtype());
    const double rtol = rounds ? std::max({relative, 8 * epsilon_, 2 * Epsilon(want.dtype())}) : 0;
    const double share = relative == kApproximateError ? relative : 8 * epsilon_;
    const double largest = std::min(std::max(expected.largest, actual.largest), kLargestTerm);
    const double atol = rounds ? share * largest : 0;
    for (int64_t i = 0; i < want.size(); ++i) {
      const double e = want.DoubleAt(i), a = got.DoubleAt(i);
      if (AreSame(a, e)) continue;
      // Regrouping turns one kind of non-number into another.
      if (relative > 0 && !std::isfinite(e) && !std::isfinite(a)) continue;
      const double error = std::isfinite(a - e) ? std::abs(a - e) : kInfinity;
      if (error < kInfinity && error <= kNegligible + atol + rtol * std::abs(e)) continue;
      if (relative > 0 &&
          error <= kSpreads * (Spread(source, want, output, i) + Spread(rewritten, got, output, i)))
        continue;
      return Format("is {}, but becomes {}{}", Shown(e), Shown(a),
                    want.size() > 1 ? Format(", at element {}", i) : "");
    }
    return "";
  }

 private:
  void Inspect(const Node& node, const std::vector<Datum>& operands, const Datum& result,
               Run& run) const {
    if (!result.IsTensor()) return;
    if (!IsFloat(result.dtype())) {
      run.may_wrap |=
          feed_ == Feed::kHugeWhole && IsInteger(result.dtype()) && MayWrapAround(node, operands);
      run.out_of_range |= node.IsOneOf({"Div", "Mod"}) && HasZero(operands[1]);
      // The standard leaves it open what a float becomes that the integer cannot hold.
      if (node.IsOneOf({"Cast", "CastLike"}) && IsFloat(operands[0].dtype()) &&
          IsInteger(result.dtype())) {
        const ValueRange range = RangeOf(operands[0].tensor());
        run.out_of_range |= range.CountNonFinite() > 0 || range.lowest < Lowest(result.dtype()) ||
                            range.highest > Highest(result.dtype());
      }
      return;
    }
    const ValueRange range = RangeOf(result.tensor());
    run.largest = std::max(run.largest, range.LargestMagnitude());
    run.out_of_range |= feed_ >= Feed::kInf && IsUnspecified(node, operands);
    // The likes of infinity minus infinity, which regrouping may move or avoid.
    run.out_of_range |= feed_ == Feed::kInf && range.nans > 0;
    // Among large numbers, a zero that is divided by has mostly come of underflow.
    run.out_of_range |= feed_ == Feed::kLarge && range.CountNonFinite() > 0;
    if (range.infinities > 0 && MakesInfinity(node, operands, result.tensor())) {
      const bool at_pole =
          node.IsOneOf({"Div", "Reciprocal", "Log", "Pow"}) && llvm::any_of(operands, HasZero);
      run.out_of_range |= !at_pole || run.vanished;
    }
    run.vanished |= node.IsOneOf({"Exp", "Sigmoid", "Softmax", "Softplus"}) && HasZero(result) &&
                    IsFinite(operands[0]);
    const double smallest = result.dtype() == DType::kFloat16 ? 0x1p-14 : 0x1p-126;
    for (const double number : result.tensor().ToDoubles())
      run.out_of_range |= number != 0 && std::abs(number) < smallest;
  }

  // How far rounding moves one element of `plain`, which is that output of `graph`.
  double Spread(const Graph& graph, const Tensor& plain, size_t output, int64_t index) {
    std::vector<Run>& runs = jittered_[&graph];
    double spread = 0;
    try {
      while (runs.size() < kJitteredRuns) runs.push_back(Evaluate(graph, runs.size() + 1));
    } catch (const Error&) {
      return kInfinity;
    }
    for (const Run& run : runs) {
      const Tensor& moved = run.outputs[output].tensor();
      if (moved.size() != plain.size()) return kInfinity;
      const double a = moved.DoubleAt(index), e = plain.DoubleAt(index);
      if (AreSame(a, e)) continue;
      spread = std::max(spread, std::isfinite(a - e) ? std::abs(a - e) : kInfinity);
    }
    return spread;
  }

  const Evaluator& evaluator_;
  Feed feed_;
  std::vector<Tensor> inputs_;
  double epsilon_;
  llvm::DenseMap<const Graph*, std::vector<Run>> jittered_;
};

// Of the coarsest arithmetic. A rule's numbers and attributes are float32, so it is never finer.
double EpsilonOf(const Graph& graph) {
  double epsilon = Epsilon(DType::kFloat32);
  for (const Node& node : graph.nodes()) {
    if (!node.IsOneOf({"Cast", "CastLike"}) && IsFloat(node.output()->dtype()))
      epsilon = std::max(epsilon, Epsilon(node.output()->dtype()));
  }
  return epsilon;
}

}  // namespace

Comparison Compare(const Instance& instance, const Model& rewritten, const Evaluator& evaluator,
                   Numerics numerics, const std::vector<double>& named, int rounds,
                   Random& random) {
  const Graph &source = instance.model->graph(), &result = rewritten.graph();
  bool only_casts = true;
  for (const Node& node : source.nodes()) only_casts &= node.IsOneOf({"Cast", "CastLike"});
  const double relative = numerics == Numerics::kExact || only_casts ? 0
                          : numerics == Numerics::kApproximate       ? kApproximateError
                                                                     : kRelativeError;
  Comparison comparison;
  for (const Feed feed : kFeeds) {
    // A sum of no terms is an exact zero, which regrouping may multiply by a NaN or not.
    if (feed >= Feed::kInf && HasEmptyValue(instance)) break;
    if (feed == Feed::kHugeWhole && !HasIntegerInput(instance)) continue;
    // Larger integers could make a tensor of any size.
    if (feed != Feed::kTies && instance.has_computed_sizes && HasIntegerInput(instance)) break;
    if (feed == Feed::kLarge && instance.has_computed_sizes) continue;
    for (int round = 0; round < rounds; ++round) {
      Trial trial(evaluator, feed, DrawInputs(instance, feed, only_casts, named, random),
                  EpsilonOf(source));
      std::optional<Run> expected;
      std::string what;
      try {
        expected = trial.Evaluate(source);
        if (expected->out_of_range || expected->may_wrap) continue;
        const Run actual = trial.Evaluate(result);
        if (actual.may_wrap) continue;
        for (size_t i = 0; i < actual.outputs.size() && what.empty(); ++i) {
          comparison.compared |= HasValues(expected->outputs[i]);
          const std::string problem = trial.Judge(source, result, *expected, actual, i, relative);
          if (!problem.empty()) what = source.output_ports()[i].name + " " + problem;
        }
      } catch (const Error& error) {
        if (error.category() == ErrorCategory::kUnimplemented) throw;
        if (expected) what = "the replacement fails: " + error.summary();
      }
      if (!what.empty()) return {true, Disagreement{what, trial.inputs(), feed >= Feed::kInf}};
    }
  }
  return comparison;
}

}  // namespace tenon::rule_testing
