// Operators that compute each element from those at the same place. The formulas give what the
// evaluator's do for NaN and the infinities, and integers wrap around.

#include <array>

#include "backends/gpu/codegen/recipe.h"
#include "ops/interfaces.h"

namespace tenon::gpu {
namespace {

constexpr const char* kCheapFormula = "cheap formula";
constexpr const char* kCostlyFormula = "costly formula";

std::string Apply(const PointwiseFormula& formula, const Site& site, const Indices& at) {
  std::array<std::string, 2> parameters;
  for (size_t index = 0; index < parameters.size() && formula.attributes[index]; ++index) {
    const Attribute& value = site.node().Attr(formula.attributes[index]);
    parameters[index] =
        value.kind() == Attribute::Kind::kInt ? ToString(value) : Literal(value.AsFloat());
  }
  const std::string_view text = IsFloat(site.in(0).dtype) ? formula.real : formula.integer;
  const auto fill = [&](const std::string& x, const std::string& y) {
    return site.Let(Format(fmt::runtime(text), x, y, parameters[0], parameters[1]));
  };
  std::string value = site.ReadBroadcast(0, at);
  if (text.find("{1}") == std::string_view::npos) return fill(value, "");
  for (size_t operand = 1; operand < site.request.inputs.size(); ++operand) {
    value = fill(value, site.ReadBroadcast(operand, at));
  }
  return value;
}

// An activation of floats alone is written as it is at the end of a fused operator.
std::optional<Activation> FloatActivation(const Node& node) {
  return Def(node).Find<PointwiseFormula>()->integer.empty() ? AsActivation(node) : std::nullopt;
}

std::string ApplyOwnFormula(const Site& site, const Indices& at) {
  if (const std::optional<Activation> activation = FloatActivation(site.node()))
    return Activate(site.writer, *activation, site.read(0, at));
  return Apply(*Def(site.node()).Find<PointwiseFormula>(), site, at);
}

Verdict HasFormula(const Node& node) {
  if (FloatActivation(node)) return OnFloats(node);
  const PointwiseFormula& formula = *Def(node).Find<PointwiseFormula>();
  const DType dtype = node.input(0)->dtype();
  if (!(IsFloat(dtype) ? formula.real : formula.integer).empty()) return true;
  return Verdict::No(Format("its operand is {}", ToString(dtype)));
}

std::string Mean(const Site& site, const Indices& at) {
  const std::string sum = Apply({"{0} + {1}"}, site, at);
  return site.Let(Format("{} / {}.0f", sum, site.request.inputs.size()));
}

// A zero divisor gives 0. The divisor -1 is kept from the hardware, where the lowest value traps.
std::string Divide(const Site& site, const Indices& at) {
  const std::string_view integer = IsSigned(site.out().dtype)
                                       ? "{1} == 0 ? 0 : {1} == -1 ? (i64)(0 - (u64){0}) : {0} / "
                                         "({1} == 0 || {1} == -1 ? 1 : {1})"
                                       : "{1} == 0 ? 0 : {0} / ({1} == 0 ? 1 : {1})";
  return Apply({"{0} / {1}", integer}, site, at);
}

std::string Modulo(const Site& site, const Indices& at) {
  const bool is_signed = IsSigned(site.out().dtype);
  const std::string rest =
      Apply({"fmod({0}, {1})",
             is_signed ? "{0} % ({1} == 0 || {1} == -1 ? 1 : {1})" : "{0} % ({1} == 0 ? 1 : {1})"},
            site, at);
  if (site.node().Int("fmod") != 0 || !is_signed) return rest;
  return site.Let(Format("{0} != 0 && ({0} < 0) != ({1} < 0) ? {0} + {1} : {0}", rest,
                         site.ReadBroadcast(1, at)));
}

std::string Shift(const Site& site, const Indices& at) {
  const bool left = site.node().String("direction") == "LEFT";
  return Apply({{}, left ? "{1} < 64 ? (u64){0} << {1} : 0" : "{1} < 64 ? (u64){0} >> {1} : 0"},
               site, at);
}

constexpr std::string_view kIntegerPower = R"(FUNCTION u64 integer_power(i64 base, i64 exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? (exponent % 2 == 0 ? 1 : base) : 0;
  u64 result = 1;
  for (u64 square = base; exponent != 0; exponent /= 2, square *= square) {
    if (exponent % 2 != 0) result *= square;
  }
  return result;
})";

std::string Power(const Site& site, const Indices& at) {
  if (!IsFloat(site.out().dtype)) site.writer.Helper("integer_power", kIntegerPower);
  const Tensor& exponent = site.in(1).contents;
  const double known = exponent.defined() && exponent.size() == 1 ? exponent.DoubleAt(0) : 0;
  const std::string_view real = known == 2   ? "mul_rn({0}, {0})"
                                : known == 3 ? "mul_rn({0} * {0}, {0})"
                                             : "pow({0}, (float){1})";
  return Apply({real, "integer_power({0}, {1})"}, site, at);
}

Verdict SupportsPower(const Node& node) {
  if (IsFloat(node.input(0)->dtype()) || !IsFloat(node.input(1)->dtype())) return true;
  return Verdict::No("it raises an integer to a float's power");
}

std::string Where(const Site& site, const Indices& at) {
  const std::string condition = site.ReadBroadcast(0, at), if_true = site.ReadBroadcast(1, at);
  return site.Let(Format("{} ? {} : {}", condition, if_true, site.ReadBroadcast(2, at)));
}

// A float's bound that is left out is the end of its finite range.
std::string Clip(const Site& site, const Indices& at) {
  const DType dtype = site.out().dtype;
  std::string value = site.read(0, at);
  for (const size_t operand : {1, 2}) {
    const bool low = operand == 1;
    if (!site.request.Has(operand) && !IsFloat(dtype)) continue;
    const std::string bound =
        site.request.Has(operand)
            ? site.ReadScalar(operand)
            : Literal(static_cast<float>(low ? Lowest(dtype) : Highest(dtype)));
    value = site.Let(Format("{0} {2} {1} ? {1} : {0}", value, bound, low ? '<' : '>'));
  }
  return value;
}

// A float saturates to 64 bits and wraps around from there; NaN is 0.
constexpr std::string_view kTruncate = R"(FUNCTION u64 truncated(float v, bool is_signed) {
  const float limit = 9223372036854775808.0f;
  const u64 top = (u64)1 << 63;
  if (v >= limit) return is_signed ? top - 1 : v < 2 * limit ? (u64)v : ~(u64)0;
  return v != v ? 0 : v <= -limit ? top : (u64)(i64)v;
})";

std::string Cast(const Site& site, const Indices& at) {
  const DType from = site.in(0).dtype, to = site.out().dtype;
  const std::string x = site.read(0, at);
  if (ValueType(from) == ValueType(to)) return x;
  if (to == DType::kBool) return site.Let(x + " != 0");
  if (!IsFloat(from)) return site.Let(x);
  site.writer.Helper("truncated", kTruncate);
  return site.Let(Format("truncated({}, {})", x, to != DType::kUInt64));
}

std::string BatchNorm(const Site& site, const Indices& at) {
  const Indices channel = {at.size() > 1 ? at[1] : 0};
  const std::string x = site.read(0, at), scale = site.read(1, channel),
                    bias = site.read(2, channel);
  const std::string mean = site.read(3, channel), variance = site.read(4, channel);
  const std::string factor = site.Float(
      Format("{} / sqrt({} + {})", scale, variance, Literal(site.node().Float("epsilon"))));
  return site.Float(Format("({} - {}) * {} + {}", x, mean, factor, bias));
}

Verdict IsInference(const Node& node) {
  if (node.Int("training_mode") != 0) return Verdict::No("it is in training mode");
  return node.outputs().size() == 1 ? Verdict(true) : Verdict::No("it gives statistics");
}

std::string Dropout(const Site& site, const Indices& at, size_t result) {
  return result == 0 ? site.read(0, at) : "true";
}

Verdict DropsNothing(const Node& node) {
  const Value* training = node.input(2);
  const Tensor* flag = training ? training->constant() : nullptr;
  if (!training || (flag && flag->size() == 1 && flag->IntAt(0) == 0)) return true;
  return Verdict::No("it may be in training mode");
}

// The scale or zero point of the element `at`: one for all, one per slice, or one per block.
std::string QuantizationParameter(const Site& site, size_t operand, Indices at) {
  if (!site.request.Has(operand)) return "0";
  if (site.in(operand).size() == 1) return site.ReadScalar(operand);
  const int64_t axis = site.Axis(), block = site.node().Int("block_size");
  if (block == 0) return site.read(operand, {at[axis]});
  at[axis] = at[axis] / block;
  return site.read(operand, at);
}

// Ties go to even, and NaN to the low end of the range.
std::string Quantize(const Site& site, const Indices& at) {
  const int64_t requested = site.node().Int("precision");
  const DType precision = requested == 0 ? site.in(1).dtype : DTypeFromNumber(requested);
  const auto rounded = [&](const std::string& value) {
    return RoundedTo(site.writer, precision, site.Float(value));
  };
  const std::string x = rounded(site.read(0, at)),
                    scale = rounded(QuantizationParameter(site, 1, at));
  const std::string steps = rounded(Format("{} / {}", x, scale));
  const DType level = site.out().dtype;
  return site.Let(Format(
      "fmin(fmax(rint({}) + {}, {}), {})", steps, QuantizationParameter(site, 2, at),
      Literal(static_cast<float>(Lowest(level))), Literal(static_cast<float>(Highest(level)))));
}

Verdict SupportsQuantize(const Node& node) {
  const DType level = node.output()->dtype();
  if (IsInteger(level) && BitWidth(level) <= 16 && IsFloat(node.input(1)->dtype())) return true;
  return Verdict::No(
      Format("it makes {} with a scale of {}", ToString(level), ToString(node.input(1)->dtype())));
}

std::string Dequantize(const Site& site, const Indices& at) {
  const std::string x = site.read(0, at), zero = QuantizationParameter(site, 2, at);
  return site.Let(Format("mul_rn((float)(({}){} - {}), {})",
                         BitWidth(site.in(0).dtype) < 32 ? "int" : "i64", x, zero,
                         QuantizationParameter(site, 1, at)));
}

}  // namespace

std::string_view RecipeKey(const Node& node) {
  const auto* formula = Def(node).Find<PointwiseFormula>();
  if (!formula || !Has(node, Trait::kElementwise)) return node.op().id;
  return formula->costly ? kCostlyFormula : kCheapFormula;
}

void AddPointwise(Recipes& recipes) {
  for (const char* key : {kCheapFormula, kCostlyFormula}) {
    recipes[key] = {.element = OneResult(ApplyOwnFormula), .supports = HasFormula};
  }
  recipes[kCostlyFormula].costly = true;
  recipes["BatchNormalization"] = {.element = OneResult(BatchNorm), .supports = IsInference};
  recipes["BitShift"] = {OneResult(Shift)};
  recipes["Cast"] = recipes["CastLike"] = {OneResult(Cast)};
  recipes["Clip"] = {OneResult(Clip)};
  recipes["DequantizeLinear"] = {OneResult(Dequantize)};
  recipes["Div"] = {OneResult(Divide)};
  recipes["Dropout"] = {.element = Dropout, .supports = DropsNothing};
  recipes["Mean"] = {.element = OneResult(Mean), .supports = OnFloats};
  recipes["Mod"] = {.element = OneResult(Modulo), .costly = true};
  recipes["Pow"] = {.element = OneResult(Power), .costly = true, .supports = SupportsPower};
  recipes["QuantizeLinear"] = {.element = OneResult(Quantize), .supports = SupportsQuantize};
  recipes["Where"] = {OneResult(Where)};
}

}  // namespace tenon::gpu
