// Closes the QDQ groups that a quantiser has left open, and keeps every rounding as it is.
//
// Q keeps the order of numbers, and DQ(Q(0)) is 0. So for a node f that only selects elements,
//   Q(f(x)) = Q(f(DQ(Q(x))))   and   f(DQ(levels)) = DQ(Q(f(DQ(levels))))
// where all have one scale. The first holds of a Clip too. They let a Q or a DQ reach across data
// movement, a MaxPool or a Relu to the node that needs it, and leave f a group of its own.
#include <llvm/ADT/STLExtras.h>

#include <cmath>

#include "backends/accelerator/legalize/legalizer.h"
#include "backends/accelerator/legalize/qdq_emitter.h"
#include "ops/fused/activation.h"

namespace tenon::legalize {
namespace {

using accelerator::DequantizerOf, accelerator::Grid, accelerator::GridOf,
    accelerator::IsRealOperand, accelerator::kDequantize, accelerator::kQuantize,
    accelerator::QuantizerOf, accelerator::Selects;

Rule SameLevels() {
  Rule rule("same_levels", Numerics::kExact);
  const Var levels = rule.Value("levels");
  const NodeVar reals = rule.Shared(rule.Node(kDequantize, {levels, rule.Rest()}));
  rule.Root(kQuantize, {reals, rule.Rest()});
  rule.Where([=](const Match& m) {
    return SchemeOf(m) && GridOf(&m.root()) && GridOf(&m.root()) == GridOf(&m.node(reals));
  });
  rule.Replace([=](const Match& m, Rewriter&) { return m[levels]; });
  return rule;
}

// Some quantisers give each reader a Q of its own.
Rule MergeQuantizes() {
  Rule rule("merge_quantizes", Numerics::kExact);
  rule.Root(kQuantize, {rule.Rest()});
  const auto twin = rule.Derive([](const Match& m) -> const Node* {
    const Node& node = m.root();
    for (const Use& use : node.input(0)->uses()) {
      const Node& other = use.user();
      if (other.Is(kQuantize) && use.index() == 0 && &other.graph() == &node.graph() &&
          other.IsBefore(node) && GridOf(&other) == GridOf(&node))
        return &other;
    }
    return nullptr;
  });
  rule.Where([=](const Match& m) { return SchemeOf(m) && GridOf(&m.root()) && m[twin]; });
  rule.Replace([=](const Match& m, Rewriter&) { return m[twin]->output(); });
  return rule;
}

Rule ShapeOfLevels() {
  Rule rule("shape_of_levels", Numerics::kExact);
  const Var levels = rule.Value("levels");
  rule.Root({"Shape", "Size"}, {rule.Shared(rule.Node(kDequantize, {levels, rule.Rest()}))});
  rule.Where([](const Match& m) { return SchemeOf(m) != nullptr; });
  rule.Replace([=](const Match& m, Rewriter& rewriter) {
    return Rule::Results(rewriter.Clone(m.root(), {m[levels]}));
  });
  return rule;
}

// Q saturates, so a clamp at or beyond its ends does nothing.
Rule ClampInQuantize() {
  Rule rule("clamp_in_quantize", Numerics::kExact);
  const Var x = rule.Value("x");
  const NodeVar clamp = rule.Node({"Relu", "Clip"}, {x, rule.Rest()});
  rule.Root(kQuantize, {clamp, rule.Rest()});
  rule.Where([=](const Match& m) { return SchemeOf(m) && GridOf(&m.root()); });
  rule.Require("saturates", [=](const Match& m) -> Verdict {
    const std::optional<Activation> bounds = AsActivation(m.node(clamp));
    const std::optional<Grid> grid = GridOf(&m.root());
    if (!bounds || !grid) return Verdict::No("the bounds are computed");
    const auto level = [&](float bound) {
      return std::nearbyint(bound / grid->scale) + static_cast<double>(grid->zero_point);
    };
    const bool is_relu = m.node(clamp).Is("Relu");
    if (level(is_relu ? 0 : bounds->alpha) <= Lowest(grid->dtype) &&
        (is_relu || level(bounds->beta) >= Highest(grid->dtype)))
      return true;
    return Verdict::No("some levels lie beyond the bounds");
  });
  rule.Replace([=](const Match& m, Rewriter& rewriter) {
    return Rule::Results(rewriter.Clone(m.root(), WithOperand(m.root(), 0, m[x])));
  });
  return rule;
}

// The grid that all of `qdqs` have; empty if there is none.
std::optional<Grid> CommonGrid(const std::vector<const Node*>& qdqs) {
  if (qdqs.empty()) return std::nullopt;
  const auto same = [&](const Node* qdq) { return GridOf(qdq) == GridOf(qdqs[0]); };
  return llvm::all_of(qdqs, same) ? GridOf(qdqs[0]) : std::nullopt;
}

bool NeedsQuantize(const Value* result) {
  return IsFloat(result->dtype()) && result->use_count() > 0 && !QuantizerOf(*result);
}

Rule QuantizeAfter() {
  Rule rule("quantize_after", Numerics::kExact);
  rule.Root(OpNames::Any(), {rule.Rest()});
  const auto sources = rule.Derive([](const Match& m) {
    std::vector<const Node*> all;
    for (size_t index = 0; index < m.root().inputs().size(); ++index) {
      if (IsRealOperand(m.root(), index)) all.push_back(DequantizerOf(m.root().input(index)));
    }
    return all;
  });
  rule.Where([=](const Match& m) {
    const Node& node = m.root();
    if (!SchemeOf(m) || !Selects(node) || llvm::none_of(node.outputs(), NeedsQuantize) ||
        m[sources].empty() || llvm::is_contained(m[sources], nullptr) || FitsAsGroup(m, node))
      return false;
    const bool is_only_returned = node.output()->IsOutput() && node.output()->use_count() == 1;
    return !is_only_returned || ProfileOf(m.target())->Has(ListedName(node));
  });
  rule.Require("one_scale", [=](const Match& m) -> Verdict {
    if (CommonGrid(m[sources])) return true;
    return Verdict::No("its operands have no one constant scale and zero point");
  });
  rule.Replace([=](const Match& m, Rewriter& rewriter) {
    const Node& node = m.root();
    Values results = rewriter.Clone(node, node.inputs()).outputs();
    for (Value*& result : results) {
      if (NeedsQuantize(node.output(result->index())))
        result = RoundTo(rewriter, result, CommonGrid(m[sources]).value_or(Grid{}));
    }
    return results;
  });
  return rule;
}

// The operands that lack a DQ, or whose scale differs from the result's where it may not.
std::vector<size_t> OperandsToRound(const Profile& profile, const Node& node, const Grid& grid) {
  const bool keeps_scale = profile.Find(ListedName(node), Aspect::kSameScale) != nullptr;
  std::vector<size_t> operands;
  for (size_t index = 0; index < node.inputs().size(); ++index) {
    if (!IsRealOperand(node, index) || IsSetting(node, index)) continue;
    const Node* source = DequantizerOf(node.input(index));
    if (node.input(index)->IsInput() && !profile.Has(ListedName(node))) continue;
    if (!source || (keeps_scale && GridOf(source) != grid)) operands.push_back(index);
  }
  return operands;
}

Rule QuantizeBefore() {
  Rule rule("quantize_before", Numerics::kExact);
  rule.Root(OpNames::Any(), {rule.Rest()});
  const auto grid = rule.Derive([](const Match& m) {
    std::vector<const Node*> readers;
    for (const Value* result : m.root().outputs()) {
      if (result->use_count() > 0) readers.push_back(QuantizerOf(*result));
    }
    return CommonGrid(readers);
  });
  const auto operands = rule.Derive([=](const Match& m) {
    return OperandsToRound(*ProfileOf(m.target()), m.root(), m[grid].value_or(Grid{}));
  });
  rule.Where([=](const Match& m) {
    const Node& node = m.root();
    if (!SchemeOf(m) || !(Selects(node) || node.Is("Clip")) || !m[grid] || m[operands].empty())
      return false;
    return !FitsAsGroup(m, node) ||
           JudgeAlone(*ProfileOf(m.target()), node).Find(Aspect::kSameScale);
  });
  rule.Replace([=](const Match& m, Rewriter& rewriter) {
    Values inputs = m.root().inputs();
    for (const size_t index : m[operands])
      inputs[index] = RoundTo(rewriter, inputs[index], m[grid].value_or(Grid{}));
    return Rule::Results(rewriter.Clone(m.root(), inputs));
  });
  return rule;
}

}  // namespace

PassDef GroupLegalizePass() {
  return PassDef("group_legalize_pass",
                 "Closes QDQ groups for a chip that computes only on quantised tensors: folds a "
                 "clamp into the rounding, and carries scales across data movement.")
      .Example("Q(Reshape(Conv(DQ(x), DQ(w))))", "Q(Reshape(DQ(Q(Conv(DQ(x), DQ(w))))))")
      .Applies({SameLevels(), MergeQuantizes(), ShapeOfLevels(), ClampInQuantize(), QuantizeAfter(),
                QuantizeBefore()});
}

}  // namespace tenon::legalize
