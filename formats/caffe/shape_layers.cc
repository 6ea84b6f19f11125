// Layers that only move elements.
#include <algorithm>

#include "formats/caffe/layer.h"
#include "formats/caffe/window.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon::caffe {
namespace {

int64_t AxisOrOldName(const Expr& x, const Fields& p, const char* old_name) {
  if (p.Has(old_name) && p.Has("axis")) throw InvalidArgument("it has 'axis' and '{}'", old_name);
  return AxisOf(x, p.Int(p.Has(old_name) ? old_name : "axis"));
}

Exprs ConcatLayer(Layer& layer) {
  return {Concat(layer.bottoms(),
                 AxisOrOldName(layer.Bottom(), layer.Param("concat_param"), "concat_dim"))};
}

Exprs Slice(Layer& layer) {
  const Fields p = layer.Param("slice_param");
  const Expr& x = layer.Bottom();
  const int64_t axis = AxisOrOldName(x, p, "slice_dim");
  const auto parts = static_cast<int64_t>(layer.top_count());
  const Ints cuts = p.IntList("slice_point");
  if (cuts.empty()) {
    if (ProvablyDifferent(Mod(x.dim(axis), parts), 0)) {
      throw InvalidArgument("{} cannot be cut into {} equal parts", ToString(x.dim(axis)), parts);
    }
    return layer.Emit("Split", {x}, {{"axis", axis}, {"num_outputs", parts}}, parts);
  }
  Ints sizes;
  for (size_t i = 0; i < cuts.size(); ++i) sizes.push_back(cuts[i] - (i > 0 ? cuts[i - 1] : 0));
  if (std::ssize(cuts) != parts - 1 || std::ranges::min(sizes) < 1 ||
      ProvablyLessEqual(x.dim(axis), cuts.back())) {
    throw InvalidArgument("the points {} do not cut {} into {} parts", ToString(cuts),
                          ToString(x.dim(axis)), parts);
  }
  const Dim rest = x.dim(axis) - cuts.back();
  if (rest.IsNumber()) sizes.push_back(rest.number());
  Exprs split = {layer.IntList(sizes)};
  if (!rest.IsNumber()) split.push_back(layer.Size(x.dim(axis)) - cuts.back());
  return layer.Emit("Split", {x, Concat(split, 0)}, {{"axis", axis}}, parts);
}

Exprs Reshape(Layer& layer) {
  const Fields p = layer.Param("reshape_param");
  const Expr& x = layer.Bottom();
  const int64_t first = p.Int("axis") < 0 ? x.rank() + p.Int("axis") + 1 : p.Int("axis");
  const int64_t last = p.Int("num_axes") == -1 ? x.rank() : first + p.Int("num_axes");
  if (first < 0 || last < first || last > x.rank()) {
    throw InvalidArgument("{} has no axes from {} up to {}", ToString(x.dims()), first, last);
  }
  Dims shape = x.dims(0, first);
  for (const int64_t size : p.Message("shape").IntList("dim")) {
    shape.push_back(size == 0 ? x.dim(AxisOf(x, std::ssize(shape))) : size);
  }
  CheckBlobLimits(shape);
  return {x.ReshapeTo(Joined(shape, x.dims(last, x.rank())))};
}

Exprs Flatten(Layer& layer) {
  const Fields p = layer.Param("flatten_param");
  const Expr& x = layer.Bottom();
  const int64_t first = AxisOf(x, p.Int("axis"));
  const int64_t last = AxisOf(x, p.Int("end_axis")) + 1;
  if (last <= first) throw InvalidArgument("'end_axis' comes before 'axis'");
  const Dim merged = Product(x.dims(first, last));
  return {x.ReshapeTo(
      Joined(Joined(x.dims(0, first), {merged.IsKnown() ? merged : -1}), x.dims(last, x.rank())))};
}

Exprs Permute(Layer& layer) {
  const Expr& x = layer.Bottom();
  Ints order = layer.Param("permute_param").IntList("order");
  for (const int64_t axis : AxisRange(0, x.rank())) {
    if (std::ranges::count(order, axis) == 0) order.push_back(axis);
  }
  return {x.Transpose(order)};
}

Exprs Crop(Layer& layer) {
  const Fields p = layer.Param("crop_param");
  const Expr& x = layer.Bottom();
  ExpectShape(layer.Bottom(1).dims(), Dims(x.rank()), "the second bottom");
  const int64_t first = AxisOf(x, p.Int("axis"));
  const Dims sizes = layer.Bottom(1).dims(first, x.rank());
  const Ints offsets = PerAxis(p, "offset", x.rank() - first, 0);
  Dims ends;
  for (int64_t axis = first; axis < x.rank(); ++axis) {
    ends.push_back(sizes[axis - first] + offsets[axis - first]);
    if (ProvablyLess(x.dim(axis), ends.back())) {
      throw InvalidArgument("{} from {} on does not fit in {}", ToString(sizes), ToString(offsets),
                            ToString(x.dims()));
    }
  }
  const Expr starts = layer.IntList(offsets);
  return {
      Apply("Slice", {x, starts, ToNumbers(ends) ? layer.Sizes(ends) : layer.Sizes(sizes) + starts,
                      layer.IntList(AxisRange(first, x.rank()))})};
}

Exprs Tile(Layer& layer) {
  const Fields p = layer.Param("tile_param");
  const Expr& x = layer.Bottom();
  Ints repeats(x.rank(), 1);
  repeats[AxisOf(x, p.Int("axis"))] = p.Count("tiles");
  return {Apply("Tile", {x, layer.IntList(repeats)})};
}

Exprs ShuffleChannel(Layer& layer) {
  const Expr& x = layer.Image();
  const int64_t groups = layer.Param("shuffle_channel_param").Count("group");
  const int64_t channels = Fixed(x.dim(1), "the channel count");
  if (channels % groups != 0) {
    throw InvalidArgument("{} channels cannot be split into {} groups", channels, groups);
  }
  return {x.ReshapeTo({x.dim(0), groups, channels / groups, x.dim(2), x.dim(3)})
              .Transpose({0, 2, 1, 3, 4})
              .ReshapeTo(x.dims())};
}

Exprs Split(Layer& layer) { return Exprs(layer.top_count(), layer.Bottom()); }

}  // namespace

LayerTypes ShapeLayers() {
  constexpr Arity kSome = {1, Arity::kAny};
  return {
      {"Concat", {ConcatLayer, kSome}},
      {"Crop", {Crop, {2}}},
      {"Flatten", {Flatten}},
      {"Permute", {Permute}},
      {"Reshape", {Reshape}},
      {"ShuffleChannel", {ShuffleChannel}},
      {"Silence", {[](Layer&) { return Exprs(); }, kSome, {0}}},
      {"Slice", {Slice, {1}, kSome}},
      {"Split", {Split, {1}, kSome}},
      {"Tile", {Tile}},
  };
}

}  // namespace tenon::caffe
