// Quantised models, always as at inference. Paddle holds levels in floats, and its "scale" is a
// threshold: the magnitude that the highest level stands for. Here the levels become integers
// between QuantizeLinear and DequantizeLinear, which is the form that backends compute in 8 bits.
#include <algorithm>
#include <optional>

#include "formats/paddle/operators/families.h"
#include "support/make_error.h"

namespace tenon::paddle {
namespace {

// The axis of parameters that serve the whole tensor.
constexpr int64_t kWhole = -1;

int64_t HighestLevel(int64_t bits) {
  if (bits < 2 || bits > 16) throw Unimplemented("it has levels of {} bits", bits);
  return (int64_t{1} << (bits - 1)) - 1;
}

int64_t HighestLevel(const Call& op) {
  return op.Count("qmax", HighestLevel(op.Int("bit_length", 8)));
}

// Two highest levels stand for float8.
DType LevelType(int64_t highest) {
  for (const DType dtype : {DType::kFloat8E4M3FN, DType::kFloat8E5M2}) {
    if (static_cast<double>(highest) == Highest(dtype)) return dtype;
  }
  if (highest > INT16_MAX) throw Unimplemented("its highest level is {}", highest);
  return highest > INT8_MAX ? DType::kInt16 : DType::kInt8;
}

Expr AsParameter(const Expr& given, int64_t axis) {
  return axis == kWhole ? given.AsScalar() : given.Reshape({-1});
}

Expr AlongAxis(const Expr& parameter, const Expr& x, int64_t axis) {
  return axis == kWhole ? parameter : parameter.PadRank(x.rank() - x.Axis(axis));
}

// Runtimes fuse a pair only if it has its zero points.
Expr ApplyLinear(const char* op, const Expr& x, const Expr& step, DType levels, int64_t axis) {
  Emitter& e = x.emitter();
  if (axis == kWhole) return x.Apply(op, {step, e.Scalar(levels, 0)});
  return x.Apply(op, {step, e.Constant(Tensor::Zeros(levels, {x.FixedSize(axis)}))},
                 {{"axis", axis}});
}

// The levels of `x`, in its own type. The rounding of type 0 has one more level below zero, and
// takes ties to even.
Expr Quantize(const Call& op, const Expr& x, const Expr& threshold, int64_t axis,
              int64_t default_rounding) {
  const int64_t highest = HighestLevel(op);
  const DType dtype = LevelType(highest);
  const bool to_even = op.Int("round_type", default_rounding) == 0;
  const int64_t lowest = to_even && !IsNarrow(dtype) ? -highest - 1 : -highest;
  const Expr limit = Where(threshold > 1e-30, threshold, threshold + 1e-6);
  // Arithmetic on weights is folded, which QuantizeLinear is not.
  if (x.value()->constant() && !IsNarrow(dtype)) {
    const Expr scaled = (x * AlongAxis(highest * limit.Apply("Reciprocal"), x, axis))
                            .Apply("Clip", {lowest, highest});
    if (to_even) return scaled.Apply("Round").Cast(dtype).Cast(x.dtype());
    const Expr magnitude = (scaled.Apply("Abs") + 0.5).Apply("Floor");
    return (magnitude * scaled.Apply("Sign")).Cast(dtype).Cast(x.dtype());
  }
  const Expr step = limit / highest;
  Expr bounded = x;
  if (static_cast<double>(lowest) != Lowest(dtype)) {
    const Expr low = AlongAxis(step * lowest, x, axis), high = AlongAxis(limit, x, axis);
    bounded =
        axis == kWhole ? x.Apply("Clip", {low, high}) : x.Apply("Max", {low}).Apply("Min", {high});
  }
  return ApplyLinear("QuantizeLinear", bounded, step, dtype, axis).Cast(x.dtype());
}

bool OnlyMoves(const Node& node) { return Has(node, Trait::kReshapes) || node.Is("Transpose"); }

// The same numbers in a type that DequantizeLinear takes; none unless they are known to fit one.
Expr AsLevels(const Expr& x) {
  const auto holds_levels = [](DType dtype) {
    return dtype == DType::kInt8 || dtype == DType::kInt16 || IsNarrow(dtype);
  };
  if (holds_levels(x.dtype())) return x;
  Emitter& e = x.emitter();
  if (const Tensor* constant = x.value()->constant()) {
    const Tensor levels = constant->Cast(DType::kInt8);
    if (!std::ranges::equal(levels.ToDoubles(), constant->ToDoubles())) return {};
    return e.Use(e.builder().Constant(levels, x.value()->name()));
  }
  const Node* node = x.value()->producer();
  if (!node) return {};
  if (node->Is("Cast") && IsFloat(x.dtype()) && holds_levels(node->input(0)->dtype()))
    return e.Use(node->input(0));
  if (!OnlyMoves(*node)) return {};
  Values inputs = node->inputs();
  inputs[0] = AsLevels(e.Use(inputs[0])).value();
  return inputs[0] ? e.Use(e.builder().Clone(*node, inputs).output()) : Expr();
}

// The one step with which these levels were made; none if they have no such thing.
Expr StepOf(const Expr& levels) {
  const Node* node = levels.value()->producer();
  while (node && OnlyMoves(*node)) node = node->input(0)->producer();
  const bool has_one = node && node->Is("QuantizeLinear") && node->input(1)->rank() == 0;
  return has_one ? levels.emitter().Use(node->input(1)) : Expr();
}

// The older format multiplies levels by levels, and scales the sums. This moves the steps onto the
// two factors, or gives none if `sums` are not such a product's.
Expr DequantizeFactors(const Expr& sums, const Expr& step, int64_t axis) {
  const Node* product = sums.value()->producer();
  if (!product || !product->IsOneOf({"Conv", "MatMul"}) || product->input(2)) return {};
  const bool is_conv = product->Is("Conv");
  if (axis != kWhole && sums.Axis(axis) != (is_conv ? 1 : sums.rank() - 1)) return {};
  Emitter& e = sums.emitter();
  const Expr x = AsLevels(e.Use(product->input(0))), w = AsLevels(e.Use(product->input(1)));
  const Expr x_step = x && w && w.rank() >= 2 ? StepOf(x) : Expr();
  if (!x_step) return {};
  const int64_t w_axis = axis == kWhole ? kWhole : is_conv ? 0 : w.rank() - 1;
  const Exprs factors = {ApplyLinear("DequantizeLinear", x, x_step, x.dtype(), kWhole),
                         ApplyLinear("DequantizeLinear", w, step / x_step, w.dtype(), w_axis)};
  return Apply(product->op().id, factors, product->attributes());
}

Expr Dequantize(const Expr& x, const Expr& step, int64_t axis) {
  if (step.dtype() == DType::kFloat32) {
    if (const Expr levels = AsLevels(x))
      return ApplyLinear("DequantizeLinear", levels, step, levels.dtype(), axis);
    if (const Expr product = DequantizeFactors(x, step, axis)) return product;
  }
  const Expr real = x.Cast(step.dtype());
  return real * AlongAxis(step, real, axis);
}

// Paddle reads no zero point.
Expr Linear(Call& op) {
  const Expr x = op.In("X");
  if (op.Flag("only_observer")) return x;
  const int64_t axis = std::max(op.Int("quant_axis", 0), kWhole);
  const Expr threshold = AsParameter(op.In("Scale"), axis);
  if (op.type().starts_with("dequantize")) return Dequantize(x, threshold / HighestLevel(op), axis);
  return Quantize(op, x, threshold, axis, /*default_rounding=*/0);
}

// The threshold is stored, or is the largest magnitude of the tensor or of each of its channels.
Expr FakeQuantize(Call& op) {
  const Expr x = op.In("X");
  const bool by_channel = op.type().starts_with("fake_channel_wise");
  const int64_t axis = by_channel ? x.Axis(op.Int("quant_axis", 0)) : kWhole;
  Expr threshold = op.Optional("InScale");
  if (!threshold) {
    Ints others;
    for (int64_t other = 0; by_channel && other < x.rank(); ++other) {
      if (other != axis) others.push_back(other);
    }
    threshold = x.Apply("Abs");
    if (!by_channel || !others.empty()) threshold = threshold.Reduce("ReduceMax", others);
  }
  if (op.Wants(1)) op.Set(1, {threshold.Reshape({-1})});
  threshold = AsParameter(threshold, axis);
  const Expr levels = Quantize(op, x, threshold, axis, /*default_rounding=*/1);
  const bool dequantizes = op.type().find("_dequantize_") != std::string::npos;
  return dequantizes ? Dequantize(levels, threshold / HighestLevel(op), axis) : levels;
}

Expr DequantizeByRange(Call& op) {
  return Dequantize(op.In("X"), op.In("Scale").AsScalar() / op.Real("max_range"), kWhole);
}

// With two thresholds it reads a product's sums: the weights' for each channel, then the input's.
Expr DequantizeChannels(Call& op) {
  const Exprs thresholds = op.All("Scales");
  Ints bits = op.Get("quant_bits").ints;
  if (bits.empty()) bits = {8};
  if (thresholds.empty() || thresholds.size() > std::min<size_t>(bits.size(), 2))
    throw InvalidArgument("it needs one or two scales, and 'quant_bits' for each");
  const Expr x = op.In("X");
  Expr step = thresholds[0].Reshape({-1}) / HighestLevel(bits[0]);
  if (thresholds.size() == 1) return Dequantize(x, step, x.Axis(op.Int("quant_axis", 0)));
  step = step * (thresholds[1].AsScalar() / HighestLevel(bits[1]));
  return Dequantize(x, step, x.Axis(op.Int("x_num_col_dims", 1)));
}

// It only recorded a range during training.
Expr Observe(Call& op) { return op.Wants(0) ? op.In("X") : Expr(); }

}  // namespace

Translations Quantization() {
  constexpr std::string_view kWithScale = "Out OutScale";
  return {
      {"quantize_linear dequantize_linear", "quantize_linear dequantize_linear", "X Scale", Linear},
      {"fake_quantize_abs_max fake_quantize_range_abs_max fake_quantize_moving_average_abs_max "
       "fake_quantize_dequantize_abs_max fake_quantize_dequantize_moving_average_abs_max "
       "fake_channel_wise_quantize_dequantize_abs_max",
       "fake_quantize_abs_max fake_quantize_range_abs_max fake_quantize_moving_average_abs_max "
       "fake_quantize_dequantize_abs_max fake_quantize_dequantize_moving_average_abs_max "
       "fake_channel_wise_quantize_dequantize_abs_max",
       "X InScale", FakeQuantize, kWithScale},
      {"fake_dequantize_max_abs dequantize_abs_max", "fake_dequantize_max_abs dequantize_abs_max",
       "X Scale", DequantizeByRange},
      {"fake_channel_wise_dequantize_max_abs", "fake_channel_wise_dequantize_max_abs", "X Scales",
       DequantizeChannels},
      {"moving_average_abs_max_scale", "", "X", Observe},
  };
}

}  // namespace tenon::paddle
