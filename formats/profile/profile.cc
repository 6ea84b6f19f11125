#include "formats/profile/profile.h"

#include <algorithm>
#include <iterator>

#include "support/errors.h"

namespace tenon {
namespace {

constexpr std::string_view kAspectNames[] = {"inputs",
                                             "rank",
                                             "spatial_rank",
                                             "batch",
                                             "spatial_size",
                                             "kernel",
                                             "dilation",
                                             "reduced_size",
                                             "reduced_axes",
                                             "depth",
                                             "attribute",
                                             "type",
                                             "equation",
                                             "absent",
                                             "constant",
                                             "uniform_dilation",
                                             "counts_padding",
                                             "last_axis",
                                             "pads_last_two_axes",
                                             "full_sequences",
                                             "indices_match_data",
                                             "indices_within_data",
                                             "range",
                                             "nonzero",
                                             "distinct_indices",
                                             "sorted_by_batch",
                                             "either",
                                             "operator",
                                             "opset",
                                             "types",
                                             "max_rank",
                                             "float_range"};
static_assert(std::size(kAspectNames) == static_cast<size_t>(Aspect::kFloatRange) + 1);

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
