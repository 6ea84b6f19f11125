// Three steps: find the nodes that are safe in 16 bits, keep those that are worth their Casts, and
// narrow them. Inputs and outputs, those of nested graphs too, keep their types.
#include <llvm/ADT/STLExtras.h>

#include <utility>

#include "ir/walk.h"
#include "ops/outline.h"
#include "passes/precision/cast_economy.h"
#include "passes/precision/keep_list.h"
#include "passes/precision/ledger.h"
#include "passes/precision/narrower.h"
#include "passes/precision/passes.h"
#include "passes/precision/roles.h"
#include "support/make_error.h"

namespace tenon {
namespace precision {
namespace {

DType ParsePrecision(const std::string& precision) {
  if (precision == "fp16") return DType::kFloat16;
  if (precision == "bf16") return DType::kBFloat16;
  throw InvalidArgument("option 'precision' must be fp16 or bf16, not '{}'", precision);
}

// The node's operator and, for a fused one, the standard operators that it is made of.
void CollectOperators(const Node& node, Names& ops) {
  ops.insert(node.op().id);
  if (node.op().domain != "tenon" || RoleOf(node) == PrecisionRole::kOther) return;
  std::vector<Operand> operands;
  for (const Value* x : node.inputs()) operands.push_back({x ? &x->type() : nullptr});
  const std::unique_ptr<Model> pieces = OutlineDecomposition(node, operands);
  for (const Node& piece : pieces->graph().nodes()) {
    if (llvm::any_of(piece.inputs(), IsFloat32)) CollectOperators(piece, ops);
  }
}

Verdict IsSafeOperator(const Node& node) {
  const PrecisionRole role = RoleOf(node);
  if (role == PrecisionRole::kGrows || role == PrecisionRole::kSensitive) {
    return Verdict::No(Format("this {} needs the range or the digits of float32", node.op().id));
  }
  if (role == PrecisionRole::kOther) {
    return Verdict::No(Format("{} is not known to be safe in 16 bits", node.op().id));
  }
  for (const Value* x : node.inputs()) {
    if (x && x->dtype() == DType::kUnknown) {
      return Verdict::No(Format("the type of {} is not known", Describe(*x)));
    }
  }
  return true;
}

// Runtimes make an integer kernel of a node that lies between quantisation nodes.
Verdict IsNotQuantized(const Node& node) {
  const auto refuse = [](const Node& other) {
    return Verdict::No(Format("runtimes fuse it with {}", Describe(other)));
  };
  for (const Value* x : node.inputs()) {
    const Node* producer = x ? x->producer() : nullptr;
    if (producer && Has(*producer, Trait::kQuantization)) return refuse(*producer);
  }
  for (const Use& use : node.output()->uses()) {
    if (Has(use.user(), Trait::kQuantization)) return refuse(use.user());
  }
  return true;
}

class Judge {
 public:
  Judge(const PassContext& context, Ledger& ledger, DType half)
      : context_(context), ledger_(ledger), half_(half), keep_list_(context) {}

  bool IsSafe(const Node& node, const Hazards& hazards) {
    const auto require = [&](const char* condition, const Verdict& verdict,
                             std::string* first_refusal) {
      if (!verdict && first_refusal && first_refusal->empty())
        *first_refusal = Format("{}: {}", Describe(node), verdict.reason());
      return ledger_.Require(node, condition, verdict);
    };
    Names ops;
    CollectOperators(node, ops);
    return require("not_listed", keep_list_.Omits(node, ops), &kept_) &&
           require("safe_operator", IsSafeOperator(node), nullptr) &&
           require("not_quantized", IsNotQuantized(node), &kept_) &&
           require("target_has_type", IsWritable(ops), &unwritable_) &&
           require("constants_fit", hazards.ConstantsFit(node), &kept_) &&
           require("operands_fit", hazards.OperandsFit(node), &kept_) &&
           require("not_magnified", hazards.IsNotMagnified(node), &kept_) &&
           require("fits_calibration", hazards.FitsCalibration(node), &kept_);
  }

  // Throws, unless nodes were kept on purpose, or a program has been asked for and still runs.
  void ReportNoChange() const {
    const std::string summary =
        Format("precision {} changed nothing", context_.options().String("precision"));
    if (!unwritable_.empty()) {
      throw Unimplemented("{}: {}", summary, unwritable_)
          .WithHint(half_ == DType::kBFloat16
                        ? "Most operators take bfloat16 from opset 13 on, and convolutions from "
                          "22. Ask for that with --opset, or use --precision fp16."
                        : "Ask for a newer opset with --opset, or leave out --precision.");
    }
    const std::string cause =
        kept_.empty() ? "the model has no float32 product or large weight that could gain" : kept_;
    if (kept_.empty() && !context_.target().runs)
      throw InvalidArgument("{}: {}", summary, cause).WithHint("Leave out --precision.");
    context_.logger().Warn(Format("{}: {}", summary, cause));
  }

 private:
  Verdict IsWritable(const Names& ops) const {
    const auto can_write = [&](std::string_view op, DType dtype, const Attributes& attributes) {
      return context_.target().CanWrite(context_.model(), op, dtype, attributes);
    };
    for (const std::string& op : ops) {
      // The target judges first operands, and Where's is boolean. The standard gave it bfloat16
      // together with PRelu.
      if (op == "Where" && !can_write("PRelu", half_, {})) {
        return Verdict::No(Format("Where does not take {} at this opset", ToString(half_)));
      }
      Verdict verdict = can_write(op, op == "Where" ? DType::kBool : half_, {});
      if (!verdict) return verdict;
    }
    return can_write("Cast", DType::kFloat32, {{"to", half_}});
  }

  const PassContext& context_;
  Ledger& ledger_;
  DType half_;
  KeepList keep_list_;
  // The first refusal of either kind, with its node.
  std::string unwritable_;
  std::string kept_;
};

// For each node, by id, the layer that it is narrowed with: one that it follows, or else precedes.
llvm::DenseMap<uint64_t, uint64_t> LayersOf(std::span<Node* const> nodes, const NodeSet& chosen) {
  llvm::DenseMap<uint64_t, uint64_t> layers;
  const auto join = [&](const Node* node, const Node* neighbour) {
    if (chosen.contains(node) && neighbour && layers.contains(neighbour->id()))
      layers.try_emplace(node->id(), layers.lookup(neighbour->id()));
  };
  for (const Node* node : nodes) {
    if (chosen.contains(node) && Gains(*node)) layers[node->id()] = node->id();
    for (const Value* x : node->inputs()) join(node, x ? x->producer() : nullptr);
  }
  for (const Node* node : llvm::reverse(nodes)) {
    for (const Value* result : node->outputs()) {
      for (const Use& use : result->uses()) join(node, &use.user());
    }
  }
  // What is left only shares operands with the others.
  const auto first = llvm::find_if(nodes, [&](const Node* n) { return layers.contains(n->id()); });
  for (const Node* node : nodes) join(node, first == nodes.end() ? nullptr : *first);
  return layers;
}

void Narrow(Rewriter& rewriter, std::span<Node* const> nodes, const NodeSet& chosen,
            const SafeRange& range, const Hazards& hazards) {
  Narrower narrower(rewriter, range, hazards);
  for (Node* node : nodes) {
    if (node->erased()) continue;
    if (chosen.contains(node)) {
      narrower.Narrow(*node);
    } else if (RoleOf(*node) == PrecisionRole::kAnyType) {
      narrower.SkipWidening(*node);
    }
  }
}

void MixPrecision(PassContext& context) {
  const std::string& precision = context.options().String("precision");
  const SafeRange range(ParsePrecision(precision));
  const Model& model = context.model();
  const std::vector<Node*> nodes = AllNodes(model.graph());
  Ledger ledger(context);
  Judge judge(context, ledger, range.dtype);
  const std::shared_ptr<Calibration> data = CalibrationOf(context);
  const std::shared_ptr<const Observations> observations =
      data ? data->Observe(model, context.environment().runner) : nullptr;
  const Hazards hazards(model.graph(), nodes, range, observations.get());

  NodeSet safe;
  for (const Node* node : nodes) {
    const bool computes_in_float32 =
        RoleOf(*node) != PrecisionRole::kAnyType &&
        (FollowsNode(*node, 0) || FollowsNode(*node, 1) || FollowsNode(*node, 2));
    if (computes_in_float32 && Gains(*node)) ledger.Add(*node, precision);
    if (computes_in_float32 && judge.IsSafe(*node, hazards)) safe.insert(node);
  }
  const NodeSet chosen = WorthTheirCasts(nodes, safe);
  const auto is_narrow = [&](const Node* node) {
    return node->output() && node->output()->dtype() == range.dtype;
  };
  if (chosen.empty() && llvm::none_of(nodes, is_narrow)) judge.ReportNoChange();
  for (const Node* node : nodes) {
    if (safe.contains(node) && !chosen.contains(node))
      ledger.Require(*node, "worth_its_casts",
                     Verdict::No("it is cheap, and would only add Casts"));
  }

  const llvm::DenseMap<uint64_t, uint64_t> layers = LayersOf(nodes, chosen);
  ledger.Lower([&](Rewriter& rewriter, const NodeIds& lowered) {
    const Graph& graph = rewriter.model().graph();
    const std::vector<Node*> own = AllNodes(graph);
    NodeSet narrow;
    for (const Node* node : own) {
      if (layers.contains(node->id()) && lowered.contains(layers.lookup(node->id())))
        narrow.insert(node);
    }
    if (narrow.size() < chosen.size()) narrow = WorthTheirCasts(own, std::move(narrow));
    if (&graph == &model.graph()) return Narrow(rewriter, own, narrow, range, hazards);
    Narrow(rewriter, own, narrow, range, Hazards(graph, own, range, observations.get()));
  });
}

}  // namespace
}  // namespace precision

PassDef AutoMixedPrecisionPass() {
  return precision::WithLayerOptions(
      PassDef("auto_mixed_precision_pass",
              "Computes in a 16-bit type wherever that is safe and pays, with few Casts.")
          .Example("Exp(Relu(Conv(x, w)))", "Exp(Cast(Relu(Conv(Cast(x), w16))))")
          .Option("precision", std::string("fp16"), "fp16 or bf16.")
          .Runs(Numerics::kApproximate,
                {"not_listed", "safe_operator", "not_quantized", "target_has_type", "constants_fit",
                 "operands_fit", "not_magnified", "fits_calibration", "worth_its_casts",
                 "within_budget"},
                precision::MixPrecision));
}

}  // namespace tenon
