// The sizes and scales of a Resize.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numeric>
#include <optional>

#include "ops/nn/definitions.h"
#include "ops/nn/resize.h"
#include "support/make_error.h"

namespace tenon {
namespace {

enum class Policy : std::uint8_t { kStretch, kNotLarger, kNotSmaller };

Policy ReadPolicy(const Node& node) {
  return static_cast<Policy>(
      nn::Choice(node, "keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"}));
}

bool Crops(const Node& node) {
  return node.String("coordinate_transformation_mode") == "tf_crop_and_resize";
}

// The axes that `roi`, `scales` and `sizes` speak of.
Ints ListedAxes(const Node& node, int64_t rank) {
  Ints axes = node.IntsOr("axes", {});
  if (axes.empty()) {
    axes.resize(rank);
    std::iota(axes.begin(), axes.end(), 0);
  }
  std::vector<bool> seen(rank);
  for (int64_t& axis : axes) {
    axis = NormalizeAxis(axis, rank);
    if (seen[axis]) throw InvalidArgument("'axes' names axis {} twice", axis);
    seen[axis] = true;
  }
  return axes;
}

int64_t ToSize(float size) {
  if (!(size < 0x1p62F)) throw InvalidArgument("the result would have a size of {}", size);
  return static_cast<int64_t>(size);
}

// floor(size * scale). A scale of a whole number of sixteenths is applied exactly, symbols and all.
Dim ScaledSize(const Dim& size, float scale) {
  if (!(scale > 0 && std::isfinite(scale))) {
    throw InvalidArgument("a scale must be positive and finite, not {}", scale);
  }
  for (int64_t denominator = 1; denominator <= 16; denominator *= 2) {
    const float numerator = scale * static_cast<float>(denominator);
    if (numerator != std::floor(numerator)) continue;
    const Dim scaled = FloorDiv(size * ToSize(numerator), denominator);
    if (scaled.IsKnown()) return scaled;
  }
  return size.IsNumber() ? ToSize(static_cast<float>(size.number()) * scale) : Dim();
}

void FitSizes(const Node& node, const Ints& listed, const Ints& sizes,
              std::vector<ResizeAxis>& axes) {
  const Policy policy = ReadPolicy(node);
  std::optional<float> common;
  for (size_t i = 0; i < listed.size(); ++i) {
    ResizeAxis& axis = axes[listed[i]];
    axis.output = sizes[i];
    if (axis.input == 0) continue;
    axis.scale = static_cast<float>(axis.output) / static_cast<float>(axis.input);
    if (!common || (policy == Policy::kNotLarger) == (axis.scale < *common)) common = axis.scale;
  }
  if (policy == Policy::kStretch) return;
  for (const int64_t index : listed) {
    ResizeAxis& axis = axes[index];
    axis.scale = common.value_or(1);
    axis.output = ToSize(std::round(axis.scale * static_cast<float>(axis.input)));
  }
}

// Old models pass an empty tensor for an operand that they leave out.
bool MayBeGiven(const TypeContext& context, size_t input) {
  return context.Has(input) && context.In(input).ElementCount() != 0;
}

bool IsGiven(const TypeContext& context, size_t input) {
  return context.Has(input) && ProvablyDifferent(context.In(input).ElementCount(), 0);
}

// The result's sizes along the listed axes, whose sizes in the input are `x`.
Dims SizesFromScales(const TypeContext& context, const Dims& x) {
  nn::MatchShape(context, 2, "the scales", {static_cast<int64_t>(x.size())});
  Dims y(x.size());
  const Tensor* scales = context.Constant(2);
  for (size_t i = 0; scales && i < x.size(); ++i) {
    y[i] = ScaledSize(x[i], static_cast<float>(scales->DoubleAt(static_cast<int64_t>(i))));
  }
  return y;
}

Dims SizesFromSizes(const TypeContext& context, const Dims& x) {
  nn::MatchShape(context, 3, "the sizes", {static_cast<int64_t>(x.size())});
  Dims y = context.Elements(3).value_or(Dims(x.size()));
  nn::CheckSizes(y, "the sizes");
  if (ReadPolicy(context.node()) == Policy::kStretch) return y;

  const std::optional<Ints> inputs = ToNumbers(x);
  const std::optional<Ints> sizes = ToNumbers(y);
  if (!inputs || !sizes) return Dims(x.size());
  std::vector<ResizeAxis> axes;
  Ints listed;
  for (const int64_t input : *inputs) {
    listed.push_back(static_cast<int64_t>(axes.size()));
    axes.push_back({.input = input});
  }
  FitSizes(context.node(), listed, *sizes, axes);
  for (size_t i = 0; i < y.size(); ++i) y[i] = axes[i].output;
  return y;
}

// The input's rank, which an operand that lists every axis also tells; -1 if unknown.
int64_t ResizeRank(const TypeContext& context) {
  if (context.In(0).HasRank()) return context.In(0).rank();
  if (!context.node().IntsOr("axes", {}).empty()) return -1;
  for (const size_t input : {2, 3}) {
    const Dim length = IsGiven(context, input) ? context.In(input).dim(0) : Dim();
    if (length.IsNumber() && length.number() <= kMaxTrackedElements) return length.number();
  }
  return -1;
}

}  // namespace

std::vector<ResizeAxis> ResizeAxes(const Node& node, const Ints& x, const Tensor* roi,
                                   const Tensor* scales, const Tensor* sizes) {
  std::vector<ResizeAxis> axes;
  axes.reserve(x.size());
  for (const int64_t size : x) axes.push_back({.input = size, .output = size});
  const Ints listed = ListedAxes(node, static_cast<int64_t>(x.size()));
  const auto count = static_cast<int64_t>(listed.size());
  const bool by_sizes = sizes && sizes->size() > 0;
  if (by_sizes) FitSizes(node, listed, sizes->ToInts(), axes);
  for (int64_t i = 0; i < count; ++i) {
    ResizeAxis& axis = axes[listed[i]];
    if (!by_sizes) {
      axis.scale = static_cast<float>(scales->DoubleAt(i));
      axis.output = ScaledSize(axis.input, axis.scale).number();
    }
    if (Crops(node) && roi && roi->size() > 0) {
      axis.roi_start = static_cast<float>(roi->DoubleAt(i));
      axis.roi_end = static_cast<float>(roi->DoubleAt(count + i));
    }
  }
  if (std::all_of(axes.begin(), axes.end(), [](const auto& a) { return a.input == a.output; })) {
    for (ResizeAxis& axis : axes) axis = {.input = axis.input, .output = axis.input};
  }
  return axes;
}

bool ResizeDispute(const Node& node, Type& result) {
  const Type& x = node.input(0)->type();
  if (!x.HasRank()) return false;
  const Ints listed = ListedAxes(node, x.rank());
  const auto count = static_cast<int64_t>(listed.size());
  const auto constant = [&](size_t input, int64_t size) {
    const Tensor* tensor = node.input(input) ? node.input(input)->constant() : nullptr;
    return tensor && tensor->size() == size ? tensor : nullptr;
  };
  const Tensor* roi = Crops(node) ? constant(1, 2 * count) : nullptr;
  const Tensor* scales = constant(2, count);
  const Tensor* sizes = constant(3, count);
  bool disputed = false;
  bool keeps_shape = true;
  bool stretches = false;
  for (int64_t i = 0; i < count && (scales || sizes); ++i) {
    const Dim input = x.dim(listed[i]);
    const double scale = scales ? scales->DoubleAt(i) : 1;
    const Dim output = scales ? ScaledSize(input, static_cast<float>(scale)) : sizes->IntAt(i);
    keeps_shape &= output == input;
    stretches |= scale != 1;
    disputed |= roi && output == input && scale == 1 &&
                (roi->DoubleAt(i) != 0 || roi->DoubleAt(count + i) != 1);
    if (scales && input.IsNumber() && output.IsNumber() &&
        static_cast<double>(input.number()) * scale < static_cast<double>(output.number())) {
      disputed = true;
      if (result.HasRank()) (*result.shape)[listed[i]] = Dim();
    }
  }
  return disputed || (keeps_shape && stretches);
}

void ResizeRule(TypeContext& context) {
  const Node& node = context.node();
  ResizeTapsAlong(node, {});  // Checks the attributes that name a mode.
  ReadPolicy(node);
  nn::CheckDType(context, 2, "the scales", {DType::kFloat32});
  nn::CheckDType(context, 3, "the sizes", {DType::kInt64});
  if ((IsGiven(context, 2) && IsGiven(context, 3)) ||
      (!MayBeGiven(context, 2) && !MayBeGiven(context, 3))) {
    throw InvalidArgument("exactly one of the scales and the sizes must be given");
  }
  const DType dtype = context.In(0).dtype;
  const int64_t rank = ResizeRank(context);
  if (rank < 0) return context.SetTensor(0, dtype, std::nullopt);

  Dims shape = nn::MatchShape(context, 0, "the input", Dims(rank));
  const Ints listed = ListedAxes(node, rank);
  if (Crops(node) && MayBeGiven(context, 1)) {
    nn::MatchShape(context, 1, "the roi", {static_cast<int64_t>(2 * listed.size())});
  }
  Dims x;
  for (const int64_t axis : listed) x.push_back(shape[axis]);
  const bool by_scales = IsGiven(context, 2) || !MayBeGiven(context, 3);
  const Dims y = by_scales ? SizesFromScales(context, x) : SizesFromSizes(context, x);
  for (size_t i = 0; i < listed.size(); ++i) {
    if (x[i] == 0 && ProvablyLess(0, y[i])) {
      throw InvalidArgument("axis {} is empty, and cannot be resized to {}", listed[i],
                            ToString(y[i]));
    }
    shape[listed[i]] = y[i];
  }
  context.SetTensor(0, dtype, shape);
}

}  // namespace tenon
