// Exporters compute shapes at run time, call functions and branch on sizes, even in a model whose
// sizes are all fixed. Working that out lets every tensor's shape be seen.

#include "passes/surgery/lanes.h"
#include "passes/surgery/steps.h"
#include "support/make_error.h"

namespace tenon::surgery {
namespace {

// Enough for any list of sizes, and too little for a weight.
constexpr size_t kMaxFoldedBytes = kMaxTrackedElements * sizeof(int64_t);

std::optional<Tensor> ContentsOf(const Value& value) {
  if (value.constant()) return *value.constant();
  const std::optional<Ints> numbers = ToNumbers(value.type().elements.value_or(Dims(1)));
  if (!numbers) return std::nullopt;
  return Tensor::FromInts(value.dtype(), *value.type().FixedShape(), *numbers);
}

// Empty unless the node has one small result, which is the same on every run.
std::optional<Tensor> Folded(const Node& node, const Evaluator& evaluator) {
  if (node.outputs().size() != 1 || !IsDeterministic(node)) return std::nullopt;
  if (std::optional<Tensor> known = ContentsOf(*node.output())) return known;
  if (!node.bodies().empty() || Has(node, Trait::kQuantization)) return std::nullopt;
  std::vector<Datum> operands;
  for (const Value* input : node.inputs()) {
    if (input && (!input->constant() || input->constant()->byte_size() > kMaxFoldedBytes))
      return std::nullopt;
    operands.push_back(input ? Datum(*input->constant()) : Datum());
  }
  try {
    return evaluator.Run(node, operands, {.max_bytes = kMaxFoldedBytes})[0].tensor();
  } catch (const Error& error) {
    if (error.category() == ErrorCategory::kFatal) throw;
    return std::nullopt;
  }
}

void Settle(Rewriter& rewriter, Node& node, const Evaluator& evaluator) {
  if (!node.IsUsed()) {
    if (node.output()) rewriter.Rewrite(node, [] {});
  } else if (const std::optional<Tensor> value = Folded(node, evaluator)) {
    rewriter.Replace(node, [&] { return Values{rewriter.Constant(*value)}; });
  } else if (node.Is("If") && node.input(0)->constant()) {
    const bool holds = node.input(0)->constant()->IntAt(0) != 0;
    rewriter.Replace(node, [&] {
      return rewriter.Inline(node.body(holds ? "then_branch" : "else_branch"), {});
    });
  } else if (Def(node).decomposition() && LanesOf(node).empty()) {
    try {
      rewriter.Replace(node, [&] { return rewriter.Decompose(node); });
    } catch (const Error& error) {
      if (error.category() != ErrorCategory::kUnimplemented) throw;
    }
  }
}

}  // namespace

void Settle(Rewriter& rewriter, const Evaluator& evaluator) {
  uint64_t before = 0;
  do {
    before = rewriter.count();
    rewriter.ForEachNode([&](Node& node) { Settle(rewriter, node, evaluator); });
  } while (rewriter.count() != before);
  rewriter.Finish();
}

}  // namespace tenon::surgery
