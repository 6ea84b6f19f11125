#include "backends/accelerator/measures.h"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <numeric>

#include "ops/math/reduce_ops.h"
#include "ops/op_def.h"
#include "ops/type_context.h"
#include "support/make_error.h"

namespace tenon::accelerator {
namespace {

Dim RankOf(const Value& value) { return value.rank() < 0 ? Dim() : Dim(value.rank()); }

Dims SpatialSizes(const Value& value) {
  if (value.rank() < 0) return {Dim()};
  const Dims& shape = *value.type().shape;
  return {shape.begin() + std::min<int64_t>(2, value.rank()), shape.end()};
}

Dims Kernel(const Node& node) {
  if (const Attribute* given = node.FindAttr("kernel_shape")) return ToDims(given->AsInts());
  return SpatialSizes(*node.input(node.Is("QLinearConv") ? 3 : 1));
}

Ints AxesFrom(int64_t first, int64_t rank) {
  Ints axes(std::max<int64_t>(rank - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

// Empty if they are not known.
std::optional<Ints> ReducedAxes(const Node& node) {
  const std::string& op = node.op().name;
  const int64_t rank = node.input(0)->rank();
  if (op.starts_with("Reduce") || op == "CumSum") {
    const std::optional<Dims> given = node.input(1) ? KnownElements(*node.input(1)) : Dims();
    const std::optional<Ints> listed = given ? ToNumbers(*given) : std::nullopt;
    if (!listed || op == "CumSum") return listed;
    if (rank < 0) return std::nullopt;
    const std::vector<bool> reduced = math::ReducedAxes(node, *listed, rank);
    Ints axes = AxesFrom(0, rank);
    std::erase_if(axes, [&](int64_t axis) { return !reduced[axis]; });
    return axes;
  }
  if (op == "MeanVarianceNormalization") return node.Attr("axes").AsInts();
  const bool spatial = op.starts_with("Global") || op == "InstanceNormalization";
  // The old Softmax and its kin flatten the axes from `axis` on.
  const bool trailing = op == "LayerNormalization" || op == "RMSNormalization" || !node.Is(op);
  if (!spatial && !trailing) return Ints{node.Int("axis")};
  if (rank < 0) return std::nullopt;
  return AxesFrom(spatial ? 2 : NormalizeAxis(node.Int("axis"), rank), rank);
}

Dim ReducedSize(const Node& node) {
  const std::optional<Ints> axes = ReducedAxes(node);
  if (!axes) return {};
  Dim size = 1;
  for (const int64_t axis : *axes) size = size * node.input(0)->dim(axis);
  return size;
}

// An axis counts as resized unless it provably is not.
Dim ResizedAxes(const Node& node) {
  const Value &x = *node.input(0), &y = *node.output();
  int64_t kept = 0;
  while (kept < x.rank() && x.dim(kept) == y.dim(kept)) ++kept;
  return RankOf(x) - kept;
}

Dims UsedOutputs(const Node& node) {
  auto count = std::ssize(node.outputs());
  while (count > 1 && node.output(count - 1)->use_count() == 0) --count;
  return {count};
}

bool IsMatMul(const Node& node) { return node.op().name.find("MatMul") != std::string::npos; }

// A tensor without that axis has no channels to bound.
Dims SizeAlong(const Value& value, int64_t axis) {
  if (value.rank() < 0) return {Dim()};
  return axis >= 0 && axis < value.rank() ? Dims{value.dim(axis)} : Dims();
}

// An elementwise node broadcasts its operands, and Concat has several that count.
Dims Channels(const Node& node) {
  if (Has(node, Trait::kElementwise)) return SizeAlong(*node.output(), 1);
  Dims sizes;
  for (const Value* input : node.Is("Concat") ? node.inputs() : Values{node.input(0)})
    llvm::append_range(sizes, SizeAlong(*input, ChannelAxis(node)));
  return sizes;
}

}  // namespace

bool Allows(const Limit& limit, int64_t number) {
  const auto x = static_cast<double>(number);
  return limit.bounds.Holds(x) && number % limit.multiple_of == 0 &&
         (limit.numbers.empty() || llvm::is_contained(limit.numbers, x));
}

int64_t ChannelAxis(const Node& node) {
  if (IsMatMul(node)) return node.input(0)->rank() - 1;
  return node.Is("Gemm") && node.Int("transA") != 0 ? 0 : 1;
}

int64_t OutputChannelAxis(const Node& node) {
  return IsMatMul(node) ? node.output()->rank() - 1 : 1;
}

int64_t OutputAxisOfWeights(const Node& product) {
  if (product.Is("Gemm")) return product.Int("transB") != 0 ? 0 : 1;
  if (product.Is("MatMul")) return product.input(1)->rank() - 1;
  return product.Is("Conv") ? 0 : 1;
}

Dims Measure(const Limit& limit, const Node& node) {
  if (limit.aspect == Aspect::kInputs)
    return {std::ranges::count_if(node.inputs(), [](const Value* input) { return input; })};
  if (limit.aspect == Aspect::kOutputs) return UsedOutputs(node);
  const Value* operand = node.input(limit.operand.value_or(0));
  if (!operand) return {};
  switch (limit.aspect) {
    case Aspect::kRank:
      return {RankOf(*operand)};
    case Aspect::kSpatialRank:
      if (node.FindAttr("kernel_shape")) return {std::ssize(Kernel(node))};
      return {RankOf(*operand) - 2};
    case Aspect::kBatch:
      return {operand->dim(0)};
    case Aspect::kSpatialSize:
      return SpatialSizes(*operand);
    case Aspect::kChannels:
      return Channels(node);
    case Aspect::kOutputChannels:
      return SizeAlong(*node.output(), OutputChannelAxis(node));
    case Aspect::kKernel:
      return Kernel(node);
    case Aspect::kDilation:
      return ToDims(node.IntsOr("dilations", {1}));
    case Aspect::kResizedAxes:
      return {ResizedAxes(node)};
    case Aspect::kReducedSize:
      return {ReducedSize(node)};
    case Aspect::kReducedAxes: {
      const std::optional<Ints> axes = ReducedAxes(node);
      return {axes ? Dim(std::ssize(*axes)) : Dim()};
    }
    default:
      TENON_CHECK(limit.aspect == Aspect::kDepth);
      return {node.output()->dim(node.Int("axis"))};
  }
}

std::string_view NameOfMeasure(Aspect aspect) {
  // In the order of Aspect.
  constexpr std::string_view kNames[] = {"number of inputs",
                                         "number of outputs",
                                         "rank",
                                         "number of spatial axes",
                                         "batch size",
                                         "spatial size",
                                         "number of channels",
                                         "number of output channels",
                                         "kernel size",
                                         "dilation",
                                         "reduced size",
                                         "number of reduced axes",
                                         "number of axes from the first resized one on",
                                         "depth"};
  static_assert(std::size(kNames) == static_cast<size_t>(Aspect::kDepth) + 1);
  return kNames[static_cast<size_t>(aspect)];
}

std::optional<Dims> KnownElements(const Value& value) {
  if (value.constant()) return ToDims(value.constant()->ToInts());
  return value.type().elements;
}

}  // namespace tenon::accelerator
