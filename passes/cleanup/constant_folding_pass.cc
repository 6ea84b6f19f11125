// A node that reads only constants gives the same results on every run, so the evaluator works them
// out once. Each fold is one rewrite, which frees the constants that it was the last to read.
#include <llvm/ADT/DenseSet.h>

#include <algorithm>
#include <optional>

#include "eval/evaluator.h"
#include "facts/cost.h"
#include "ir/walk.h"
#include "passes/cleanup/fold_budget.h"
#include "passes/cleanup/passes.h"
#include "passes/cleanup/queries.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon {
namespace cleanup {
namespace {

// Nodes and loop iterations that one fold may run.
constexpr uint64_t kMaxSteps = 20'000;
// The arithmetic that one fold may do: so much, and more for each byte of the constants it frees.
constexpr double kMaxFlops = 2e9;
constexpr double kMaxFlopsPerByte = 64;

// As many steps as the limit on arithmetic allows, at the average cost of the node and its nested
// nodes; none if they cost too much to run once.
uint64_t AffordableSteps(const Node& node) {
  double flops = 0;
  double steps = 0;
  const auto add = [&](const Node& part) {
    if (const Dim cost = Flops(part); cost.IsNumber()) flops += static_cast<double>(cost.number());
    ++steps;
  };
  add(node);
  for (const std::unique_ptr<Graph>& body : node.bodies()) {
    for (const Node* part : AllNodes(*body)) add(*part);
  }
  const double allowed = kMaxFlops + kMaxFlopsPerByte * static_cast<double>(FreedBytes(node));
  if (flops > allowed) return 0;
  if (node.bodies().empty() || flops <= 0) return kMaxSteps;
  return static_cast<uint64_t>(std::min<double>(kMaxSteps, 2 * steps * allowed / flops));
}

class Folder {
 public:
  explicit Folder(PassContext& context)
      : context_(context),
        skip_ops_(context.options().Strings("skip_ops")),
        budget_(context.model(), context.options().Int("max_bytes"), context.target().runs) {}

  void Run() {
    Sweep();
    while (!too_large_.empty()) {
      const std::vector<const Node*> chosen = budget_.Choose(Candidates());
      chosen_ = {chosen.begin(), chosen.end()};
      if (chosen.empty() || !Sweep()) break;
    }
    for (const Node* node : too_large_) {
      if (!node->erased()) context_.Require(*node, "small_result", TooLarge(*node));
    }
  }

 private:
  // Folds what does not enlarge the model, and what the budget chose.
  bool Sweep() {
    Rewriter& rewriter = context_.rewriter();
    const uint64_t before = rewriter.count();
    too_large_.clear();
    rewriter.ForEachNode([&](Node& node) {
      if (!HasOnlyConstantOperands(node) || !MayFold(node, /*remark=*/true)) return;
      const std::optional<int64_t> bytes = ResultBytes(node);
      const int64_t freed = FreedBytes(node);
      if (!bytes) return Fold(node, std::max(freed, budget_.max_bytes()));
      if (*bytes <= freed + budget_.negligible_bytes() || chosen_.contains(&node))
        return Fold(node, *bytes);
      too_large_.push_back(&node);
    });
    return rewriter.count() != before;
  }

  // Whether the node could be folded if its operands were constants.
  bool MayFold(const Node& node, bool remark) {
    if (given_up_.contains(&node) || !node.IsUsed() || !Captures(node).empty()) return false;
    const auto require = [&](const char* condition, bool holds, const char* reason) {
      if (holds || !remark) return holds;
      given_up_.insert(&node);
      return context_.Require(node, condition, Verdict::No(reason));
    };
    const auto skipped = [&](const Node& part) { return IsListed(part, skip_ops_); };
    // What a function holds is not seen until it is inlined.
    const auto call = [](const Node& part) { return Has(part, Trait::kLocalFunction); };
    return require("plain_operator", !MustRun(node) && !AnyWithin(node, call),
                   "it is random, quantising or unknown, or calls a function") &&
           require("undisputed", !AnyWithin(node, IsDisputed),
                   "the standard and ONNX Runtime give different results for it") &&
           require("not_skipped", !AnyWithin(node, skipped), "'skip_ops' lists it") &&
           require("tensor_results", HasTensorResults(node), "only a tensor can be a constant");
  }

  static bool HasTensorResults(const Node& node) {
    return std::all_of(node.outputs().begin(), node.outputs().end(), [](const Value* result) {
      const Type& type = result->type();
      return result->use_count() == 0 || (type.kind != Type::Kind::kSequence && !type.optional);
    });
  }

  // The nodes that folding could reach. One that the evaluator may well refuse is left out, or the
  // large operands that were made for it would stay.
  std::vector<const Node*> Candidates() {
    std::vector<const Node*> candidates;
    llvm::DenseSet<const Node*> reached;
    for (const Node* node : AllNodes(context_.model().graph())) {
      const auto known = [&](const Value* input) {
        return !input || input->constant() ||
               (reached.contains(input->producer()) && IsComputable(input->dtype()) &&
                node->bodies().empty());
      };
      if (std::all_of(node->inputs().begin(), node->inputs().end(), known) &&
          MayFold(*node, /*remark=*/false) && context_.evaluator().Supports(*node) &&
          AffordableSteps(*node) > 0) {
        candidates.push_back(node);
        reached.insert(node);
      }
    }
    return candidates;
  }

  void Fold(Node& node, int64_t max_bytes) {
    // Unless it is folded, and then it is not seen again.
    given_up_.insert(&node);
    std::vector<Datum> results;
    if (!context_.Require(node, "evaluates", Evaluate(node, max_bytes, results))) return;
    int64_t bytes = 0;
    for (const Value* result : node.outputs()) {
      if (result->use_count() > 0) bytes += results[result->index()].tensor().byte_size();
    }
    if (bytes > max_bytes + budget_.negligible_bytes()) {
      context_.Require(node, "small_result", TooLarge(node, bytes));
      return;
    }
    Rewriter& rewriter = context_.rewriter();
    rewriter.Replace(node, [&] {
      Values constants;
      for (const Value* result : node.outputs()) {
        constants.push_back(
            result->use_count() == 0
                ? nullptr
                : rewriter.Constant(results[result->index()].tensor(), result->name()));
      }
      return constants;
    });
  }

  Verdict Evaluate(const Node& node, int64_t max_bytes, std::vector<Datum>& results) const {
    std::vector<Datum> inputs;
    for (const Value* input : node.inputs())
      inputs.push_back(input ? Datum(*input->constant()) : Datum());
    const EvalLimits limits = {
        .max_bytes = static_cast<size_t>(std::max(max_bytes, FoldBudget::kMaxScratchBytes)),
        .max_steps = AffordableSteps(node)};
    if (limits.max_steps == 0) return Verdict::No("it takes too much arithmetic");
    try {
      results = context_.evaluator().Run(node, inputs, limits);
    } catch (const Error& error) {
      if (error.category() == ErrorCategory::kFatal) throw;
      return Verdict::No(error.summary());
    }
    for (const Value* result : node.outputs()) {
      const Datum& datum = results[result->index()];
      if (result->use_count() > 0 &&
          !(datum.IsTensor() && Compatible(TypeOf(datum), result->type())))
        return Verdict::No(Format("'{}' comes out as {}", result->name(), ToString(TypeOf(datum))));
    }
    return true;
  }

  Verdict TooLarge(const Node& node, std::optional<int64_t> bytes = std::nullopt) const {
    if (!bytes) bytes = ResultBytes(node);
    const std::string trade = Format("it would add {} and free {}", FormatBytes(bytes.value_or(0)),
                                     FormatBytes(FreedBytes(node)));
    return Verdict::No(
        bytes > budget_.max_bytes()
            ? Format("{}, and the limit is {}", trade, FormatBytes(budget_.max_bytes()))
            : Format("{}, and too many others would do the same", trade));
  }

  PassContext& context_;
  const std::vector<std::string>& skip_ops_;
  const FoldBudget budget_;
  llvm::DenseSet<const Node*> chosen_;
  llvm::DenseSet<const Node*> given_up_;
  std::vector<const Node*> too_large_;
};

}  // namespace
}  // namespace cleanup

PassDef ConstantFoldingPass() {
  return PassDef("constant_folding_pass",
                 "Replaces nodes that read only constants by their results, unless that bloats the "
                 "model. Random and quantising operators stay.")
      .Example("MatMul(x, Transpose(w))", "MatMul(x, w_transposed)")
      .Option("max_bytes", int64_t{-1},
              "The largest result that may be larger than the constants it replaces. If negative: "
              "1/64 of the model's weights, from 4 KB to 1 MB, or 256 MB for a target that runs "
              "the model; many results of one size then share three times that limit.")
      .Option("skip_ops", std::vector<std::string>(), "Operator types that are never folded.")
      .Runs(Numerics::kReassociates,
            {"plain_operator", "undisputed", "not_skipped", "tensor_results", "small_result",
             "evaluates"},
            [](PassContext& context) { cleanup::Folder(context).Run(); });
}

}  // namespace tenon
