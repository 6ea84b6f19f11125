// A product of parts that lie side by side is a sum of products, each with its own rows of w:
//   Concat(sequence, Expand(state)) w + b = (sequence w1 + b) + state w2
// The Add repeats the state's share, which is thus worked out once and not at every position, and
// the sequence's share no longer depends on the state.
#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <map>
#include <memory>
#include <tuple>

#include "ops/type_context.h"
#include "passes/recurrent/linear.h"
#include "passes/recurrent/passes.h"
#include "support/make_error.h"

namespace tenon::recurrent {
namespace {

// Each part costs a product and a sum.
constexpr size_t kMaxParts = 4;

// The smaller value whose rows `part` repeats, just as broadcasting would, but for a Transpose
// that `part` may end with; else null.
Value* RepeatedRows(const Value& part) {
  const Node* node = part.producer();
  const bool transposed = node && TransposesRows(*node);
  if (transposed) node = node->input(0)->producer();
  if (!node || !(node->Is("Expand") || node->Is("Tile"))) return nullptr;
  Value* rows = node->input(0);
  const Value& repeated = *node->output();
  if (rows->rank() < 1 || rows->dim(-1) != repeated.dim(-1) ||
      SameShape(rows->type(), repeated.type()) || (transposed && rows->rank() != part.rank())) {
    return nullptr;
  }
  for (int64_t axis = 0; axis < rows->rank() && node->Is("Tile"); ++axis) {
    if (rows->dim(axis) != 1 && rows->dim(axis) != repeated.dim(axis)) return nullptr;
  }
  return rows;
}

// Empty unless the root ends a layer whose input is whole parts and repeated ones, side by side.
std::optional<Linear> ReadLayerOfConcat(const Node& root) {
  const std::optional<Linear> linear = ReadLinear(*root.output());
  const Node* concat = linear ? linear->x->ProducedBy("Concat") : nullptr;
  if (!concat || concat->inputs().size() > kMaxParts || linear->x->rank() < 2 ||
      NormalizeAxis(concat->Int("axis"), linear->x->rank()) != linear->x->rank() - 1) {
    return std::nullopt;
  }
  const auto repeats = [](const Value* part) { return RepeatedRows(*part) != nullptr; };
  if (llvm::none_of(concat->inputs(), repeats) || llvm::all_of(concat->inputs(), repeats)) {
    return std::nullopt;
  }
  // A product is split together with the bias that follows it.
  if (linear->product != root.output()) {
    return linear->product->use_count() == 1 ? linear : std::nullopt;
  }
  const Node* reader = root.output()->OnlyUser();
  const std::optional<Linear> longer =
      reader && reader->Is("Add") ? ReadLinear(*reader->output()) : std::nullopt;
  return longer && longer->product == root.output() ? std::nullopt : linear;
}

// The steps of an unrolled decoder get the same constants, and so the same share of the sequence.
class WeightRows {
 public:
  Value* Get(Rewriter& rewriter, const Linear& linear, int64_t first, int64_t count) {
    Value*& rows = made_[{linear.weights, linear.transposed, first, count}];
    if (rows && rows->constant()) return rows;
    const Tensor whole = linear.Matrix();
    Tensor part = Tensor::Allocate(whole.dtype(), {count, linear.width()});
    const size_t row_bytes = whole.byte_size() / linear.depth();
    std::copy_n(whole.bytes() + first * row_bytes, part.byte_size(), part.mutable_bytes());
    return rows = rewriter.Constant(part, linear.weights->name());
  }

 private:
  std::map<std::tuple<const Value*, bool, int64_t, int64_t>, Value*> made_;
};

}  // namespace

Rule SplitProductOfConcat() {
  Rule rule("split_product_of_concat", Numerics::kReassociates);
  const NodeVar root = rule.Root({"Add", "Gemm", "MatMul"}, {rule.Rest()});
  const auto layer = rule.Derive([](const Match& m) { return ReadLayerOfConcat(m.root()); });
  rule.Where([=](const Match& m) { return m[layer].has_value(); });
  rule.Require("known_widths", [=](const Match& m) -> Verdict {
    for (const Value* part : m[layer]->x->producer()->inputs()) {
      if (part->dim(-1).IsNumber() && part->dim(-1) != 0) continue;
      return Verdict::No(Format("{} is {}", Describe(*part), ToString(part->type())));
    }
    return m[layer]->x->dim(-1) == m[layer]->depth();
  });
  rule.Require("partial_sums_fit", [=](const Match& m) -> Verdict {
    if (BitWidth(m[root]->dtype()) > 16) return true;
    return Verdict::No(Format("each share would be rounded to {}", ToString(m[root]->dtype())));
  });
  rule.Replace([=, rows = std::make_shared<WeightRows>()](const Match& m, Rewriter& rewriter) {
    const Linear& linear = *m[layer];
    Value *whole = linear.bias, *repeated = nullptr;
    int64_t first = 0;
    for (Value* part : linear.x->producer()->inputs()) {
      Value* x = RepeatedRows(*part);
      Value*& sum = x ? repeated : whole;
      if (x && part->ProducedBy("Transpose")) x = rewriter.Clone(*part->producer(), {x}).output();
      const int64_t count = part->dim(-1).number();
      Value* share =
          rewriter.Emit("MatMul", {x ? x : part, rows->Get(rewriter, linear, first, count)});
      sum = sum ? rewriter.Emit("Add", {share, sum}) : share;
      first += count;
    }
    return rewriter.Emit("Add", {whole, repeated});
  });
  return rule;
}

}  // namespace tenon::recurrent
