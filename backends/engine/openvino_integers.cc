// OpenVINO holds an int64 in 32 bits, saturates where smaller integers should wrap around, and
// computes some operators on integers in float32. A node goes to it only if the ranges of its
// values show that none of this matters.
//
// The ranges rest on two premises. The model's int64 inputs fit in 32 bits, which OpenVinoModel
// checks on each run. And arithmetic on the sizes of tensors gives numbers such as sizes are.
#include <llvm/ADT/STLExtras.h>

#include <initializer_list>
#include <optional>
#include <string_view>

#include "backends/engine/engine_limits.h"
#include "facts/ranges.h"
#include "ops/op_def.h"
#include "support/make_error.h"

namespace tenon {
namespace {

// What stands for a size that is not known. It leaves room for sums of sizes and for small factors.
constexpr int64_t kNominalSize = int64_t{1} << 20;
// Up to here float32 holds every integer.
constexpr double kLargestExactFloat = 0x1p24;

bool IsOneOf(const Node& node, std::initializer_list<std::string_view> ops) {
  return llvm::is_contained(ops, node.op().id);
}

// Empty if some element is not known, or is a size times a factor that no size has.
std::optional<Interval> RangeOfSizes(const Dims& elements) {
  std::optional<Interval> hull;
  for (const Dim& element : elements) {
    const Dim factor = element.Substitute([](const std::string&) { return Dim(1); });
    if (!factor.IsNumber()) return std::nullopt;
    Interval range = Interval::Point(static_cast<double>(factor.number()));
    if (!element.IsNumber()) {
      if (range.Magnitude() > kNominalSize) return std::nullopt;
      range = Interval::Around0(kNominalSize);
      if (element.LowerBound() >= 0) range.low = 0;
    }
    hull = hull ? Hull(*hull, range) : range;
  }
  return hull;
}

bool IsSizeOrPosition(const Value& value) {
  const Node* const producer = value.producer();
  if (!producer) {
    const Node* const owner = value.graph()->parent();
    return owner && owner->Is("Loop") && value.index() == 0;
  }
  return IsOneOf(*producer, {"ArgMax", "ArgMin", "NonMaxSuppression", "NonZero", "SequenceLength",
                             "Shape", "Size"}) ||
         (value.index() > 0 && IsOneOf(*producer, {"MaxPool", "TopK", "Unique"}));
}

std::optional<Interval> Premise(const Value& value) {
  if (!IsInteger(value.dtype())) return std::nullopt;
  if (const std::optional<Dims>& elements = value.type().elements) {
    if (const std::optional<Interval> range = RangeOfSizes(*elements)) return range;
  }
  if (value.dtype() != DType::kInt64) return std::nullopt;
  if (IsSizeOrPosition(value)) return Interval{0, kNominalSize};
  if (value.IsInput() && !value.graph()->parent()) return Interval::Of(DType::kInt32);
  return std::nullopt;
}

// Whether the model fails anyway if that operand does not fit in 32 bits.
bool IsIndexOrShape(const Node& node, size_t operand) {
  if (node.Is("ConstantOfShape")) return true;
  if (node.Is("Resize")) return operand == 3;
  return operand == 1 &&
         IsOneOf(node, {"Expand", "Gather", "GatherElements", "GatherND", "Pad", "Reshape",
                        "ScatterElements", "ScatterND", "Split", "Tile"});
}

// OpenVINO clamps a constant, and a bound past the end is as good in 32 bits.
bool IsConstantBound(const Node& node, size_t operand) {
  return node.Is("Slice") && operand > 0 && node.input(operand)->constant();
}

bool ComputesInFloat(const Node& node) {
  return node.op().id.starts_with("Reduce") ||
         IsOneOf(node, {"Div", "Einsum", "Gemm", "MatMul", "Mod", "PRelu", "Pow", "Relu"});
}

bool MayWrapAround(const Node& node) {
  return ComputesInFloat(node) ||
         IsOneOf(node, {"Abs", "Add", "BitShift", "CumSum", "Mul", "Neg", "Sub", "Sum"});
}

// The operands and results whose values count.
Values IntegersOf(const Node& node) {
  Values values;
  for (const auto& [index, operand] : llvm::enumerate(node.inputs())) {
    if (operand && !IsIndexOrShape(node, index) && !IsConstantBound(node, index))
      values.push_back(operand);
  }
  llvm::append_range(values, node.outputs());
  for (const std::unique_ptr<Graph>& body : node.bodies())
    llvm::append_range(values, body->outputs());
  std::erase_if(values, [](const Value* value) {
    return value->use_count() == 0 || !IsInteger(value->dtype());
  });
  return values;
}

}  // namespace

NodeJudge OpenVinoIntegerJudge() {
  return [range_of = RangesGiven(Premise)](const Node& node) {
    for (const Value* value : IntegersOf(node)) {
      const DType dtype = value->dtype();
      const auto refuse = [&](const char* fault) {
        return Verdict::No(Format("OpenVINO {}, and '{}' may not fit", fault, value->name()));
      };
      if (dtype == DType::kInt64 && !Interval::Of(DType::kInt32).Contains(range_of(*value)))
        return refuse("computes integers in 32 bits");
      if (BitWidth(dtype) >= 32 && ComputesInFloat(node) &&
          range_of(*value).Magnitude() > kLargestExactFloat) {
        return refuse("computes it in float32");
      }
      // A result that may wrap around has the whole range of its type.
      if (BitWidth(dtype) < 32 && value->producer() == &node && MayWrapAround(node) &&
          range_of(*value) == Interval::Of(dtype)) {
        return refuse("does not let small integers wrap around");
      }
    }
    return Verdict(true);
  };
}

}  // namespace tenon
