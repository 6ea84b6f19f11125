// Three steps: find the nodes that are safe in 16 bits, keep those that are worth their Casts, and
// narrow them. Inputs and outputs, those of nested graphs too, keep their types.
#include <llvm/ADT/STLExtras.h>

#include <set>
#include <utility>

#include "formats/npz/npz.h"
#include "ir/walk.h"
#include "ops/op_registry.h"
#include "ops/outline.h"
#include "passes/precision/cast_economy.h"
#include "passes/precision/narrower.h"
#include "passes/precision/passes.h"
#include "passes/precision/roles.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon {
namespace precision {
namespace {

using Names = std::set<std::string>;

DType ParsePrecision(const std::string& precision) {
  if (precision == "fp16") return DType::kFloat16;
  if (precision == "bf16") return DType::kBFloat16;
  throw InvalidArgument("option 'precision' must be fp16 or bf16, not '{}'", precision);
}

// The source's names for all that the node stands for.
std::vector<std::string> NamesOf(const Node& node) {
  std::vector<std::string> names = node.origins();
  names.push_back(node.source_name());
  return names;
}

Names Chosen(const Options& options, const char* option, const char* what, const Names& known) {
  const std::vector<std::string>& chosen = options.Strings(option);
  for (const std::string& name : chosen) {
    if (known.contains(name)) continue;
    throw NotFound("option '{}': there is no {} '{}'", option, what, name)
        .WithHint(DidYouMean(name, std::vector(known.begin(), known.end())));
  }
  return {chosen.begin(), chosen.end()};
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
  Judge(const PassContext& context, std::span<Node* const> nodes, DType half)
      : context_(context), half_(half) {
    Names node_names, op_names;
    for (const OpDef* def : context.model().ops().All()) op_names.insert(def->id);
    if (!context.options().Strings("keep_nodes").empty()) {
      for (const Node* node : nodes) {
        for (std::string& name : NamesOf(*node)) node_names.insert(std::move(name));
      }
    }
    kept_nodes_ = Chosen(context.options(), "keep_nodes", "node", node_names);
    kept_ops_ = Chosen(context.options(), "keep_ops", "operator", op_names);
  }

  bool IsSafe(const Node& node, const Hazards& hazards) {
    const auto require = [&](const char* condition, const Verdict& verdict,
                             std::string* first_refusal) {
      if (!verdict && first_refusal && first_refusal->empty())
        *first_refusal = Format("{}: {}", Describe(node), verdict.reason());
      return context_.Require(node, condition, verdict);
    };
    Names ops;
    CollectOperators(node, ops);
    return require("not_listed", IsNotListed(node, ops), &kept_) &&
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
  Verdict IsNotListed(const Node& node, const Names& ops) const {
    for (const std::string& name : NamesOf(node)) {
      if (kept_nodes_.contains(name)) return Verdict::No(Format("keep_nodes lists '{}'", name));
    }
    for (const std::string& op : ops) {
      if (kept_ops_.contains(op)) return Verdict::No(Format("keep_ops lists {}", op));
    }
    return true;
  }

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
  DType half_;
  Names kept_nodes_;
  Names kept_ops_;
  // The first refusal of either kind, with its node.
  std::string unwritable_;
  std::string kept_;
};

// On the job's calibration data, unless the pass's option names other data. Null if there is none.
std::shared_ptr<const Observations> Observe(const PassContext& context) {
  const std::string& path = context.options().String("calibration");
  if (path.empty()) return nullptr;
  std::shared_ptr<Calibration> data = context.environment().calibration;
  if (!data || data->name() != path)
    data = std::make_shared<Calibration>(path, [path] { return ReadNpz(path); });
  return data->Observe(context.model(), context.environment().runner);
}

void MixPrecision(PassContext& context) {
  const SafeRange range(ParsePrecision(context.options().String("precision")));
  const std::vector<Node*> nodes = AllNodes(context.model().graph());
  Judge judge(context, nodes, range.dtype);
  const std::shared_ptr<const Observations> observations = Observe(context);
  const Hazards hazards(context.model().graph(), nodes, range, observations.get());

  NodeSet safe;
  for (const Node* node : nodes) {
    const bool computes_in_float32 =
        RoleOf(*node) != PrecisionRole::kAnyType &&
        (FollowsNode(*node, 0) || FollowsNode(*node, 1) || FollowsNode(*node, 2));
    if (computes_in_float32 && judge.IsSafe(*node, hazards)) safe.insert(node);
  }
  const NodeSet chosen = WorthTheirCasts(nodes, safe);
  const auto is_narrow = [&](const Node* node) {
    return node->output() && node->output()->dtype() == range.dtype;
  };
  if (chosen.empty() && llvm::none_of(nodes, is_narrow)) judge.ReportNoChange();

  Narrower narrower(context.rewriter(), range, hazards);
  for (Node* node : nodes) {
    if (node->erased()) continue;
    if (chosen.contains(node)) {
      narrower.Narrow(*node);
    } else if (safe.contains(node)) {
      context.Require(*node, "worth_its_casts",
                      Verdict::No("it is cheap, and would only add Casts"));
    } else if (RoleOf(*node) == PrecisionRole::kAnyType) {
      narrower.SkipWidening(*node);
    }
  }
}

}  // namespace
}  // namespace precision

PassDef AutoMixedPrecisionPass() {
  return PassDef("auto_mixed_precision_pass",
                 "Computes in a 16-bit type wherever that is safe and pays, with few Casts.")
      .Example("Exp(Relu(Conv(x, w)))", "Exp(Cast(Relu(Conv(Cast(x), w16))))")
      .Option("precision", std::string("fp16"), "fp16 or bf16.")
      .Option("calibration", std::string(),
              "An .npz file of typical inputs. Values that come near the type's limits on them "
              "stay in float32.")
      .Option("keep_nodes", std::vector<std::string>(), "Nodes that stay in float32.")
      .Option("keep_ops", std::vector<std::string>(), "Operators that stay in float32.")
      .Runs(Numerics::kApproximate,
            {"not_listed", "safe_operator", "not_quantized", "target_has_type", "constants_fit",
             "operands_fit", "not_magnified", "fits_calibration", "worth_its_casts"},
            precision::MixPrecision);
}

}  // namespace tenon
