#include "formats/profile/profile.h"

#include <algorithm>
#include <iterator>

#include "support/make_error.h"

namespace tenon {
namespace {

constexpr std::string_view kAspectNames[] = {"inputs",
                                             "outputs",
                                             "rank",
                                             "spatial_rank",
                                             "batch",
                                             "spatial_size",
                                             "channels",
                                             "output_channels",
                                             "kernel",
                                             "dilation",
                                             "reduced_size",
                                             "reduced_axes",
                                             "resized_axes",
                                             "depth",
                                             "attribute",
                                             "type",
                                             "result_type",
                                             "equation",
                                             "absent",
                                             "constant",
                                             "from_shapes",
                                             "returned",
                                             "uniform_dilation",
                                             "counts_padding",
                                             "windows_in_data",
                                             "last_axis",
                                             "pads_last_two_axes",
                                             "full_sequences",
                                             "indices_match_data",
                                             "indices_within_data",
                                             "symmetric",
                                             "per_tensor",
                                             "same_scale",
                                             "range",
                                             "nonzero",
                                             "distinct_indices",
                                             "sorted_by_batch",
                                             "either",
                                             "operator",
                                             "opset",
                                             "types",
                                             "max_rank",
                                             "float_range",
                                             "quantized",
                                             "quantized_type",
                                             "fused",
                                             "fixed_shape",
                                             "even_size",
                                             "plain_equation",
                                             "explicit_axes"};
static_assert(std::size(kAspectNames) == static_cast<size_t>(Aspect::kExplicitAxes) + 1);

const Limit* FindAmong(const Limits& limits, Aspect aspect, size_t operand) {
  for (const Limit& limit : limits) {
    const size_t meant = limit.operand.value_or(aspect == Aspect::kRange ? operand : 0);
    if (limit.aspect == aspect && meant == operand) return &limit;
    for (const Limits& alternative : limit.alternatives) {
      if (const Limit* found = FindAmong(alternative, aspect, operand)) return found;
    }
  }
  return nullptr;
}

}  // namespace

std::string ToString(const Bounds& bounds) {
  return Format("[{:g}, {:g}{}", bounds.low, bounds.high, bounds.excludes_high ? ')' : ']');
}

std::string_view ToString(Aspect aspect) { return kAspectNames[static_cast<size_t>(aspect)]; }

std::string_view ToString(LimitKind kind) {
  if (kind == LimitKind::kForm) return "form";
  return kind == LimitKind::kRange ? "range" : "data";
}

LimitKind KindOf(Aspect aspect) {
  if (aspect == Aspect::kRange || aspect == Aspect::kFloatRange) return LimitKind::kRange;
  const bool data = aspect >= Aspect::kNonzero && aspect <= Aspect::kSortedByBatch;
  return data ? LimitKind::kData : LimitKind::kForm;
}

bool Applies(Aspect aspect, std::string_view op) {
  const auto among = [&](std::initializer_list<std::string_view> ops) {
    return std::ranges::find(ops, op) != ops.end();
  };
  switch (aspect) {
    case Aspect::kKernel:
    case Aspect::kDilation:
    case Aspect::kUniformDilation:
      return among({"Conv", "ConvInteger", "ConvTranspose", "DeformConv", "QLinearConv",
                    "AveragePool", "LpPool", "MaxPool", "MaxUnpool"});
    case Aspect::kReducedSize:
    case Aspect::kReducedAxes:
      return op.starts_with("Reduce") || op.starts_with("Global") ||
             among({"ArgMax", "ArgMin", "CumSum", "Hardmax", "InstanceNormalization",
                    "LayerNormalization", "LogSoftmax", "LpNormalization",
                    "MeanVarianceNormalization", "RMSNormalization", "Softmax", "TopK"});
    case Aspect::kResizedAxes:
      return op == "Resize";
    case Aspect::kWindowsInData:
      return among({"AveragePool", "LpPool", "MaxPool"});
    case Aspect::kDepth:
      return op == "OneHot";
    case Aspect::kEquation:
    case Aspect::kPlainEquation:
      return op == "Einsum";
    case Aspect::kExplicitAxes:
      return op == "Slice";
    case Aspect::kCountsPadding:
      return op == "AveragePool";
    case Aspect::kPadsLastTwoAxes:
      return op == "Pad";
    case Aspect::kFullSequences:
      return op == "ReverseSequence";
    case Aspect::kIndicesMatchData:
    case Aspect::kIndicesWithinData:
      return among({"GatherElements", "Scatter", "ScatterElements"});
    case Aspect::kDistinctIndices:
      return among({"Scatter", "ScatterElements", "ScatterND"});
    case Aspect::kSortedByBatch:
      return among({"MaxRoiPool", "RoiAlign"});
    default:
      return true;
  }
}

bool Profile::Fuses(std::string_view op) const {
  return quantized && std::ranges::any_of(quantized->fused, [&](const auto& chain) {
           return std::ranges::find(chain, op) != chain.end();
         });
}

bool Profile::Takes(DType dtype) const {
  return types.empty() || std::ranges::find(types, dtype) != types.end();
}

const Limit* Profile::Find(std::string_view op, Aspect aspect, size_t operand) const {
  const auto found = operators.find(op);
  return found == operators.end() ? nullptr : FindAmong(found->second, aspect, operand);
}

Bounds Profile::BoundsOf(std::string_view op, Aspect aspect, size_t operand) const {
  const Limit* limit = Find(op, aspect, operand);
  return limit ? limit->bounds : Bounds();
}

}  // namespace tenon
