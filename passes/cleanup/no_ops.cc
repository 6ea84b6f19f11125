// For each operator that can be a no-op, the test for it.
#include "passes/cleanup/no_ops.h"

#include <algorithm>
#include <limits>
#include <map>
#include <optional>

#include "ops/tensor/slicing.h"
#include "passes/cleanup/queries.h"
#include "rewrite/conditions.h"
#include "support/error.h"

namespace tenon::cleanup {
namespace {

bool HasOneOperand(const Node& node) { return node.inputs().size() == 1; }

bool HasOneResult(const Node& node) { return node.outputs().size() == 1; }

// For operators that can change their operand only by changing its shape.
bool KeepsShape(const Node& node) {
  return SameShape(node.input(0)->type(), node.output()->type());
}

bool KeepsElementType(const Node& node) {
  const DType from = node.input(0)->dtype();
  return from != DType::kUnknown && from == node.output()->dtype();
}

bool RepeatsOnce(const Node& node) {
  const int64_t rank = node.input(0)->rank();
  return KeepsShape(node) ||
         (rank >= 0 && rank == node.output()->rank() && WholeFill(node.input(1)) == 1);
}

bool KeepsAxisOrder(const Node& node) {
  const Ints permutation = node.IntsOr("perm", {});
  if (!permutation.empty()) return permutation == FirstAxes(std::ssize(permutation));
  return node.input(0)->rank() == 0 || node.input(0)->rank() == 1;
}

bool PadsNothing(const Node& node) { return WholeFill(node.input(1)) == 0; }

bool SlicesEverything(const Node& node) {
  const std::optional<std::vector<AxisSlice>> axes = ResolveSlice(node);
  return axes &&
         std::all_of(axes->begin(), axes->end(), [](const AxisSlice& axis) { return axis.whole; });
}

bool GathersInOrder(const Node& node) {
  const Tensor* indices = node.input(1)->constant();
  return indices && indices->rank() == 1 && KeepsShape(node) &&
         indices->ToInts() == FirstAxes(indices->size());
}

// A scale a little above 1 keeps the shape too, but moves the samples.
bool ResizesByOne(const Node& node) {
  if (node.String("coordinate_transformation_mode").starts_with("tf_")) return false;
  if (!node.input(3) || node.input(3)->type().ElementCount() == 0)
    return WholeFill(node.input(2)) == 1;
  return KeepsShape(node) && node.String("keep_aspect_ratio_policy") == "stretch";
}

bool PoolsOnePixel(const Node& node) {
  return AllAre(node, "kernel_shape", 1) && AllAre(node, "strides", 1) && AllAre(node, "pads", 0) &&
         (!node.output(1) || !node.output(1)->use_count());
}

bool ClipsNothing(const Node& node) {
  const DType dtype = node.input(0)->dtype();
  if (!IsComputable(dtype)) return false;
  // A cast takes the infinities to the ends of the 64-bit integers, which a double cannot name.
  const auto unbounded = [&](const Value* bound, double infinity, double end) {
    // A float's bound that is left out is finite, and so clips an infinity.
    if (!bound) return !IsFloat(dtype);
    const Tensor* tensor = bound->constant();
    const double expected = IsFloat(dtype) || BitWidth(dtype) == 64 ? infinity : end;
    return tensor && tensor->size() == 1 &&
           tensor->Reshaped({}) == Tensor::Scalar(dtype, IsSigned(dtype) || end > 0 ? expected : 0);
  };
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  return unbounded(node.input(1), -kInfinity, Lowest(dtype)) &&
         unbounded(node.input(2), kInfinity, Highest(dtype));
}

bool HasSlopeOne(const Node& node) { return node.Float("alpha") == 1; }

bool HasBlocksOfOne(const Node& node) { return node.Int("blocksize") == 1; }

using Tests = std::map<std::string_view, bool (*)(const Node&)>;

const Tests& NoOpTests() {
  static const Tests kTests = {
      {"AveragePool", PoolsOnePixel}, {"Cast", KeepsElementType},
      {"CastLike", KeepsElementType}, {"Clip", ClipsNothing},
      {"Concat", HasOneOperand},      {"DepthToSpace", HasBlocksOfOne},
      {"Expand", RepeatsOnce},        {"Flatten", KeepsShape},
      {"Gather", GathersInOrder},     {"GlobalAveragePool", KeepsShape},
      {"GlobalMaxPool", KeepsShape},  {"LeakyRelu", HasSlopeOne},
      {"Max", HasOneOperand},         {"MaxPool", PoolsOnePixel},
      {"Mean", HasOneOperand},        {"Min", HasOneOperand},
      {"Pad", PadsNothing},           {"ReduceMax", KeepsShape},
      {"ReduceMean", KeepsShape},     {"ReduceMin", KeepsShape},
      {"ReduceProd", KeepsShape},     {"ReduceSum", KeepsShape},
      {"Reshape", KeepsShape},        {"Resize", ResizesByOne},
      {"Slice", SlicesEverything},    {"SpaceToDepth", HasBlocksOfOne},
      {"Split", HasOneResult},        {"Squeeze", KeepsShape},
      {"Sum", HasOneOperand},         {"Tile", RepeatsOnce},
      {"Transpose", KeepsAxisOrder},  {"Unsqueeze", KeepsShape},
  };
  return kTests;
}

}  // namespace

std::vector<std::string> PossibleNoOps() {
  std::vector<std::string> ops;
  for (const auto& [op, test] : NoOpTests()) ops.emplace_back(op);
  return ops;
}

bool ReturnsItsOperand(const Node& node) {
  try {
    return NoOpTests().at(node.op().id)(node);
  } catch (const Error&) {
    // The node is in a branch that does not suit these inputs.
    return false;
  }
}

}  // namespace tenon::cleanup
