// Layers that shrink or enlarge an image.
#include <algorithm>
#include <cmath>
#include <limits>

#include "formats/caffe/layer.h"
#include "formats/caffe/window.h"
#include "support/make_error.h"

namespace tenon::caffe {
namespace {

Expr PadImage(const Expr& x, Ints before, const Ints& after, double value) {
  before.insert(before.begin(), 2, 0);
  before.resize(before.size() + 2, 0);
  before.insert(before.end(), after.begin(), after.end());
  return Apply("Pad", {x, x.emitter().IntList(before), x.emitter().Scalar(DType::kFloat32, value)});
}

bool AnyPositive(const Ints& values) { return std::ranges::max(values) > 0; }

bool RoundsUp(const Fields& p) {
  return p.Text("round_mode") == "CEIL" && p.Bool("ceil_mode") &&
         !p.Bool("cmp_out_shape_floor_as_conv") && !p.Bool("torch_pooling");
}

// What rounding up adds to the end of each axis. Runtimes disagree on the corner cases of ONNX's
// `ceil_mode`, and all agree on padding.
struct Overhang {
  Ints pixels;  // Beyond the declared padding.
  Ints
      empty_windows;  // 1 where the last window misses the image, which is not counted in `pixels`.
};

// ceil(n / s) = floor((n + s - 1) / s), and a window meets the image if it overhangs by less than
// its size. Caffe drops a window that does not, but only if some axis is padded.
Overhang OverhangOf(const Expr& x, const Window& window, bool rounds_up) {
  Overhang overhang = {Ints(window.kernel.size()), Ints(window.kernel.size())};
  for (size_t axis = 0; rounds_up && axis < window.kernel.size(); ++axis) {
    const int64_t kernel = window.kernel[axis], stride = window.strides[axis];
    const int64_t pad = window.pads[axis], most = kernel - 1 - pad;
    const bool keeps_empty = !AnyPositive(window.pads) && stride > kernel;
    const Dim size = x.dims()[axis + 2];
    if (!size.IsNumber() && !keeps_empty) {
      overhang.pixels[axis] = std::min(stride - 1, most);
      continue;
    }
    const int64_t slack = Fixed(size, "a size pooled with gaps") + 2 * pad - kernel;
    const int64_t needed = Mod(-slack, stride).number();
    overhang.pixels[axis] = needed <= most ? needed : 0;
    overhang.empty_windows[axis] = needed > most && keeps_empty ? 1 : 0;
  }
  return overhang;
}

// An average counts the declared padding, but not the overhang.
Expr AveragePool(const Expr& x, Window window, const Ints& overhang) {
  const Attributes attributes = {{"kernel_shape", window.kernel}, {"strides", window.strides}};
  if (!AnyPositive(overhang)) {
    return Apply("AveragePool", {x},
                 attributes.With({{"pads", window.PadsWith(window.pads)},
                                  {"count_include_pad", AnyPositive(window.pads)}}));
  }
  const Expr padded = AnyPositive(window.pads) ? PadImage(x, window.pads, window.pads, 0) : x;
  std::ranges::fill(window.pads, 0);
  return Apply("AveragePool", {padded}, attributes.With({{"pads", window.PadsWith(overhang)}}));
}

// A second top holds each maximum's place in its plane.
Exprs MaxPool(Layer& layer, const Window& window, Ints ends) {
  const Expr& x = layer.Bottom();
  for (size_t axis = 0; axis < ends.size(); ++axis) ends[axis] += window.pads[axis];
  Exprs tops = layer.Emit("MaxPool", {x},
                          {{"kernel_shape", window.kernel},
                           {"strides", window.strides},
                           {"pads", window.PadsWith(ends)}},
                          layer.top_count());
  if (tops.size() > 1) {
    const Expr plane = layer.Sizes(x.dims(2, x.rank())).Reduce("ReduceProd", {0}, /*keep=*/true);
    tops[1] = Apply("Mod", {tops[1], plane}).Cast(DType::kFloat32);
  }
  return tops;
}

Exprs Pooling(Layer& layer) {
  const Fields p = layer.Param("pooling_param");
  const Expr& x = layer.BottomOfRank(3);
  if (p.Text("pool") == "STOCHASTIC") throw Unimplemented("stochastic pooling is not supported");
  const bool max = p.Text("pool") == "MAX";
  if (p.Bool("global_pooling")) return {Apply(max ? "GlobalMaxPool" : "GlobalAveragePool", {x})};

  const Window window(p, x.rank() - 2);
  if (!std::ranges::equal(window.pads, window.kernel, std::less())) {
    throw InvalidArgument("the padding must be smaller than the kernel");
  }
  const Overhang overhang = OverhangOf(x, window, RoundsUp(p));
  Exprs tops = max ? MaxPool(layer, window, overhang.pixels)
                   : Exprs{AveragePool(x, window, overhang.pixels)};
  for (size_t top = 0; top < tops.size() && AnyPositive(overhang.empty_windows); ++top) {
    const double nothing = top == 1 ? -1 : max ? std::numeric_limits<float>::lowest() : 0;
    tops[top] = PadImage(tops[top], Ints(x.rank() - 2), overhang.empty_windows, nothing);
  }
  return tops;
}

Exprs Padding(Layer& layer) {
  const Fields p = layer.Param("padding_param");
  return {PadImage(layer.Image(), {p.Int("pad_t"), p.Int("pad_l")},
                   {p.Int("pad_b"), p.Int("pad_r")}, p.Float("val"))};
}

Exprs RoiPooling(Layer& layer) {
  const Fields p = layer.Param("roi_pooling_param");
  const Expr& rois = layer.BottomOfRank(2, 1);
  return {Apply("MaxRoiPool", {layer.Image(), rois.ReshapeTo({rois.dim(0), 5})},
                {{"pooled_shape", Ints{p.Count("pooled_h"), p.Count("pooled_w")}},
                 {"spatial_scale", p.Float("spatial_scale")}})};
}

// `side` is "h" or "w".
double UpsampleScale(const Fields& p, const std::string& side) {
  const double scale = p.Float(p.Has("scale_" + side) ? "scale_" + side : "scale");
  if (!(scale >= 1 && scale <= kMaxTable) || scale != std::floor(scale)) {
    throw InvalidArgument("the scale must be a positive whole number, not {}", scale);
  }
  return scale;
}

// SegNet's: each value goes back to the place that a pooling took it from.
Expr Unpool(Layer& layer, const Fields& p) {
  const Expr& x = layer.Image();
  ExpectShape(layer.Bottom(1).dims(), x.dims(), "the mask");
  const auto size = [&](int64_t axis, const std::string& side) -> Dim {
    if (p.Has("upsample_" + side)) return p.Count("upsample_" + side);
    return Fixed(x.dim(axis), "an unpooled size") * static_cast<int64_t>(UpsampleScale(p, side)) -
           (p.Bool("pad_out_" + side) ? 1 : 0);
  };
  const Dims plane = {size(2, "h"), size(3, "w")};
  const Dims flat = Joined(x.dims(0, 2), {-1});
  return Apply("ScatterElements",
               {layer.Filled(Joined(x.dims(0, 2), {Product(plane)}), 0),
                layer.Bottom(1).ReshapeTo(flat).Cast(DType::kInt64), x.ReshapeTo(flat)},
               {{"axis", 2}})
      .ReshapeTo(Joined(x.dims(0, 2), plane));
}

Exprs Upsample(Layer& layer) {
  const Fields p = layer.Param("upsample_param");
  if (layer.bottoms().size() == 2) return {Unpool(layer, p)};
  if (!p.Has("scale") && !(p.Has("scale_h") && p.Has("scale_w"))) {
    throw InvalidArgument("'scale' is missing, and forks disagree on its default");
  }
  const Expr scales = layer.Floats({1, 1, UpsampleScale(p, "h"), UpsampleScale(p, "w")});
  return {Apply("Resize", {layer.Image(), {}, scales},
                {{"coordinate_transformation_mode", "asymmetric"}, {"nearest_mode", "floor"}})};
}

// DeepLab's bilinear resizing, which keeps the corners in place.
Exprs Interp(Layer& layer) {
  const Fields p = layer.Param("interp_param");
  Expr x = layer.Image();
  const int64_t front = -p.Int("pad_beg"), back = -p.Int("pad_end");
  if (front < 0 || back < 0) throw InvalidArgument("'pad_beg' and 'pad_end' can only crop");
  if (front + back > 0) {
    const int64_t end = back == 0 ? std::numeric_limits<int64_t>::max() : -back;
    x = x.Slice(2, front, end).Slice(3, front, end);
  }
  Expr plane;
  if (layer.bottoms().size() == 2) {
    plane = layer.Sizes(layer.Image(1).dims(2, 4));
  } else if (p.Has("zoom_factor") || p.Has("shrink_factor")) {
    const Expr gaps = layer.Sizes(x.dims(2, 4)) - 1;
    plane = gaps / p.Count("shrink_factor") * p.Count("zoom_factor") + 1;
  } else {
    plane = layer.IntList({p.Count("height"), p.Count("width")});
  }
  return {Apply("Resize", {x, {}, {}, Concat({layer.Sizes(x.dims(0, 2)), plane}, 0)},
                {{"mode", "linear"}, {"coordinate_transformation_mode", "align_corners"}})};
}

}  // namespace

LayerTypes SamplingLayers() {
  return {
      {"Interp", {Interp, {1, 2}}},        {"Padding", {Padding}},
      {"Pooling", {Pooling, {1}, {1, 2}}}, {"ROIPooling", {RoiPooling, {2}}},
      {"Upsample", {Upsample, {1, 2}}},
  };
}

}  // namespace tenon::caffe
