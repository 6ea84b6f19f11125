// The standard's Attention says in attributes what tenon's says in steps and layouts.

#include <cmath>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ops/expr.h"
#include "ops/transformer/attention.h"
#include "passes/transformer/attention_rules.h"
#include "passes/transformer/passes.h"
#include "support/make_error.h"

namespace tenon::transformer {
namespace {

constexpr size_t kMask = 3, kPastKeys = 4, kKeyCounts = 6, kShownScores = 3;

bool IsRead(const Value* result) { return result && result->use_count() > 0; }

// The number of heads in an operand, and their depth; empty unless both are known and sensible.
std::optional<Ints> HeadsOf(const Node& node, size_t operand) {
  const Value& tokens = *node.input(operand);
  const bool packed = tokens.rank() == 3;
  const Dim count =
      packed ? node.Int(operand == kQueries ? "q_num_heads" : "kv_num_heads") : tokens.dim(1);
  const Dim depth = packed ? FloorDiv(tokens.dim(2), count) : tokens.dim(3);
  const bool sensible =
      ProvablyLess(0, count * depth) && ProvablyLess(count * depth, HeadLayout::kLargest);
  return sensible ? ToNumbers({count, depth}) : std::nullopt;
}

// Query i sees the keys up to `i + past`. `keys` includes the past ones.
Value* CausalMask(GraphBuilder& builder, Value* queries, Value* keys, Value* past) {
  Emitter e(builder);
  const auto length = [&](Value* tokens) {
    return e.Use(tokens).Apply("Shape").Apply("Gather", {tokens->rank() - 2});
  };
  const auto places = [&](Value* tokens) {
    return e.Scalar(DType::kInt64, 0).Apply("Range", {length(tokens), 1});
  };
  Expr last_seen = places(queries).Unsqueeze({1});
  if (past) last_seen = last_seen + length(past);
  return places(keys).Apply("LessOrEqual", {last_seen}).value();
}

Verdict IsPlainAttention(const Node& attention) {
  for (const size_t operand : {kQueries, kKeys, kValues}) {
    const Value& tokens = *attention.input(operand);
    if (tokens.dtype() == DType::kFloat32 && HeadsOf(attention, operand)) continue;
    return Verdict::No(Format("'{}' is {}, not float32 with heads of a known number and size",
                              tokens.name(), ToString(tokens.type())));
  }
  if (attention.input(kKeyCounts)) return Verdict::No("its keys are padded");
  if (IsRead(attention.output(kShownScores))) return Verdict::No("its scores are read");
  const Value* mask = attention.input(kMask);
  const Value* past = attention.input(kPastKeys);
  const Dim keys = attention.input(kKeys)->dim(-2) + (past ? past->dim(2) : 0);
  if (mask && ((mask->dtype() != DType::kBool && mask->dtype() != DType::kFloat32) ||
               (mask->dim(-1) != keys && mask->dim(-1) != 1))) {
    return Verdict::No(
        Format("its mask is {}, for {} keys", ToString(mask->type()), ToString(keys)));
  }
  return true;
}

Values EmitFused(GraphBuilder& builder, const Node& node) {
  const Ints query_heads = *HeadsOf(node, kQueries);
  const bool packed = node.input(kQueries)->rank() == 3;
  const double scale = node.FindAttr("scale") ? node.Float("scale") : 1 / std::sqrt(query_heads[1]);
  Attributes attributes = {{"scale", scale}, {"y_axes", packed ? "bsd" : "bhsd"}};
  // Only a mask can hide every key from a query.
  if (node.input(kMask)) {
    attributes.Set("nans_to_zero", 1);
    attributes.Set("keeps_nans", 1);
  }

  Values inputs;
  for (const size_t operand : {kQueries, kKeys, kValues}) {
    const Ints heads = *HeadsOf(node, operand);
    Value* tokens = node.input(operand);
    HeadLayout layout = {.axes = "bhsd", .repeats = query_heads[0] / heads[0]};
    if (packed && operand != kQueries && (node.input(kPastKeys) || node.output(operand))) {
      tokens = builder.Emit("Reshape", {tokens, builder.IntList({0, 0, heads[0], heads[1]})});
      tokens = builder.Emit("Transpose", {tokens}, {{"perm", Ints{0, 2, 1, 3}}});
    } else if (packed) {
      layout = {"bsd", {0, heads[1], heads[0], heads[1]}, layout.repeats};
    }
    if (operand != kQueries && node.input(kPastKeys)) {
      tokens =
          builder.Emit("Concat", {node.input(kPastKeys + operand - kKeys), tokens}, {{"axis", 2}});
    }
    inputs.push_back(tokens);
    attributes = WithLayout(attributes, operand, layout);
  }

  std::vector<std::string> steps;
  const auto number = [&](double value) { return builder.Scalar(DType::kFloat32, value); };
  if (const float cap = node.Float("softcap"); cap > 0) {
    steps = {"Div", "Tanh", "Mul"};
    inputs.insert(inputs.end(), 2, number(cap));
  }
  const bool causal = node.Int("is_causal") != 0;
  for (Value* mask : {node.input(kMask), causal ? CausalMask(builder, inputs[kQueries],
                                                             inputs[kKeys], node.input(kPastKeys))
                                                : nullptr}) {
    if (!mask) continue;
    inputs.push_back(mask);
    steps.emplace_back(mask->dtype() == DType::kBool ? "Keep" : "Add");
    if (mask->dtype() == DType::kBool) inputs.push_back(number(-INFINITY));
  }
  if (!steps.empty()) attributes.Set("steps", std::move(steps));

  Values results = {builder.Emit(kMultiHeadAttention, inputs, attributes), inputs[kKeys],
                    inputs[kValues]};
  results.resize(node.outputs().size());
  return results;
}

}  // namespace

Rule FromStandardAttention() {
  Rule rule("from_standard_attention", Numerics::kReassociates);
  rule.Root("Attention", {rule.Rest()});

  RequireRunningTarget(rule);
  rule.Require("plain_attention", [](const Match& m) { return IsPlainAttention(m.root()); });
  rule.Replace([](const Match& m, Rewriter& rw) { return EmitFused(rw, m.root()); });
  return rule;
}

}  // namespace tenon::transformer
