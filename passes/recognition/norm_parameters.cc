#include "passes/recognition/norm_parameters.h"

#include <algorithm>
#include <optional>

#include "passes/recognition/formula.h"
#include "support/make_error.h"

namespace tenon::recognition {
namespace {

constexpr size_t kScale = 1, kBias = 2;

// Whether the parameters from `first` on do nothing.
bool IsVacantFrom(const Node& norm, size_t first) {
  return (first > kScale || SplatValue(norm.input(kScale)) == 1) &&
         (!norm.input(kBias) || SplatValue(norm.input(kBias)) == 0);
}

// The shape that a parameter has as an operand of the normalisation, and as a factor of its result.
struct ParameterShape {
  Ints own;
  Ints broadcast;
};

std::optional<ParameterShape> ShapeOfParameters(const Node& norm) {
  const std::optional<Dims>& x = norm.input(0)->type().shape;
  if (!x) return std::nullopt;
  const bool by_channel = norm.Is("GroupNormalization");
  const int64_t axis = by_channel ? 1 : norm.Int("axis");
  const auto first = axis < 0 ? x->end() + axis : x->begin() + axis;
  const std::optional<Ints> own = ToNumbers(Dims(first, by_channel ? first + 1 : x->end()));
  if (!own) return std::nullopt;
  Ints broadcast = *own;
  broadcast.resize(x->end() - first, 1);
  return ParameterShape{*own, broadcast};
}

Ints WithoutLeadingOnes(const Ints& shape) {
  return {std::find_if(shape.begin(), shape.end(), [](int64_t size) { return size != 1; }),
          shape.end()};
}

// `op`(norm, parameter) becomes operand `slot` of the normalisation.
Rule TakeParameter(const std::string& norm_op, const char* op, size_t slot) {
  Rule rule(slot == kScale ? "take_scale" : "take_bias", Numerics::kReassociates);
  const Var x = rule.Value("x"), parameter = rule.Value("parameter");
  const NodeVar norm = rule.Node(std::string_view(norm_op), {x, rule.Rest()});
  rule.Root(op, {norm, parameter});
  const auto shape = rule.Derive([=](const Match& m) { return ShapeOfParameters(m.node(norm)); });

  rule.Where([=](const Match& m) {
    if (!IsVacantFrom(m.node(norm), slot) || !m[shape] || m[parameter] == m[norm]) return false;
    // What is not constant cannot be reshaped for free.
    return m[parameter]->constant() || (m[parameter]->type().FixedShape() == m[shape]->own &&
                                        m[shape]->own == m[shape]->broadcast);
  });
  rule.Require("parameter_shape", [=](const Match& m) -> Verdict {
    const Ints sizes = WithoutLeadingOnes(*m[parameter]->type().FixedShape());
    if (m[parameter]->rank() <= m[x]->rank() &&
        (sizes.empty() || sizes == WithoutLeadingOnes(m[shape]->broadcast))) {
      return true;
    }
    return Verdict::No(Format("{} is {}, but the parameters of a {} are {}",
                              Describe(*m[parameter]), ToString(m[parameter]->type()),
                              ToString(m[x]->type()), ToString(ToDims(m[shape]->broadcast))));
  });
  rule.Replace([=](const Match& m, Rewriter& rw) {
    Values inputs = m.node(norm).inputs();
    inputs.resize(std::max(inputs.size(), slot + 1));
    inputs[slot] = m[parameter];
    const Ints& own = m[shape]->own;
    if (const Tensor* given = m[parameter]->constant(); given && given->shape() != own) {
      inputs[slot] =
          rw.Constant(given->size() == 1 ? Tensor::Full(given->dtype(), own, given->DoubleAt(0))
                                         : given->Reshaped(own),
                      m[parameter]->name());
    }
    return rw.Emit(norm_op, inputs, m.node(norm).attributes());
  });
  return rule;
}

// On 16-bit floats the operator itself computes in float32.
Rule TakeCasts(const std::string& norm_op) {
  Rule rule("take_casts", Numerics::kReassociates);
  const Var x = rule.Value("x");
  const NodeVar widened = rule.Shared(rule.Node("Cast", {x}));
  const NodeVar norm = rule.Node(std::string_view(norm_op), {widened, rule.Rest()});
  const NodeVar narrowed = rule.Root("Cast", {norm});

  rule.Where(AttrIs(norm, "stash_type", DType::kFloat32));
  rule.Where(AttrIs(widened, "to", DType::kFloat32));
  const auto is_round_trip = [=](const Match& m) {
    const DType dtype = m[x]->dtype();
    return IsFloat(dtype) && BitWidth(dtype) == 16 && m[narrowed]->dtype() == dtype &&
           IsVacantFrom(m.node(norm), kScale);
  };
  rule.Where(
      Demanding({{.var = narrowed, .attributes = {{"to", DType::kFloat16}}}}, is_round_trip));
  RequireOperator(rule, norm_op, x);
  rule.Replace([=](const Match& m, Rewriter& rw) {
    Values inputs = {m[x]};
    for (size_t slot = kScale; const Value* given = m.node(norm).input(slot); ++slot) {
      inputs.push_back(rw.Constant(given->constant()->Cast(m[x]->dtype()), given->name()));
    }
    return rw.Emit(norm_op, inputs, m.node(norm).attributes());
  });
  return rule;
}

}  // namespace

Rules WithParameterRules(Rules rules, const std::string& op) {
  rules.push_back(TakeCasts(op));
  rules.push_back(TakeParameter(op, "Mul", kScale));
  if (op != "RMSNormalization") rules.push_back(TakeParameter(op, "Add", kBias));
  return rules;
}

}  // namespace tenon::recognition
