// Layers that work element by element.
#include <cmath>

#include "formats/caffe/layer.h"
#include "support/make_error.h"

namespace tenon::caffe {
namespace {

Expr LeakyRelu(const Expr& x, const Fields& p) {
  const float slope = p.Float("negative_slope");
  return slope == 0 ? Apply("Relu", {x}) : Apply("LeakyRelu", {x}, {{"alpha", slope}});
}

Exprs Relu(Layer& layer) { return {LeakyRelu(layer.Bottom(), layer.Param("relu_param"))}; }

Exprs Relu6(Layer& layer) {
  const Fields p =
      layer.Param(layer.spec().fields.Has("relu_param") ? "relu_param" : "relu6_param");
  if (p.Float("negative_slope") == 0) return {Apply("Clip", {layer.Bottom(), 0, 6})};
  return {Apply("Min", {LeakyRelu(layer.Bottom(), p), 6})};
}

Exprs PRelu(Layer& layer) {
  const Fields p = layer.Param("prelu_param");
  const Expr& x = layer.BottomOfRank(2);
  const int64_t count = p.Bool("channel_shared") ? 1 : Fixed(x.dim(1), "the channel count");
  return {
      Apply("PRelu", {x, layer.Weight({0, "slope", {count}, p.Message("filler"), x.rank() - 2})})};
}

Exprs Elu(Layer& layer) {
  return {Apply("Elu", {layer.Bottom()}, {{"alpha", layer.Param("elu_param").Float("alpha")}})};
}

Exprs Clip(Layer& layer) {
  const Fields p = layer.Param("clip_param");
  if (!p.Has("min") || !p.Has("max")) throw InvalidArgument("it needs both 'min' and 'max'");
  // Caffe takes the lower bound last, so that one wins if they cross.
  return {
      Apply("Clip", {layer.Bottom(), p.Float("min"), std::fmax(p.Float("min"), p.Float("max"))})};
}

Exprs Threshold(Layer& layer) {
  const float threshold = layer.Param("threshold_param").Float("threshold");
  return {(layer.Bottom() > threshold).Cast(DType::kFloat32)};
}

Exprs Swish(Layer& layer) {
  const Expr& x = layer.Bottom();
  return {x * Apply("Sigmoid", {x * layer.Param("swish_param").Float("beta")})};
}

Expr Affine(const Expr& x, const Fields& p) { return x * p.Float("scale") + p.Float("shift"); }

Exprs Power(Layer& layer) {
  const Fields p = layer.Param("power_param");
  const Expr base = Affine(layer.Bottom(), p);
  return {p.Float("power") == 1 ? base : Apply("Pow", {base, p.Float("power")})};
}

double LogOfBase(const Fields& p) {
  const double base = p.Float("base");
  if (base == -1) return 1;
  if (!(base > 0)) throw InvalidArgument("'base' must be positive, or -1 for e");
  return std::log(base);
}

Exprs Exp(Layer& layer) {
  const Fields p = layer.Param("exp_param");
  return {Apply("Exp", {Affine(layer.Bottom(), p) * LogOfBase(p)})};
}

Exprs Log(Layer& layer) {
  const Fields p = layer.Param("log_param");
  return {Apply("Log", {Affine(layer.Bottom(), p)}) / LogOfBase(p)};
}

Exprs Dropout(Layer& layer) {
  if (layer.spec().fields.Has("phase") && layer.spec().fields.Text("phase") == "TRAIN") {
    throw Unimplemented("'phase: TRAIN' asks for random dropout at inference");
  }
  const Fields p = layer.Param("dropout_param");
  return {layer.Bottom() * (p.Bool("scale_train") ? 1 : 1 - p.Float("dropout_ratio"))};
}

Exprs Eltwise(Layer& layer) {
  const Fields p = layer.Param("eltwise_param");
  const std::string operation = p.Text("operation");
  const Exprs& xs = layer.bottoms();
  std::vector<double> factors = p.FloatList("coeff");
  if (!factors.empty() && (factors.size() != xs.size() || operation == "PROD")) {
    throw InvalidArgument("'coeff' is for sums, and takes one value per bottom");
  }
  factors.resize(xs.size(), 1);
  Expr y = operation == "SUM" ? xs[0] * factors[0] : xs[0];
  for (size_t i = 1; i < xs.size(); ++i) {
    ExpectShape(xs[i].dims(), xs[0].dims(), Format("bottom '{}'", layer.spec().bottoms[i]));
    if (operation == "SUM") {
      y = factors[i] == -1 ? y - xs[i] : y + xs[i] * factors[i];
    } else {
      y = Apply(operation == "MAX" ? "Max" : "Mul", {y, xs[i]});
    }
  }
  return {y};
}

// The run of the first bottom's axes that the operand of a Scale or a Bias lines up with.
class Span {
 public:
  Span(Layer& layer, const Fields& p) : layer_(layer) {
    const Expr& x = layer.Bottom();
    const bool given = layer.bottoms().size() > 1;
    int64_t count = given ? layer.Bottom(1).rank() : p.Int("num_axes");
    const int64_t first = count == 0 ? x.rank() : AxisOf(x, p.Int("axis"));
    if (count == -1) count = x.rank() - first;
    if (count < 0 || first + count > x.rank()) {
      throw InvalidArgument("{} has no {} axes from axis {} on", ToString(x.dims()), count, first);
    }
    sizes_ = x.dims(first, first + count);
    trailing_ = x.rank() - first - count;
  }

  // The second bottom, or else the first weight.
  Expr Operand(const char* role, const Fields& filler) const {
    if (layer_.bottoms().size() == 1) return Weight(role, filler);
    const Expr& operand = layer_.Bottom(1);
    ExpectShape(operand.dims(), sizes_, "the second bottom");
    return operand.ReshapeTo(Joined(operand.dims(), Dims(trailing_, 1)));
  }

  Expr Weight(const char* role, const Fields& filler) const {
    Ints shape;
    for (const Dim& size : sizes_) shape.push_back(Fixed(size, "the size of a weight"));
    return layer_.Weight({layer_.weights_taken(), role, shape, filler, trailing_});
  }

 private:
  Layer& layer_;
  Dims sizes_;
  int64_t trailing_;
};

Exprs Scale(Layer& layer) {
  const Fields p = layer.Param("scale_param");
  const Span span(layer, p);
  const Expr y = layer.Bottom() * span.Operand("scale", p.Message("filler"));
  return {p.Bool("bias_term") ? y + span.Weight("bias", p.Message("bias_filler")) : y};
}

Exprs Bias(Layer& layer) {
  const Fields p = layer.Param("bias_param");
  return {layer.Bottom() + Span(layer, p).Operand("bias", p.Message("filler"))};
}

// SENet's a x + y, with one `a` per image and channel.
Exprs Axpy(Layer& layer) {
  const Expr& a = layer.BottomOfRank(2, 0);
  const Expr& x = layer.BottomOfRank(2, 1);
  ExpectShape(a.dims(), Joined(x.dims(0, 2), Dims(a.rank() - 2, 1)), "the first bottom");
  ExpectShape(layer.Bottom(2).dims(), x.dims(), "the third bottom");
  return {x * a.ReshapeTo(Joined(a.dims(0, 2), Dims(x.rank() - 2, 1))) + layer.Bottom(2)};
}

}  // namespace

LayerTypes PointwiseLayers() {
  return {
      {"AbsVal", {[](Layer& layer) { return Exprs{Apply("Abs", layer.bottoms())}; }}},
      {"Axpy", {Axpy, {3}}},
      {"BNLL", {[](Layer& layer) { return Exprs{Apply("Softplus", layer.bottoms())}; }}},
      {"Bias", {Bias, {1, 2}}},
      {"Clip", {Clip}},
      {"Dropout", {Dropout}},
      {"ELU", {Elu}},
      {"Eltwise", {Eltwise, {2, Arity::kAny}}},
      {"Exp", {Exp}},
      {"Log", {Log}},
      {"Mish", {[](Layer& layer) { return Exprs{Apply("Mish", layer.bottoms())}; }}},
      {"PReLU", {PRelu}},
      {"Power", {Power}},
      {"ReLU", {Relu}},
      {"ReLU6", {Relu6}},
      {"Scale", {Scale, {1, 2}}},
      {"Sigmoid", {[](Layer& layer) { return Exprs{Apply("Sigmoid", layer.bottoms())}; }}},
      {"Swish", {Swish}},
      {"TanH", {[](Layer& layer) { return Exprs{Apply("Tanh", layer.bottoms())}; }}},
      {"Threshold", {Threshold}},
  };
}

}  // namespace tenon::caffe
