// Each motif guesses operands and attributes, and relies on GraphMaker to refuse what does not fit.
#include <limits>
#include <utility>

#include "support/make_error.h"
#include "tests/passes/property/graph_maker.h"

namespace tenon::testing {
namespace {

constexpr int64_t kEnd = std::numeric_limits<int64_t>::max();

int64_t AnyAxis(GraphMaker& g, int64_t rank) {
  const int64_t axis = g.dice().Below(rank);
  return g.dice().OneIn(2) ? axis : axis - rank;
}

// A constant that broadcasts against `x`: one number, or one along an axis; at times it enlarges x.
Traced Operand(GraphMaker& g, const Traced& x) {
  Dice& dice = g.dice();
  if (x.rank() == 0 || dice.OneIn(3))
    return g.Number(dice.Among({0.0, 1.0, 1.0, -1.0, 0.5, 2.0, 3.0}));
  Ints shape(dice.OneIn(10) ? x.rank() + 1 : dice.Among({x.rank(), x.rank() - 1, int64_t{1}}), 1);
  if (!shape.empty() && std::ssize(shape) <= x.rank()) {
    const int64_t size = x.sample().dim(-std::ssize(shape));
    shape[0] = size == 1 ? dice.Among({1, 3}) : size;
  }
  if (!dice.OneIn(6)) return g.Weights(shape, 0.5, 1.5);
  return g.Constant(Tensor::Full(DType::kFloat32, shape, dice.Among({0, 1})));
}

void Unary(GraphMaker& g, const Traced& x) {
  g.Op(g.dice().Among({"Relu", "Relu", "Neg", "Neg", "Abs", "Sigmoid", "Tanh", "Erf", "LeakyRelu",
                       "Identity", "Dropout"}),
       {x});
}

void WithConstant(GraphMaker& g, const Traced& x) {
  const std::string op = g.dice().Among({"Add", "Sub", "Mul", "Mul", "Div", "Max", "Min"});
  const Traced c = Operand(g, x);
  g.Op(op.c_str(), op != "Div" && g.dice().OneIn(3) ? std::vector{c, x} : std::vector{x, c});
}

void Binary(GraphMaker& g, const Traced& x) {
  Traced y = g.Pick();
  if (g.dice().OneIn(5)) y = g.Op("Expand", {Operand(g, x), g.Op("Shape", {x})});
  if (g.dice().OneIn(6)) y = g.Op("Reciprocal", {g.Op("Add", {g.Op("Abs", {y}), g.Number(1)})});
  g.Op(g.dice().Among({"Add", "Add", "Sub", "Mul", "Max", "Sum"}), {x, y});
}

void Clip(GraphMaker& g, const Traced& x) {
  const auto bound = [&] {
    return g.dice().OneIn(4) ? Traced() : g.Number(g.dice().Among({-1.0, -0.5, 0.0, 0.5, 6.0}));
  };
  g.Op("Clip", {x, bound(), bound()});
}

void Casts(GraphMaker& g, const Traced& x) {
  Traced y = x;
  for (int64_t i = g.dice().Below(3); i > 0; --i) {
    const DType to = g.dice().Among({DType::kFloat64, DType::kFloat16, DType::kInt32, DType::kInt64,
                                     DType::kInt8, DType::kBool});
    y = g.Op("Cast", {y}, {{"to", x.exact ? to : DType::kFloat64}});
  }
  g.Op("Cast", {y}, {{"to", DType::kFloat32}});
}

Traced Mask(GraphMaker& g, const Traced& x) {
  if (!x.exact) throw OutOfRange("a comparison could tip either way");
  const Traced mask = g.Op(g.dice().Among({"Less", "Greater"}), {x, g.Number(0.25)});
  return g.dice().OneIn(2) ? g.Op("Not", {mask}) : mask;
}

void Choose(GraphMaker& g, const Traced& x) {
  g.Op("Where", {Mask(g, x), g.Pick(), Operand(g, x)});
}

void Transpose(GraphMaker& g, const Traced& x) {
  const Ints order = g.dice().Permutation(x.rank());
  g.Op("Transpose", {x}, {{"perm", order}});
  if (g.dice().OneIn(2)) return;
  g.Grow(g.dice().Below(3));
  Ints inverse(order.size());
  for (int64_t i = 0; i < x.rank(); ++i) inverse[order[i]] = i;
  g.Op("Transpose", {g.Pick()}, {{"perm", inverse}});
}

void Reshape(GraphMaker& g, const Traced& x) {
  Dice& dice = g.dice();
  Ints shape = x.shape();
  const int64_t axis = dice.Below(x.rank());
  if (axis + 1 < x.rank() && dice.OneIn(2)) {
    shape[axis + 1] *= shape[axis];
    shape.erase(shape.begin() + axis);
  } else if (x.rank() > 0) {
    const int64_t part = shape[axis] % 2 == 0 ? 2 : 1;
    shape[axis] /= part;
    shape.insert(shape.begin() + axis + dice.Below(2), part);
  }
  if (axis > 0 && dice.OneIn(2)) shape[0] = 0;
  if (!shape.empty() && !dice.OneIn(3)) shape[dice.Below(std::ssize(shape))] = -1;
  g.Op("Reshape", {x, g.List(shape)});
}

// A Reshape to sizes that are read at run time, from `x` or from another value.
void ReshapeBySizes(GraphMaker& g, const Traced& x) {
  const Traced like = g.Pick();
  Traced sizes = g.Op("Shape", {like});
  if (g.dice().OneIn(3))
    sizes = g.Op("Cast", {g.Op("Cast", {sizes}, {{"to", DType::kInt32}})}, {{"to", DType::kInt64}});
  std::vector<Traced> parts;
  for (const int64_t axis : g.dice().Permutation(like.rank())) {
    const Traced size = g.Op("Gather", {sizes, g.List({axis})});
    if (!parts.empty() && g.dice().OneIn(4)) {
      parts.back() = g.Op("Mul", {parts.back(), size});
    } else {
      parts.push_back(size);
    }
  }
  if (!parts.empty() && g.dice().OneIn(3)) parts.back() = g.List({-1});
  g.Op("Reshape", {x, g.Op("Concat", parts, {{"axis", 0}})});
}

void UnitAxes(GraphMaker& g, const Traced& x) {
  const int64_t kind = g.dice().Below(6);
  if (kind < 2) g.Op("Unsqueeze", {x, g.List({AnyAxis(g, x.rank() + 1)})});
  if (kind == 2 || kind == 3) g.Op("Squeeze", {x, g.List({AnyAxis(g, x.rank())})});
  if (kind == 4) g.Op("Flatten", {x}, {{"axis", g.dice().Below(x.rank() + 1)}});
  if (kind < 5) return;
  Ints repeats(x.rank());
  for (int64_t& count : repeats) count = g.dice().Among({1, 1, 1, 2});
  g.Op(g.dice().Among({"Tile", "Expand"}), {x, g.List(repeats)});
}

void Slice(GraphMaker& g, const Traced& x) {
  Dice& dice = g.dice();
  const bool forward = !dice.OneIn(5);
  g.Op("Slice", {x, g.List({forward ? dice.Among({0, 0, 1, -2}) : dice.Among({-1, 2})}),
                 g.List({forward ? dice.Among<int64_t>({kEnd, kEnd, -1, 2, 3}) : -kEnd}),
                 g.List({AnyAxis(g, x.rank())}), g.List({forward ? dice.Among({1, 1, 2}) : -1})});
}

void Gather(GraphMaker& g, const Traced& x) {
  Tensor indices =
      Tensor::OfInts(g.dice().Among<Ints>({{0}, {-1}, {1}, {0, 1}, {1, 0}, {0, 1, 2, 3}}));
  if (indices.size() == 1 && g.dice().OneIn(2)) indices = indices.Reshaped({});
  g.Op("Gather", {x, g.Constant(indices)}, {{"axis", AnyAxis(g, x.rank())}});
}

void SplitAndJoin(GraphMaker& g, const Traced& x) {
  const int64_t axis = AnyAxis(g, x.rank()), cut = x.sample().dim(axis) / 2;
  const Traced axes = g.List({axis});
  std::vector<Traced> parts;
  if (g.dice().OneIn(3)) {
    parts = {x, g.Pick()};
  } else if (g.dice().OneIn(2)) {
    parts = g.Ops("Split", {x, g.List({cut, x.sample().dim(axis) - cut})}, {{"axis", axis}}, 2);
  } else {
    parts = {g.Op("Slice", {x, g.List({0}), g.List({cut}), axes}),
             g.Op("Slice", {x, g.List({cut}), g.List({kEnd}), axes})};
  }
  if (g.dice().OneIn(3)) std::swap(parts[0], parts[1]);
  if (g.dice().OneIn(4)) parts[0] = g.Op("Neg", {parts[0]});
  g.Op("Concat", parts, {{"axis", g.dice().OneIn(4) ? AnyAxis(g, x.rank()) : axis}});
}

void AlongAxis(GraphMaker& g, const Traced& x) {
  const int64_t axis = AnyAxis(g, x.rank());
  if (g.dice().OneIn(3)) return void(g.Op("Softmax", {x}, {{"axis", axis}}));
  const char* op = g.dice().Among({"ReduceMean", "ReduceSum", "ReduceMax"});
  const Traced y = g.dice().OneIn(4) ? g.Op("Mul", {x, x}) : x;
  g.Op(op, {y, g.List({axis})}, {{"keepdims", g.dice().Below(2)}});
}

Ints SmallPads(GraphMaker& g, int64_t axes) {
  Ints pads(2 * axes);
  for (int64_t& pad : pads) pad = g.dice().Among({0, 0, 1});
  return pads;
}

Traced MaybePadded(GraphMaker& g, const Traced& x) {
  if (x.rank() < 3) throw OutOfRange("no spatial axes");
  if (!g.dice().OneIn(3)) return x;
  Ints pads = SmallPads(g, x.rank());
  if (!g.dice().OneIn(8)) pads[0] = pads[1] = pads[x.rank()] = pads[x.rank() + 1] = 0;
  const Traced fill = g.dice().OneIn(5) ? g.Number(g.dice().Among({-1, 1})) : Traced();
  return g.Op("Pad", {x, g.List(pads), fill}, {{"mode", g.dice().OneIn(8) ? "edge" : "constant"}});
}

Attributes WindowAttributes(GraphMaker& g, int64_t axes, int64_t kernel) {
  Attributes attributes = {{"kernel_shape", Ints(axes, kernel)},
                           {"strides", Ints(axes, g.dice().Among({1, 1, 2}))}};
  if (g.dice().OneIn(5)) {
    attributes.Set("auto_pad", g.dice().Among({"VALID", "SAME_UPPER", "SAME_LOWER"}));
  } else if (kernel > 1 && g.dice().OneIn(2)) {
    attributes.Set("pads", SmallPads(g, axes));
  }
  return attributes;
}

void BatchNorm(GraphMaker& g, const Traced& x) {
  const Ints channels = {x.sample().dim(1)};
  g.Op("BatchNormalization", {x, g.Weights(channels), g.Weights(channels), g.Weights(channels),
                              g.Weights(channels, 0.5, 1.5)});
}

// What tends to follow a layer.
void Epilogue(GraphMaker& g) {
  for (int64_t i = g.dice().Below(4); i > 0; --i) {
    const auto step = g.dice().Among({BatchNorm, WithConstant, WithConstant, Binary, Unary, Clip});
    step(g, g.Pick());
  }
}

void Convolution(GraphMaker& g, const Traced& input) {
  const Traced x = MaybePadded(g, input);
  const int64_t in = x.shape()[1], groups = g.dice().Among({int64_t{1}, int64_t{2}, in});
  const int64_t out = groups * g.dice().Among({1, 2}), kernel = g.dice().Among({1, 2, 3});
  const bool transposed = g.dice().OneIn(4);
  Ints shape = transposed ? Ints{in, out / groups} : Ints{out, in / groups};
  shape.resize(x.rank(), kernel);
  const Attributes attributes = WindowAttributes(g, x.rank() - 2, kernel).With({{"group", groups}});
  g.Op(transposed ? "ConvTranspose" : "Conv",
       {x, g.Weights(shape), g.dice().OneIn(2) ? g.Weights({out}) : Traced()}, attributes);
  Epilogue(g);
}

void Pool(GraphMaker& g, const Traced& input) {
  const Traced x = MaybePadded(g, input);
  if (g.dice().OneIn(6)) return void(g.Op("GlobalAveragePool", {x}));
  Attributes attributes = WindowAttributes(g, x.rank() - 2, g.dice().Among({1, 2, 3}));
  if (!attributes.Find("auto_pad") && g.dice().OneIn(4)) attributes.Set("ceil_mode", 1);
  const bool averages = g.dice().OneIn(2);
  if (averages) attributes.Set("count_include_pad", g.dice().Below(2));
  g.Op(averages ? "AveragePool" : "MaxPool", {x}, attributes);
}

void Product(GraphMaker& g, const Traced& x) {
  Dice& dice = g.dice();
  const int64_t in = x.sample().dim(-1), out = dice.Among({in, int64_t{3}});
  if (x.rank() == 2 && dice.OneIn(2)) {
    const Attributes attributes = {{"alpha", dice.Among({1.0, 0.5})},
                                   {"beta", dice.Among({1.0, -2.0})},
                                   {"transA", dice.OneIn(4)},
                                   {"transB", dice.Below(2)}};
    g.Op("Gemm", {x, g.Weights({out, in}), dice.OneIn(2) ? Operand(g, x) : Traced()}, attributes);
  } else {
    const Traced y = g.Op("MatMul", {x, dice.OneIn(5)   ? g.Pick()
                                        : dice.OneIn(4) ? g.Op("Transpose", {g.Weights({out, in})})
                                                        : g.Weights({in, out})});
    if (dice.OneIn(2)) g.Op("Add", {y, g.Weights({out})});
  }
  Epilogue(g);
}

// An activation spelt out, at times with a wrong constant or on another value.
void Activation(GraphMaker& g, const Traced& x) {
  const auto number = [&](double right) {
    return g.Number(g.dice().OneIn(12) ? right + 1 : right);
  };
  const Traced factor = g.dice().OneIn(10) ? g.Pick() : x;
  const int64_t kind = g.dice().Below(4);
  if (kind == 0) g.Op("Mul", {factor, g.Op("Sigmoid", {x})});
  if (kind == 1) g.Op("Mul", {factor, g.Op("Tanh", {g.Op("Softplus", {x})})});
  if (kind == 2) {
    const Traced gate = g.Op("Clip", {g.Op("Add", {x, number(3)}), number(0), number(6)});
    g.Op("Div", {g.Op("Mul", {factor, gate}), number(6)});
  }
  if (kind == 3) {
    const Traced erf = g.Op("Erf", {g.Op("Div", {x, number(1.4142135)})});
    g.Op("Mul", {g.Op("Mul", {factor, g.Op("Add", {erf, number(1)})}), number(0.5)});
  }
}

void Normalization(GraphMaker& g, const Traced& x) {
  const Traced axes = g.List({g.dice().OneIn(4) ? AnyAxis(g, x.rank()) : -1});
  const Traced centred = g.dice().OneIn(3) ? x : g.Op("Sub", {x, g.Op("ReduceMean", {x, axes})});
  const Traced variance = g.Op("ReduceMean", {g.Op("Pow", {centred, g.Number(2)}), axes});
  const Traced y = g.Op("Div", {centred, g.Op("Sqrt", {g.Op("Add", {variance, g.Number(0.01)})})});
  if (!g.dice().OneIn(4)) g.Op("Add", {g.Op("Mul", {y, Operand(g, y)}), Operand(g, y)});
}

void Attention(GraphMaker& g, const Traced& x) {
  if (x.rank() != 3) throw OutOfRange("not a batch of sequences");
  const auto heads = [&](const Ints& order) {
    Traced projected = g.Op("MatMul", {x, g.Weights({x.shape()[2], 4})});
    if (!g.dice().OneIn(4)) projected = g.Op("Add", {projected, g.Weights({4})});
    return g.Op("Transpose", {g.Op("Reshape", {projected, g.List({0, 0, 2, 2})})},
                {{"perm", order}});
  };
  Traced scores = g.Op("MatMul", {heads({0, 2, 1, 3}), heads({0, 2, 3, 1})});
  for (int64_t i = g.dice().Below(3); i > 0; --i)
    scores = g.Op(g.dice().Among({"Add", "Mul", "Div"}), {scores, Operand(g, scores)});
  const Traced weights = g.Op("Softmax", {scores}, {{"axis", g.dice().Among({-1, -1, 3, 2})}});
  const Traced mixed = g.Op("MatMul", {weights, heads({0, 2, 1, 3})});
  g.Op("Reshape", {g.Op("Transpose", {mixed}, {{"perm", Ints{0, 2, 1, 3}}}), g.List({0, 0, 4})});
}

// On a constant, on a size that may be known, or on the data.
void Branch(GraphMaker& g, const Traced& x) {
  const int64_t kind = g.dice().Below(3);
  const auto first = [&](const Traced& list) {
    return g.Op("Gather", {list, g.Constant(Tensor::Scalar(DType::kInt64, 0))});
  };
  if (kind == 0) g.Branch(g.Constant(Tensor::Scalar(DType::kBool, g.dice().Among({0, 1}))));
  if (kind == 1) g.Branch(g.Op("Equal", {first(g.Op("Shape", {x})), first(g.List({2}))}));
  if (kind == 2) g.Branch(Mask(g, first(g.Op("Reshape", {x, g.List({-1})}))));
}

}  // namespace

void AddMotif(GraphMaker& maker) {
  const auto motif = maker.dice().Among(
      {Unary,     Unary,      WithConstant,   WithConstant, WithConstant, Binary,  Binary,
       Clip,      Casts,      Choose,         Transpose,    Transpose,    Reshape, Reshape,
       UnitAxes,  UnitAxes,   ReshapeBySizes, Slice,        Slice,        Gather,  SplitAndJoin,
       AlongAxis, BatchNorm,  Convolution,    Convolution,  Pool,         Product, Product,
       Attention, Activation, Normalization,  Branch,       Branch});
  const Traced x = maker.Pick();
  if (x.rank() == 0) return void(maker.Op("Unsqueeze", {x, maker.List({0})}));
  motif(maker, x);
}

}  // namespace tenon::testing
