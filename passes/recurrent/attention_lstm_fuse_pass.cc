// A decoder attends over the same sequence at every step. Its projection of that sequence is first
// separated from the state's, then made once: before the loop, or by the first of the unrolled
// steps. What is left of a step becomes three fused operators, between the products with weights.
// A cell that is an LSTM node is one kernel already, and stays.
#include <llvm/ADT/DenseSet.h>

#include <map>
#include <tuple>

#include "ir/walk.h"
#include "passes/recurrent/linear.h"
#include "passes/recurrent/passes.h"

namespace tenon {
namespace recurrent {
namespace {

void ShareProjections(Rewriter& rewriter) {
  std::map<std::tuple<const Value*, const Value*, bool, const Value*>, Value*> first_made;
  rewriter.ForEachNode([&](Node& node) {
    const std::optional<Linear> linear = node.output() ? ReadLinear(*node.output()) : std::nullopt;
    if (!linear || linear->x->rank() != 3 || node.output()->IsOutput()) return;
    Value*& first = first_made[{linear->x, linear->weights, linear->transposed, linear->bias}];
    if (first && !first->producer()->erased() && IsAvailableAt(*first, node)) {
      rewriter.Replace(node, first);
    } else {
      first = node.output();
    }
  });
}

void FuseDecoder(PassContext& context) {
  context.ApplyRules({SplitProductOfConcat(), FuseLstmCell()});
  HoistLoopInvariants(context);
  ShareProjections(context.rewriter());

  // Attention with no cell beside it is left for multihead_matmul_fuse_pass.
  llvm::DenseSet<const Graph*> with_cell;
  for (const Node* node : AllNodes(context.model().graph())) {
    if (node->IsOneOf({"LSTM", "GRU", "tenon.LstmCell"})) {
      with_cell.insert(&node->graph());
    }
  }
  if (with_cell.empty()) return;
  const Condition is_step = [&](const Match& m) { return with_cell.contains(&m.root().graph()); };
  context.ApplyRules({FuseAdditiveScores(is_step), FuseAttentionPool(is_step)});
}

}  // namespace
}  // namespace recurrent

PassDef AttentionLstmFusePass() {
  return PassDef("attention_lstm_fuse_pass",
                 "Projects the sequence that a decoder attends over once, not at each step, and "
                 "fuses the step.")
      .Example("Loop { Softmax(MatMul(Tanh(MatMul(Concat(memory, Expand(h)), w)), v)) ... }",
               "keys = MatMul(memory, w1)  Loop { tenon.AttentionPool(tenon.AdditiveScores(keys, "
               "MatMul(h, w2), v), memory) ... }")
      .Runs(Numerics::kReassociates,
            {"known_widths", "partial_sums_fit", recurrent::kCannotFail,
             "target_runs_fused_operators", "gates_match_state", "gates_precede_state",
             "one_score_per_position", std::string(Rule::kNoOutsideUse)},
            recurrent::FuseDecoder);
}

}  // namespace tenon
