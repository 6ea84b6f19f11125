// A call of one of the model's own functions is its body, on the call's operands and attributes.
#include <llvm/ADT/DenseSet.h>

#include "passes/cleanup/passes.h"
#include "passes/cleanup/queries.h"
#include "support/make_error.h"

namespace tenon {
namespace {

Verdict TryToInline(Node& call, Rewriter& rewriter) {
  try {
    rewriter.Replace(call, [&] { return rewriter.Decompose(call); });
    return true;
  } catch (const Error& error) {
    if (error.category() == ErrorCategory::kFatal) throw;
    return Verdict::No(error.summary());
  }
}

// Each round inlines one level of calls.
void InlineFunctions(PassContext& context) {
  Rewriter& rewriter = context.rewriter();
  const std::vector<std::string>& keep = context.options().Strings("keep");
  llvm::DenseSet<const Node*> tried;
  uint64_t before = 0;
  do {
    before = rewriter.count();
    rewriter.ForEachNode([&](Node& node) {
      // A call with no results is there for its effects, and no rewrite can erase it.
      if (!Has(node, Trait::kLocalFunction) || !node.output() || !tried.insert(&node).second)
        return;
      const Verdict wanted = cleanup::IsListed(node, keep)
                                 ? Verdict::No(Format("'keep' lists {}", node.op().name))
                                 : Verdict(true);
      if (context.Require(node, "not_kept", wanted))
        context.Require(node, "expands", TryToInline(node, rewriter));
    });
  } while (rewriter.count() != before);
}

}  // namespace

PassDef InlineFunctionsPass() {
  return PassDef("inline_functions_pass",
                 "Replaces each call of a function that the model defines by the function's body.")
      .Example("local.Square(x)", "Mul(x, x)")
      .Option("keep", std::vector<std::string>(),
              "Functions whose calls stay, as `Name` or `domain.Name`.")
      .Runs(Numerics::kExact, {"not_kept", "expands"}, InlineFunctions);
}

}  // namespace tenon
