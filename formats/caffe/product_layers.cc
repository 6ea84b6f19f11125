// Convolutions, and the other layers with a matrix of weights and a bias.
#include "formats/caffe/layer.h"
#include "formats/caffe/window.h"
#include "support/make_error.h"

namespace tenon::caffe {
namespace {

Expr WeightOf(Layer& layer, const Fields& p, const Ints& shape) {
  return layer.Weight({0, "weight", shape, p.Message("weight_filler")});
}

// Left out if the layer has none.
Expr BiasOf(Layer& layer, const Fields& p) {
  if (!p.Bool("bias_term")) return {};
  return layer.Weight({1, "bias", {p.Count("num_output")}, p.Message("bias_filler")});
}

Expr Biased(const Expr& y, const Expr& bias) { return bias.value() ? y + bias : y; }

// Each bottom gives a top, by the same weights.
Exprs Convolve(Layer& layer, bool transposed, bool depthwise) {
  const Fields p = layer.Param("convolution_param");
  const Expr& first = layer.BottomOfRank(3);
  if (AxisOf(first, p.Int("axis")) != 1) throw Unimplemented("the channels must be on axis 1");
  const int64_t channels = Fixed(first.dim(1), "the channel count");
  const int64_t outputs = p.Count("num_output");
  const int64_t group = depthwise ? channels : p.Count("group");
  if (channels % group != 0 || outputs % group != 0) {
    throw InvalidArgument("{} channels and {} outputs cannot be split into {} groups", channels,
                          outputs, group);
  }
  const Window window(p, first.rank() - 2);
  const Attributes attributes = {{"kernel_shape", window.kernel},
                                 {"strides", window.strides},
                                 {"pads", window.PadsWith(window.pads)},
                                 {"dilations", PerAxis(p, "dilation", first.rank() - 2, 1)},
                                 {"group", group}};
  Ints shape = transposed ? Ints{channels, outputs / group} : Ints{outputs, channels / group};
  shape.insert(shape.end(), window.kernel.begin(), window.kernel.end());
  const Expr weight = WeightOf(layer, p, shape);
  const Expr bias = BiasOf(layer, p);
  Exprs tops;
  for (const Expr& x : layer.bottoms()) {
    tops.push_back(Apply(transposed ? "ConvTranspose" : "Conv", {x, weight, bias}, attributes));
  }
  return tops;
}

Exprs Convolution(Layer& layer) { return Convolve(layer, /*transposed=*/false, false); }
Exprs Deconvolution(Layer& layer) { return Convolve(layer, /*transposed=*/true, false); }
Exprs ConvolutionDepthwise(Layer& layer) { return Convolve(layer, false, /*depthwise=*/true); }

Exprs InnerProduct(Layer& layer) {
  const Fields p = layer.Param("inner_product_param");
  const Expr& x = layer.Bottom();
  const int64_t axis = AxisOf(x, p.Int("axis"));
  const int64_t depth = Fixed(Product(x.dims(axis, x.rank())), "the size of a flattened sample");
  const int64_t outputs = p.Count("num_output");
  const bool by_column = p.Bool("transpose");
  const Expr weight = WeightOf(layer, p, by_column ? Ints{depth, outputs} : Ints{outputs, depth});
  const Expr bias = BiasOf(layer, p);
  const Expr rows = x.ReshapeTo(Joined(x.dims(0, axis), {depth}));
  if (axis == 1) return {Apply("Gemm", {rows, weight, bias}, {{"transB", !by_column}})};
  return {Biased(Apply("MatMul", {rows, by_column ? weight : weight.Transpose({1, 0})}), bias)};
}

Exprs Embed(Layer& layer) {
  const Fields p = layer.Param("embed_param");
  const Expr table = WeightOf(layer, p, {p.Count("input_dim"), p.Count("num_output")});
  const Expr rows = Apply("Gather", {table, layer.Bottom().Cast(DType::kInt64)});
  return {Biased(rows, BiasOf(layer, p))};
}

}  // namespace

LayerTypes ProductLayers() {
  constexpr Arity kSome = {1, Arity::kAny};
  return {
      {"Convolution", {Convolution, kSome, kSome}},
      {"ConvolutionDepthwise", {ConvolutionDepthwise}},
      {"Deconvolution", {Deconvolution, kSome, kSome}},
      {"DepthwiseConvolution", {Convolution}},
      {"Embed", {Embed}},
      {"InnerProduct", {InnerProduct}},
  };
}

}  // namespace tenon::caffe
