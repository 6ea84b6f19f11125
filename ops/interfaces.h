// What passes and backends ask of an operator. A definition answers with `Implements`:
//
//   def.Implements(RangeRule{[](const OperandRanges& in) { return Abs(in[0]); }})
//       .Implements(PrecisionRole::kArithmetic)
//       .Implements(PointwiseFormula{.real = "fabs({0})"});
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string_view>

#include "ir/model.h"
#include "ops/interval.h"
#include "ops/op_registry.h"

namespace tenon {

// What a RangeRule sees: `in[i]` is the range of operand i.
struct OperandRanges {
  const Node& node;
  // Which of the node's results is asked about.
  size_t result;
  const std::function<Interval(const Value&)>& range_of;

  Interval operator[](size_t index) const { return range_of(*node.input(index)); }
  // For an operand that may be left out.
  Interval Or(size_t index, double absent) const {
    return node.input(index) ? (*this)[index] : Interval::Point(absent);
  }
  Interval Attr(std::string_view name) const { return Interval::Point(node.Float(name)); }
};

// Bounds a result, in exact arithmetic. Without one, it may be any value of its type.
struct RangeRule {
  std::function<Interval(const OperandRanges&)> range;
};

// Counts a node's operations. Without one, it costs what its decomposition does.
struct CostRule {
  std::function<Dim(const Node&)> flops;
};

// How the operator fares in 16 bits.
enum class PrecisionRole : std::uint8_t {
  kOther,       // Not known to be safe in 16 bits.
  kProduct,     // Sums of products: where 16 bits pay.
  kMoves,       // Each element of a result is one of an operand's.
  kArithmetic,  // Rounding its operands and its result does little harm.
  kBounds,      // The same, and the result is modest however large the operand.
  kGrows,       // The result needs more range or more digits than the operands.
  kSensitive,   // Small errors in an operand are large ones in the result.
  kAnyType,     // Cast, Shape and Size, which take the operand in whichever type it has.
};

// What the operator does to the noise in its operands.
enum class NoiseFlow : std::uint8_t {
  kSelects,   // An element may come from any operand, so the result is noisy if they all are.
  kMixes,     // One noisy operand makes the result noisy.
  kLayer,     // The same, and it sums products with what may be learned weights.
  kFlattens,  // It maps whole ranges to one value, such as 0 or 1, which is exact again.
};

// Where an error in an operand is magnified. Each reaches further back than the one before.
enum class ErrorGain : std::uint8_t {
  kNone,
  // At zero, or at the end of a domain. A value that cannot cancel to zero is safe.
  kPole,
  // At values that exact arithmetic may hit, and a noisy value only by chance.
  kThreshold,
  // In proportion to the value's size. A threshold for the last bits; steps for 16 bits.
  kCoordinate,
  // At every whole number, so some element of a large tensor is always near one. Even noisy values
  // are sensitive, back to the last layer.
  kSteps,
};

// Decides which nodes before this one must keep their rounding; see facts/sensitivity.h.
struct RoundingRule {
  NoiseFlow flow = NoiseFlow::kSelects;
  // Of the operands from `first_operand` on.
  ErrorGain gain = ErrorGain::kNone;
  size_t first_operand = 0;
};

// How the operator treats the axes of its first operand. It tells which Transposes and Reshapes may
// move across it, and where a batch may lie.
enum class AxisRole : std::uint8_t {
  kOther,
  // As ReduceSum, with the same operands and attributes.
  kReduces,
  // As Softmax: it keeps the shape, mixes elements only along `axis`, and may be given another.
  kNormalizesAxis,
  // As ArgMax and TopK: it mixes elements only along `axis`, which the results may lack.
  kAlongAxis,
  // As LayerNormalization: it mixes the axes from `axis` on. Any other operands are a scale and
  // then a bias, over those axes.
  kNormalizesFromAxis,
  // As Conv: the first axis is a batch, whose samples share the other operands.
  kPerSample,
};

// An element of an elementwise operator's result, as an expression of generated GPU code. It is in
// the operands {0} and {1}, and the attributes {2} and {3}. A third operand is combined with the
// result of the first two. The texts are not copied.
struct PointwiseFormula {
  // Each is empty if the operator does not take that kind of number.
  std::string_view real = {};
  std::string_view integer = {};
  std::array<const char*, 2> attributes = {};
  // It takes much more than a load does, so it is never computed twice.
  bool costly = false;
};

// Marks an operator of ops/math as one that can end a fused operator. It has vector code for the
// CPU, and a PointwiseFormula whose only attributes are `alpha` and then `beta`.
struct FusableActivation {};

// Marks an operator that only runs its one nested graph on its operands.
struct Grouping {};

// Marks tenon's definition of one of ONNX Runtime's own operators. A few of them are in the
// standard's domain. A plugin may replace such a definition, and its own has no mark.
struct ContribOp {
  static constexpr std::string_view kDomain = "com.microsoft";
};

// Marks a ContribOp whose schema allows float16, but not bfloat16.
struct LacksBFloat16 {};

inline AxisRole AxisRoleOf(const Node& node) {
  const auto* role = Def(node).Find<AxisRole>();
  return role ? *role : AxisRole::kOther;
}

// As `Find`, but a standard operator that is held in another meaning than the newest answers as the
// newest does. It suits the interfaces that are the same in every opset.
template <typename Interface>
const Interface* FindInAnyOpset(const Node& node) {
  const OpDef& def = Def(node);
  if (!def.domain.empty() || def.id == def.name) return def.Find<Interface>();
  const OpDef* newest = node.graph().model().ops().Find(
      def.name == "Upsample" ? std::string_view("Resize") : std::string_view(def.name));
  return newest ? newest->Find<Interface>() : nullptr;
}

}  // namespace tenon
