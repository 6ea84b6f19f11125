#include "backends/accelerator/legalize/legalizer.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/DenseSet.h>

#include <algorithm>
#include <optional>

#include "backends/accelerator/judge.h"
#include "backends/accelerator/mends.h"
#include "ir/walk.h"
#include "support/make_error.h"

namespace tenon::legalize {
namespace {

// How many rewrites may lie between an operator and those that the chip has.
constexpr int kMaxSteps = 4;

const Legalizer* FindLegalizer(std::string_view name) {
  const auto found = std::ranges::find(AllLegalizers(), name, &Legalizer::name);
  return found == AllLegalizers().end() ? nullptr : &*found;
}

// The breaches, and two things that are none: an operator of the chip's own cannot be written in
// ONNX, and a late form of an operator raises the opset of its whole part.
std::vector<Breach> Complaints(const Profile& profile, const Node& node, const Ranges& ranges) {
  Judgement judgement = Judge(profile, node, &ranges);
  const bool is_own = !judgement.own_operator.empty();
  if (is_own || (judgement.Fits() && !judgement.raises_opset.empty())) {
    Breach breach = {.aspect = is_own ? Aspect::kOperator : Aspect::kOpset,
                     .reason = judgement.Reason()};
    breach.mend = MendingPass(node, breach);
    const Legalizer* legalizer = FindLegalizer(breach.mend);
    if (is_own || (legalizer && legalizer->lowers_opset)) judgement.breaches.push_back(breach);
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

// Mends a copy of the node, in a model of its own, and looks at the pieces. Throws Refusal.
void Rehearse(const Legalizer& legalizer, const Mender::Setting& setting, Aspect aspect, int step) {
  const Node& node = setting.original;
  Model scratch(node.graph().model().shared_ops());
  scratch.info() = node.graph().model().info();
  GraphBuilder builder(scratch.graph());
  Values operands;
  for (Value* input : node.inputs()) {
    operands.push_back(!input              ? nullptr
                       : input->constant() ? builder.Constant(*input->constant())
                                           : builder.AddInput(input->name(), input->type()));
  }
  const Node& copy = builder.Clone(node, operands);
  legalizer.mend(Mender(builder, copy, setting));

  const Ranges ranges(scratch);
  llvm::DenseSet<const Value*> folded;
  for (const Node* piece = copy.next(); piece; piece = piece->next()) {
    if (WillFold(*piece, folded)) {
      folded.insert(piece->outputs().begin(), piece->outputs().end());
      continue;
    }
    for (const Breach& breach : Complaints(setting.profile, *piece, ranges)) {
      const std::string why = Format("it would become {}, but {}", piece->op().id, breach.reason);
      const bool is_same = &piece->op() == &node.op() && breach.aspect == aspect;
      Need(kPiecesFit, !is_same || breach.mend != legalizer.name, why);
      // The exporter drops an Identity, or else clean-up does.
      if (breach.aspect != Aspect::kOperator || piece->Is("Identity")) continue;
      const Legalizer* next = FindLegalizer(breach.mend);
      Need(kPiecesFit, next && step < kMaxSteps, why);
      try {
        Rehearse(*next, {setting.profile, setting.evaluator, ranges, *piece}, breach.aspect,
                 step + 1);
      } catch (const Refusal&) {
        throw Refusal{kPiecesFit, why};
      }
    }
  }
}

class Driver {
 public:
  Driver(const Legalizer& legalizer, const Accelerator& accelerator, PassContext& context)
      : legalizer_(legalizer),
        accelerator_(accelerator),
        context_(context),
        ranges_(context.Get<Ranges>()) {}

  // The pieces of a node are visited next, since they may be this pass's to mend as well.
  void Run() {
    Rewriter& rewriter = context_.rewriter();
    std::vector<Node*> stack = AllNodes(context_.model().graph());
    std::ranges::reverse(stack);
    while (!stack.empty()) {
      Node& node = *stack.back();
      stack.pop_back();
      if (node.erased()) continue;
      rewriter.Refresh(node);
      const uint64_t first_new_id = context_.model().next_node_id();
      if (!Visit(node)) continue;
      std::copy_if(rewriter.touched().rbegin(), rewriter.touched().rend(),
                   std::back_inserter(stack),
                   [&](const Node* touched) { return touched->id() >= first_new_id; });
    }
  }

 private:
  // Judging may read weights or run the model, so it is kept to nodes that could be this pass's.
  bool Concerns(const Node& node) {
    if (legalizer_.concerns) return legalizer_.concerns(*accelerator_.profile, node);
    const auto [entry, is_new] = concerns_.try_emplace(&node.op(), false);
    for (int aspect = 0; is_new && aspect <= static_cast<int>(Aspect::kFloatRange); ++aspect)
      entry->second |= MendingPass(node, {static_cast<Aspect>(aspect)}) == legalizer_.name;
    return entry->second;
  }

  bool Visit(Node& node) {
    if (!Concerns(node) || !node.bodies().empty() || !MayGoToDevice(node, accelerator_))
      return false;
    const std::vector<Breach> breaches = Complaints(*accelerator_.profile, node, ranges_);
    const auto breach = std::ranges::find(breaches, legalizer_.name, &Breach::mend);
    if (breach == breaches.end()) return false;
    const Mender::Setting setting = {*accelerator_.profile, context_.evaluator(), ranges_, node};
    try {
      Rehearse(legalizer_, setting, breach->aspect, 1);
    } catch (const Refusal& refusal) {
      return context_.Require(node, refusal.condition, Verdict::No(refusal.reason));
    } catch (const Error& error) {
      // A type may be unknown, or be one that a piece does not take.
      if (error.category() == ErrorCategory::kFatal) throw;
      return context_.Require(node, kPiecesFit, Verdict::No(error.summary()));
    }
    Rewriter& rewriter = context_.rewriter();
    return rewriter.Replace(node, [&] {
      Values results = legalizer_.mend(Mender(rewriter, node, setting));
      for (size_t i = 0; i < std::min(results.size(), node.outputs().size()); ++i) {
        if (results[i]) ranges_.Inherit(*results[i], *node.output(i));
      }
      return results;
    });
  }

  const Legalizer& legalizer_;
  const Accelerator& accelerator_;
  PassContext& context_;
  Ranges& ranges_;
  llvm::DenseMap<const Operator*, bool> concerns_;
};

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
      .Runs(Numerics::kReassociates, conditions, [&legalizer](PassContext& context) {
        const Accelerator accelerator = AcceleratorOf(context.environment());
        if (!accelerator.profile) return;
        Driver(legalizer, accelerator, context).Run();
        if (legalizer.finish) legalizer.finish(context.rewriter(), *accelerator.profile);
      });
}

}  // namespace tenon::legalize
