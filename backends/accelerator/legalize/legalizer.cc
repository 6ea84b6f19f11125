#include "backends/accelerator/legalize/legalizer.h"

#include <llvm/ADT/DenseSet.h>

#include <algorithm>
#include <optional>

#include "backends/accelerator/judge.h"
#include "backends/accelerator/legalize/legalizing_passes.h"
#include "backends/accelerator/qdq.h"
#include "rewrite/rule.h"
#include "support/make_error.h"

namespace tenon::legalize {
namespace {

// How many rewrites may lie between an operator and those that the chip has.
constexpr int kMaxSteps = 4;

const Legalizer* LegalizerFor(const Node& node, const Breach& breach) {
  const std::string_view name = LegalizingPassFor(node, breach);
  const auto found = std::ranges::find(AllLegalizers(), name, &Legalizer::name);
  return found == AllLegalizers().end() ? nullptr : &*found;
}

// The breaches, and a thing that is none: an operator of the chip's own cannot be written in ONNX.
std::vector<Breach> Complaints(const Profile& profile, const Node& node, const Ranges& ranges) {
  Judgement judgement = JudgeAlone(profile, node, &ranges);
  if (!judgement.own_operator.empty()) {
    judgement.breaches.push_back(
        {.aspect = Aspect::kOperator, .reason = judgement.Reason(), .legalizable = true});
  }
  return std::move(judgement.breaches);
}

// Whether clean-up will replace the node by constants, given the values that it will.
bool WillFold(const Node& node, const llvm::DenseSet<const Value*>& folded) {
  if (Has(node, Trait::kReadsShapeOnly) && node.input(0)->type().FixedShape()) return true;
  return std::ranges::all_of(node.inputs(), [&](const Value* input) {
    return !input || input->constant() || folded.contains(input);
  });
}

// A chip that computes only on quantised tensors has no scale for what lies between two pieces, or
// for a new float constant. So all but one of the pieces must only select elements.
void NeedOneGroup(const Node& piece, const llvm::DenseSet<const Value*>& folded, int& computing) {
  Need(kPiecesFit, accelerator::Selects(piece) || ++computing == 1,
       "there would be no scales for what lies between its pieces");
  for (size_t index = 0; index < piece.inputs().size(); ++index) {
    const Value* operand = piece.input(index);
    Need(kPiecesFit,
         !accelerator::IsRealOperand(piece, index) || accelerator::IsFloatBias(piece, index) ||
             !(operand->constant() || folded.contains(operand)),
         "it would read floats that are not quantised");
  }
}

// Legalises a copy of the node, and looks at the pieces. Throws Refusal.
void Try(const Legalizer& legalizer, const PieceEmitter::Setting& setting, Aspect aspect,
         Rehearsal& rehearsal, int step) {
  const Node& node = setting.original;
  Values operands;
  for (const Value* input : node.inputs())
    operands.push_back(input ? rehearsal.StandIn(*input, input->name()) : nullptr);
  const Node& copy = rehearsal.builder().Clone(node, operands);
  PieceEmitter emitter(rehearsal.builder(), copy, setting);
  legalizer.legalize(emitter);

  const Ranges ranges(rehearsal.model());
  llvm::DenseSet<const Value*> folded;
  int computing = 0;
  for (const Node* piece = copy.next(); piece; piece = piece->next()) {
    if (WillFold(*piece, folded)) {
      folded.insert(piece->outputs().begin(), piece->outputs().end());
      continue;
    }
    if (setting.profile.quantized) NeedOneGroup(*piece, folded, computing);
    for (const Breach& breach : Complaints(setting.profile, *piece, ranges)) {
      const std::string why = Format("it would become {}, but {}", piece->op().id, breach.reason);
      const bool is_same = &piece->op() == &node.op() && breach.aspect == aspect;
      const Legalizer* next = LegalizerFor(*piece, breach);
      Need(kPiecesFit, !is_same || next != &legalizer, why);
      // The exporter drops an Identity, or else clean-up does.
      if (breach.aspect != Aspect::kOperator || piece->Is("Identity")) continue;
      Need(kPiecesFit, next && step < kMaxSteps, why);
      try {
        Rehearsal further(rehearsal.model());
        Try(*next, {setting.profile, setting.evaluator, ranges, *piece}, breach.aspect, further,
            step + 1);
      } catch (const Refusal&) {
        throw Refusal{kPiecesFit, why};
      }
    }
  }
}

Rule MakeRule(const Legalizer& legalizer, const std::vector<std::string>& conditions,
              const Accelerator& accelerator, Ranges& ranges) {
  const Profile& profile = *accelerator.profile;
  Rule rule(legalizer.name, Numerics::kReassociates);
  rule.IgnoreMagnifiers();
  rule.MatchDisputed();
  // Judging may read weights or run the model, so it is kept to nodes that could be this pass's.
  std::vector<std::string> operators;
  for (const IllegalForms& forms : legalizer.legalizes)
    operators.insert(operators.end(), forms.operators.begin(), forms.operators.end());
  rule.Root(operators.empty() ? OpNames::Any() : OpNames(operators), {rule.Rest()});
  rule.Where([&](const Match& m) {
    return (!legalizer.concerns || legalizer.concerns(profile, m.root())) &&
           m.root().bodies().empty() && MayGoToDevice(m.root(), accelerator);
  });
  const auto aspect = rule.Derive([&](const Match& m) -> std::optional<Aspect> {
    for (const Breach& breach : Complaints(profile, m.root(), ranges)) {
      if (LegalizerFor(m.root(), breach) == &legalizer) return breach.aspect;
    }
    return std::nullopt;
  });
  rule.Where([aspect](const Match& m) { return m[aspect].has_value(); });
  rule.Rehearse(conditions, [&, aspect](const Match& m, Rehearsal& rehearsal) {
    try {
      Try(legalizer, {profile, m.evaluator(), ranges, m.root()}, *m[aspect], rehearsal, 1);
    } catch (const Error& error) {
      // A type may be unknown, or be one that a piece does not take.
      if (error.category() == ErrorCategory::kFatal) throw;
      throw Refusal{kPiecesFit, error.summary()};
    }
  });
  rule.Replace([&](const Match& m, Rewriter& rewriter) {
    const Node& node = m.root();
    const PieceEmitter::Setting setting = {profile, m.evaluator(), ranges, node};
    PieceEmitter emitter(rewriter, node, setting);
    Values results = ValuesOf(legalizer.legalize(emitter));
    for (size_t i = 0; i < std::min(results.size(), node.outputs().size()); ++i) {
      if (results[i]) ranges.Inherit(*results[i], *node.output(i));
    }
    return results;
  });
  return rule;
}

}  // namespace

Verdict HasAll(const Profile& profile, std::initializer_list<const char*> ops) {
  for (const char* op : ops) {
    if (!profile.Has(op)) return Verdict::No(Format("{} has no {}", profile.name, op));
  }
  return true;
}

bool MayGoToDevice(const Node& node, const Accelerator& accelerator) {
  for (const Node* outer = &node; outer; outer = outer->graph().parent()) {
    if (outer != &node && !accelerator.profile->Has(outer->op().id)) return false;
    for (const std::string& pinned : accelerator.host_nodes) {
      if (pinned == outer->source_name() || std::ranges::count(outer->origins(), pinned) > 0)
        return false;
    }
  }
  return true;
}

PassDef MakePass(const Legalizer& legalizer) {
  std::vector<std::string> conditions = legalizer.conditions;
  conditions.emplace_back(kPiecesFit);
  return PassDef(legalizer.name, legalizer.purpose)
      .Example(legalizer.before, legalizer.after)
      .Runs(Numerics::kReassociates, conditions, [&legalizer, conditions](PassContext& context) {
        const Accelerator accelerator = AcceleratorOf(context.environment());
        if (!accelerator.profile) return;
        context.ApplyRules({MakeRule(legalizer, conditions, accelerator, context.Get<Ranges>())});
        if (legalizer.finish) legalizer.finish(context.rewriter(), *accelerator.profile);
      });
}

}  // namespace tenon::legalize
