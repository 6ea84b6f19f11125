// What an accelerator accepts, as data. docs/accelerators.md describes the file format.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/attribute.h"
#include "ir/dtype.h"

namespace tenon {

// The numbers from `low` to `high`.
struct Bounds {
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();
  bool excludes_high = false;

  // False for NaN.
  bool Holds(double x) const { return x >= low && (excludes_high ? x < high : x <= high); }
  bool Holds(const Bounds& other) const { return Holds(other.low) && Holds(other.high); }
};

// "[-1, 1)".
std::string ToString(const Bounds& bounds);

enum class LimitKind : std::uint8_t {
  kForm,   // Attributes, ranks, sizes, constant operands: decided by the graph.
  kRange,  // An interval that the values must stay in.
  kData,   // Another property of the values.
};

// What a limit is on. A profile spells kReducedSize as "reduced_size".
enum class Aspect : std::uint8_t {
  // Whole numbers, each of which must lie in `bounds`, be a multiple of `multiple_of` and, if there
  // are any, be among `numbers`.
  kInputs,          // How many operands there are.
  kOutputs,         // How many results there are, up to the last that is used.
  kRank,            // Of the operand.
  kSpatialRank,     // The rank less 2. For Resize, infinite if it changes the first two axes.
  kBatch,           // The size of axis 0.
  kSpatialSize,     // The size of each axis after the first two.
  kChannels,        // The size of axis 1; for a matrix product, that of the summed axis.
  kOutputChannels,  // The size of the result's axis 1; for MatMul, that of its last.
  kKernel,          // The window's size along each axis.
  kDilation,
  kReducedSize,  // The product of the sizes of the axes that are reduced, normalised or scanned.
  kReducedAxes,  // How many of those there are.
  kResizedAxes,  // How many axes Resize has from the first that it changes on.
  kDepth,        // The size of OneHot's new axis.

  kAttribute,   // `attribute`, or each entry of it, is among `choices` or `numbers`.
  kType,        // The operand's is among `types`.
  kResultType,  // The first result's is among `types`.
  kEquation,    // Einsum's is among `choices`, up to the choice of letters.
  kAbsent,      // The operand is left out.
  kConstant,    // The operand is a constant, and its elements are among `numbers` if there are any.
  kFromShapes,  // The operand is computed from constants and the shapes of tensors alone.
  kReturned,    // The first result is an output, which no node reads.
  kUniformDilation,
  kCountsPadding,      // AveragePool counts its padding, or has none.
  kWindowsInData,      // `ceil_mode` would add no window that starts beyond the data.
  kLastAxis,           // The attribute `axis` names the last.
  kPadsLastTwoAxes,    // Pad leaves the others as they are.
  kFullSequences,      // ReverseSequence's lengths are constant, and those of the time axis.
  kIndicesMatchData,   // Off `axis`, operand 1 has the sizes of operand 0.
  kIndicesWithinData,  // Operand 1 is no larger than operand 0, along any axis.

  // Of the scales and zero points around a node in a QDQ group.
  kSymmetric,  // The zero point is 0 or, for an unsigned type, the middle of its range.
  kPerTensor,  // There is one scale, and not one for each channel or block.
  kSameScale,  // The result has the scale and zero point of the operands that are not constants.

  kRange,  // The operand's elements lie in `bounds`.

  kNonzero,
  kDistinctIndices,  // A scatter writes no element twice.
  kSortedByBatch,    // Regions of interest ascend by batch index.

  kEither,  // All the limits of one of the `alternatives` hold.

  // These follow from the profile as a whole, and are never written on an operator.
  kOperator,       // The operator is not listed.
  kOpset,          // No opset of the profile's can express the node.
  kAnyType,        // An operand's or result's type is not among Profile::types.
  kAnyRank,        // An operand's or result's rank is above Profile::max_rank.
  kFloatRange,     // A finite value overflows Profile::float_type.
  kQuantized,      // The chip computes only on integers, and the node is in no QDQ group.
  kQuantizedType,  // The integers of its group are not of the types in Profile::quantized.
  kFused,          // The nodes of its group are none of the patterns in Profile::quantized.

  // Limits on form that suit the parsers of particular compilers.
  kFixedShape,     // None of the operand's sizes is dynamic.
  kEvenSize,       // If its sizes are fixed, the operand has an even number of elements.
  kPlainEquation,  // Einsum's has no capitals, and its ellipses stand for equally many axes.
  kExplicitAxes,   // Slice lists its axes, or has bounds for all.
};

std::string_view ToString(Aspect aspect);
std::string_view ToString(LimitKind kind);
LimitKind KindOf(Aspect aspect);
// Whether a limit of that aspect means anything for `op`.
bool Applies(Aspect aspect, std::string_view op);

struct Limit {
  Aspect aspect = Aspect::kOperator;
  // If empty: every operand for kRange and the limits on scales, and otherwise the first.
  std::optional<size_t> operand = {};
  // For whole numbers they are inclusive: "below 128" is held as `high` 127.
  Bounds bounds = {};
  std::vector<double> numbers = {};
  std::string attribute = {};
  std::vector<Attribute> choices = {};
  std::vector<DType> types = {};
  std::vector<std::vector<Limit>> alternatives = {};
  int64_t multiple_of = 1;
};

using Limits = std::vector<Limit>;

// An operator of the chip's own, which has no spelling in ONNX.
struct OwnOperator {
  // The ONNX operator that does its job, whose operands the limits refer to; may be empty.
  std::string like = {};
  Limits limits = {};
};

// The length of the longest fused pattern.
inline constexpr size_t kMaxFusedOperators = 8;

// A chip that computes only on quantised tensors.
struct QuantizedScheme {
  // The integer types that it takes, of which the first is preferred. Neither is empty.
  std::vector<DType> activations;
  std::vector<DType> weights;
  // Whether zero points must be 0 or, for an unsigned type, the middle of its range.
  bool symmetric_activations = false;
  bool symmetric_weights = false;
  // Whether a weight may have a scale for each output channel. An activation never may.
  bool per_channel = true;
  // The chains of operators that it computes with no rounding in between: {"Conv", "Add", "Relu"}.
  std::vector<std::vector<std::string>> fused = {};
};

// What a vendor's compiler has refused in one job, beyond what the profile's file says.
struct CompilerRefusal {
  enum class Remedy : std::uint8_t {
    kLegalize,  // Or else the host.
    kHost,
    kCut,  // It is refused only together with earlier nodes, so a new part starts at it.
  };

  Remedy remedy = Remedy::kHost;
  std::string words = {};
};

struct Profile {
  std::string name;
  // Where the facts come from, with the version.
  std::string source;
  // What the chip computes every float tensor in; kUnknown if it keeps each tensor's own type.
  DType float_type = DType::kUnknown;
  // Of the tensors that it takes; empty for all. Constants of int64, such as axes, are exempt.
  std::vector<DType> types;
  std::optional<int64_t> max_rank;
  // The opsets that its compiler reads.
  int64_t min_opset = 0;
  int64_t max_opset = 0;
  std::optional<int64_t> max_ir_version;
  // By ONNX name; outside the standard domain, by "domain.Name".
  std::map<std::string, Limits, std::less<>> operators;
  std::map<std::string, OwnOperator, std::less<>> own_operators;
  // If set, the chip computes only QDQ groups, and its parts take and give integers.
  std::optional<QuantizedScheme> quantized;
  // By the keys of backends/accelerator/refusals.h. No file has them.
  std::map<std::string, CompilerRefusal> refusals;

  bool Has(std::string_view op) const { return operators.contains(op); }
  // Whether `op` is part of a fused pattern, where it need not be listed.
  bool Fuses(std::string_view op) const;
  bool Takes(DType dtype) const;
  // The first limit of that aspect which `op` has on `operand`, also inside a kEither; else null.
  const Limit* Find(std::string_view op, Aspect aspect, size_t operand = 0) const;
  // Of that limit; unbounded if there is none. `BoundsOf("Conv", Aspect::kKernel).high` may be 9.
  Bounds BoundsOf(std::string_view op, Aspect aspect, size_t operand = 0) const;
};

}  // namespace tenon
