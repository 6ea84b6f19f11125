// Layers that normalise or reduce.
#include <limits>

#include "formats/caffe/layer.h"
#include "support/make_error.h"

namespace tenon::caffe {
namespace {

// With no axes, nothing is reduced.
Expr Reduced(std::string_view op, const Expr& x, const Ints& axes, bool keep = true) {
  return axes.empty() ? x : x.Reduce(op, axes, keep);
}

Expr Centred(const Expr& x, const Ints& axes) { return x - Reduced("ReduceMean", x, axes); }
Expr MeanSquare(const Expr& x, const Ints& axes) { return Reduced("ReduceMean", x * x, axes); }

// The file holds running sums, and in a third blob the weight by which to divide them.
Expr Averaged(Layer& layer, const Expr& sum) {
  if (layer.WeightsAreInputs()) return sum;
  const double total = layer.Weight({2, "factor", {1}}).value()->constant()->DoubleAt(0);
  std::vector<double> values = sum.value()->constant()->ToDoubles();
  for (double& value : values) value = total == 0 ? 0 : value / total;
  const Tensor average = Tensor::FromDoubles(DType::kFloat32, {std::ssize(values)}, values);
  return layer.Use(layer.builder().Constant(average, sum.value()->name()));
}

Exprs BatchNorm(Layer& layer) {
  const Fields p = layer.Param("batch_norm_param");
  const Expr& x = layer.BottomOfRank(2);
  const bool stored = p.Has("use_global_stats") ? p.Bool("use_global_stats")
                                                : layer.spec().fields.Text("phase") == "TEST";
  if (!stored) {
    Ints axes = AxisRange(1, x.rank());
    axes.front() = 0;
    const Expr centred = Centred(x, axes);
    return {centred / Apply("Sqrt", {MeanSquare(centred, axes) + p.Float("eps")})};
  }
  const int64_t channels = Fixed(x.dim(1), "the channel count");
  if (layer.WeightsAreInputs() && channels > kMaxTable) {
    throw ResourceExhausted("without weights, it has at most {} channels", kMaxTable);
  }
  const Expr mean = layer.Weight({0, "mean", {channels}});
  const Expr variance = layer.Weight({1, "variance", {channels}});
  return {Apply("BatchNormalization",
                {x, layer.Floats(std::vector<double>(channels, 1)),
                 layer.Floats(std::vector<double>(channels, 0)), Averaged(layer, mean),
                 Averaged(layer, variance)},
                {{"epsilon", p.Float("eps")}})};
}

Exprs Lrn(Layer& layer) {
  const Fields p = layer.Param("lrn_param");
  const Expr& x = layer.Image();
  const int64_t size = p.Count("local_size");
  if (size % 2 == 0) throw InvalidArgument("'local_size' must be odd, not {}", size);
  const float alpha = p.Float("alpha");
  const float beta = p.Float("beta");
  if (p.Text("norm_region") == "ACROSS_CHANNELS") {
    return {Apply("LRN", {x},
                  {{"size", size}, {"alpha", alpha}, {"beta", beta}, {"bias", p.Float("k")}})};
  }
  // Within a channel, Caffe adds 1 whatever `k` is.
  const Expr energy = Apply(
      "AveragePool", {x * x},
      {{"kernel_shape", Ints(2, size)}, {"pads", Ints(4, size / 2)}, {"count_include_pad", 1}});
  return {x * Apply("Pow", {energy * alpha + 1, -beta})};
}

Exprs Mvn(Layer& layer) {
  const Fields p = layer.Param("mvn_param");
  const Ints axes = AxisRange(p.Bool("across_channels") ? 1 : 2, layer.Bottom().rank());
  const Expr centred = Centred(layer.Bottom(), axes);
  if (!p.Bool("normalize_variance")) return {centred};
  return {centred / (Apply("Sqrt", {MeanSquare(centred, axes)}) + p.Float("eps"))};
}

Exprs Normalize(Layer& layer) {
  const Fields p = layer.Param("norm_param");
  const Expr& x = layer.BottomOfRank(2);
  const Ints axes = AxisRange(1, p.Bool("across_spatial") ? x.rank() : 2);
  const int64_t count = p.Bool("channel_shared") ? 1 : Fixed(x.dim(1), "the channel count");
  const Expr unit = x / Apply("Sqrt", {Reduced("ReduceSum", x * x, axes) + p.Float("eps")});
  return {unit * layer.Weight({0, "scale", {count}, p.Message("scale_filler"), x.rank() - 2})};
}

Exprs Softmax(Layer& layer) {
  const Expr& x = layer.Bottom();
  int64_t axis = layer.Param("softmax_param").Int("axis");
  // Apollo counts a hidden batch axis before the regions. Its count is taken where Caffe's would
  // name no axis, or one with nothing to compare.
  if (layer.regions().aligned && axis >= 2 && (axis == x.rank() || x.dim(axis) == 1)) --axis;
  return {Apply("Softmax", {x}, {{"axis", AxisOf(x, axis)}})};
}

Exprs Reduction(Layer& layer) {
  const Fields p = layer.Param("reduction_param");
  const std::string operation = p.Text("operation");
  Expr x = layer.Bottom();
  if (operation == "ASUM") x = Apply("Abs", {x});
  if (operation == "SUMSQ") x = x * x;
  const Ints axes = AxisRange(AxisOf(x, p.Int("axis")), x.rank());
  return {Reduced(operation == "MEAN" ? "ReduceMean" : "ReduceSum", x, axes, /*keep=*/false) *
          p.Float("coeff")};
}

// Of equal values Caffe takes the last, and TopK the first.
Expr PlacesOfLargest(Layer& layer, const Expr& x, int64_t axis, int64_t count) {
  if (count == 1) return Apply("ArgMax", {x}, {{"axis", axis}, {"select_last_index", 1}});
  const Expr back = layer.IntList({-1});
  const Expr past_the_front = layer.IntList({-std::numeric_limits<int64_t>::max()});
  const Expr reversed = Apply("Slice", {x, back, past_the_front, layer.IntList({axis}), back});
  const Exprs best = layer.Emit("TopK", {reversed, layer.IntList({count})}, {{"axis", axis}}, 2);
  return layer.Size(x.dim(axis)) - 1 - best[1];
}

Exprs ArgMax(Layer& layer) {
  const Fields p = layer.Param("argmax_param");
  const Expr& bottom = layer.BottomOfRank(1);
  const bool flat = !p.Has("axis");
  const Expr x = flat ? bottom.ReshapeTo({bottom.dim(0), 1, -1}) : bottom;
  const int64_t axis = flat ? 2 : AxisOf(x, p.Int("axis"));
  const Expr places = PlacesOfLargest(layer, x, axis, p.Count("top_k"));
  Exprs parts;
  if (flat || !p.Bool("out_max_val")) parts.push_back(places.Cast(DType::kFloat32));
  if (p.Bool("out_max_val"))
    parts.push_back(Apply("GatherElements", {x, places}, {{"axis", axis}}));
  const Expr y = Concat(parts, 1);
  if (y.rank() >= bottom.rank()) return {y};
  return {y.ReshapeTo(Joined(y.dims(), Dims(bottom.rank() - y.rank(), 1)))};
}

}  // namespace

LayerTypes NormLayers() {
  return {
      {"ArgMax", {ArgMax}},   {"BatchNorm", {BatchNorm}}, {"LRN", {Lrn}},
      {"MVN", {Mvn}},         {"Normalize", {Normalize}}, {"Reduction", {Reduction}},
      {"Softmax", {Softmax}},
  };
}

}  // namespace tenon::caffe
