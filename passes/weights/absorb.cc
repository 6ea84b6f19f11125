#include "passes/weights/absorb.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <ranges>

#include "passes/weights/layer.h"
#include "rewrite/conditions.h"
#include "support/make_error.h"

namespace tenon::weights {
namespace {

// All the copies that folding makes of one shared weight may take this much, whatever else holds.
constexpr size_t kMaxCopiedBytes = 64 << 10;
// A head that serves each level of a feature pyramid, or a twin network, has no more readers.
constexpr size_t kFewReaders = 6;
// Equal copies take memory until they are shared again.
constexpr size_t kMostPassingCopies = 16;
// The rounding error that a shift of its own may leave in a value from which it then cancels.
constexpr double kMaxShiftError = kLargestCancelling * 0x1p-23;
// From the last step of a spelt-out GELU or normalisation back to its Erf, Tanh or Sqrt.
constexpr int kMaxFormulaDepth = 5;

// The Erf, Tanh or Sqrt that `value` is arithmetic on; null if there is none.
const Node* FormulaCore(const Value& value, int depth) {
  const Node* node = value.producer();
  if (!node || depth == 0) return nullptr;
  if (node->IsOneOf({"Erf", "Tanh", "Sqrt"})) return node;
  if (!node->IsOneOf({"Add", "Cast", "Div", "Mul", "Reciprocal"})) return nullptr;
  for (const Value* input : node->inputs()) {
    if (const Node* core = FormulaCore(*input, depth - 1)) return core;
  }
  return nullptr;
}

// How much the constant factors that directly follow `value` enlarge it; at least 1.
double GainAfter(const Value& value) {
  double gain = 1;
  const Value* end = &value;
  for (int depth = 0; depth < kMaxFormulaDepth; ++depth) {
    const Node* step = end->OnlyUser();
    if (!step || !Has(*step, Trait::kElementwise)) break;
    const Value* other = step->input(step->input(0) == end ? 1 : 0);
    if (other && other->constant() && (step->Is("Mul") || step->Is("Div"))) {
      double largest = 1;
      for (const double factor : other->constant()->ToDoubles())
        largest = std::max(largest, std::abs(step->Is("Mul") ? factor : 1 / factor));
      gain *= largest;
    }
    end = step->output();
  }
  return gain;
}

// The places in the pattern, and what is read from them.
struct Parts {
  // What the first of the two reads, and what the step reads.
  Var x, stepped;
  Var step, node, w, b;
  Derived<std::optional<Layer>> layer;
  Derived<std::optional<Affine>> affine;
};

Parts MatchParts(Rule& rule, const Absorption& what) {
  Parts p;
  p.x = p.stepped = rule.Value("x");
  p.w = rule.Value("w");
  p.b = what.bias_is_added ? rule.Value("b") : rule.OptionalValue("b");
  const auto match_layer = [&](Var input) -> Var {
    if (!what.bias_is_added) return p.node = rule.Node(what.layers, {input, p.w, p.b, rule.Rest()});
    p.node = rule.Node(what.layers, {input, p.w});
    return rule.Node("Add", {p.node, p.b});
  };
  if (what.side == Side::kInput) {
    p.step = MatchStep(rule, p.x, what.steps);
    rule.Root(match_layer(p.step));
  } else {
    p.stepped = match_layer(p.x);
    p.step = rule.Root(MatchStep(rule, p.stepped, what.steps));
  }
  p.layer = rule.Derive([=](const Match& m) { return ReadLayer(m.node(p.node), m[p.b]); });
  p.affine = rule.Derive([=, side = what.side](const Match& m) {
    return ReadAffine(m.node(p.step), *m[p.stepped], m[p.layer]->ChannelsOn(side));
  });
  return p;
}

// Leaves out what is another pass's pattern, or no layer at all.
void AddGuards(Rule& rule, const Parts& p, Side side) {
  rule.Where([=](const Match& m) {
    if (!IsFloat(m[p.w]->dtype()) || (m.Has(p.b) && !IsFloat(m[p.b]->dtype()))) return false;
    const Node& step = m.node(p.step);
    if (side == Side::kInput && step.Is("BatchNormalization") && m[p.x]->OnlyUser() &&
        (m[p.x]->ProducedBy("Conv") || m[p.x]->ProducedBy("ConvTranspose"))) {
      return false;
    }
    if (!m.node(p.node).Is("MatMul")) return true;
    if (!m[p.w]->constant()) return false;
    if (!m.Has(p.b)) return side == Side::kInput || !step.Is("Add");
    return m[p.b]->constant() && BroadcastsInto(m[p.b]->type(), m[p.node]->type());
  });
}

// Adding and then subtracting a large number is a way to round.
Verdict KeepsRounding(const Layer& layer, const Affine& affine, DType dtype) {
  for (size_t c = 0; c < layer.bias.size(); ++c) {
    const double bias = layer.bias[c], scaled = bias * affine.scale[c];
    const bool cancels = std::abs(scaled + affine.shift[c]) < std::abs(scaled) / 4;
    if (cancels && Swamps(bias, dtype))
      return Verdict::No(Format("the shift would cancel a bias of {:.6g}, which rounds", bias));
  }
  for (const double shift : affine.shift) {
    if (Swamps(shift, dtype))
      return Verdict::No(Format("a shift by {:.6g} would swamp the bias", shift));
  }
  return true;
}

// The source subtracts first, which is exact for values near the shift. Folded, it is the products
// that cancel.
Verdict CancelsNothingLarge(const Match& m, const Parts& p, Side side) {
  const Layer& layer = *m[p.layer];
  const Affine& affine = *m[p.affine];
  double largest = 0;
  if (side == Side::kInput && affine.Shifts()) {
    largest = std::abs(layer.gain) * LargestPartialSum(m.Constant(p.w), layer.view, affine.shift);
  } else if (side == Side::kOutput && !m.node(p.step).Is("BatchNormalization")) {
    // Runtimes multiply a BatchNormalization out in this very way.
    for (size_t c = 0; c < layer.bias.size(); ++c) {
      if (affine.scale[c] != 1)
        largest = std::max(largest, std::abs(layer.bias[c] * affine.scale[c]));
    }
    return StaysSmall(largest);
  }
  return StaysSmall(largest * GainAfter(*m.root().output()));
}

Verdict BiasCanTakeShift(const Match& m, const Parts& p, Side side) {
  const Node& node = m.node(p.node);
  if (!m[p.affine]->Shifts()) return true;
  if (node.Is("MatMul") && !m.Has(p.b)) {
    if (node.output()->rank() != 2)
      return Verdict::No(Format("{} has no bias, and is not of two matrices", Describe(node)));
    const Verdict has_gemm = m.CanWrite("Gemm", m[p.w]->dtype());
    if (!has_gemm || side == Side::kOutput) return has_gemm;
  }
  if (side == Side::kOutput) return KeepsRounding(*m[p.layer], *m[p.affine], m[p.w]->dtype());
  if (node.Is("ConvTranspose") || (node.Is("Conv") && !IsUnpadded(node)))
    return Verdict::No(Format("{} also sums zeros, which are not shifted", Describe(node)));
  const double epsilon = Epsilon(m[p.w]->dtype());
  for (const double shift : m[p.affine]->shift) {
    if (std::abs(shift) * epsilon > kMaxShiftError)
      return Verdict::No(Format("a shift by {:.6g} would cancel only after rounding", shift));
  }
  return true;
}

// Whether every reader of the weights has the same step after it. Their copies are then equal, and
// share_weights_pass makes them one again.
bool FoldsAlikeEverywhere(const Match& m, const Parts& p) {
  const Node& step = m.node(p.step);
  for (const Use& use : m[p.w]->uses()) {
    const Node* next = use.user().IsReturn() ? nullptr : use.user().output()->OnlyUser();
    if (!next || !next->Is(step.op().id) || next->attributes() != step.attributes() ||
        !std::ranges::equal(next->inputs() | std::views::drop(1),
                            step.inputs() | std::views::drop(1))) {
      return false;
    }
  }
  return true;
}

// Each reader of a shared weight would get a copy of its own.
Verdict CopiesLittle(const Match& m, const Parts& p) {
  const size_t readers = m[p.w]->use_count();
  if (!m[p.affine]->Scales() || (readers - 1) * m.Constant(p.w).byte_size() <= kMaxCopiedBytes)
    return true;
  if (readers <= kFewReaders && m.target().runs) return true;
  if (readers <= kMostPassingCopies && FoldsAlikeEverywhere(m, p)) return true;
  return Verdict::No(Format("{} has other readers, and would be copied", Describe(*m[p.w])));
}

// For a model that is written, where another runtime does the fusing.
void RequireNotEndOfFormula(Rule& rule, const Parts& p) {
  rule.Require("not_end_of_formula", [=](const Match& m) -> Verdict {
    const Node* core = m.target().runs ? nullptr : FormulaCore(*m[p.x], kMaxFormulaDepth);
    if (!core || core == m[p.x]->producer() || m.node(p.step).Is("BatchNormalization")) return true;
    return Verdict::No(Format("runtimes fuse {} with {}, as a GELU or a normalisation",
                              Describe(m.node(p.step)), Describe(*core)));
  });
}

}  // namespace

Rule Absorb(const Absorption& what) {
  Rule rule(what.name, Numerics::kReassociates);
  const Side side = what.side;
  const Parts p = MatchParts(rule, what);
  AddGuards(rule, p, side);
  const auto folded =
      rule.Derive([=](const Match& m) { return Fold(*m[p.layer], *m[p.affine], side); });

  rule.Require("constant_weights", IsConstant({p.w, p.b}));
  rule.Require("per_channel", [=](const Match& m) -> Verdict {
    if (m[p.layer]) return m[p.affine] ? true : NotPerChannel(m.node(p.step), *m[p.stepped]);
    return Verdict::No(Format("the weights or the bias of {} do not split into channels",
                              Describe(m.node(p.node))));
  });
  if (what.steps.arithmetic) {
    rule.Require("bias_takes_shift", [=](const Match& m) { return BiasCanTakeShift(m, p, side); });
    rule.Require("no_cancellation",
                 [=](const Match& m) { return CancelsNothingLarge(m, p, side); });
  }
  rule.Require("unshared_weights", [=](const Match& m) { return CopiesLittle(m, p); });
  if (what.steps.arithmetic && side == Side::kInput) RequireNotEndOfFormula(rule, p);
  rule.Require("fits_type", [=](const Match& m) -> Verdict {
    // The driver is about to refuse a middle value that has other readers, so no weight is scaled.
    const Value& middle = *m[side == Side::kInput ? p.step : p.stepped];
    if (middle.use_count() > 1 || m[folded]) return true;
    return Verdict::No(Format("the new weights or bias would overflow or underflow {}",
                              ToString(m[p.w]->dtype())));
  });
  rule.Replace([=](const Match& m, Rewriter& rw) {
    return EmitFolded(rw, *m[p.layer], m[p.x], m[p.b], *m[folded]);
  });
  return rule;
}

}  // namespace tenon::weights
