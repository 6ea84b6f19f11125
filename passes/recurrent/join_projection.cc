// A cell sees its input only through W x + Wb, in each direction and whatever its other settings.
// With x = F^T u + b, that is W' u + Wb' for
//   W' = W F^T     Wb' = Wb + W b
// Transposes and reshapes that leave each row whole commute with the layer, so they are done to u.
#include <llvm/ADT/STLExtras.h>

#include <array>
#include <cmath>
#include <map>
#include <memory>

#include "eval/evaluator.h"
#include "passes/recurrent/linear.h"
#include "passes/recurrent/passes.h"
#include "rewrite/conditions.h"
#include "support/make_error.h"

namespace tenon::recurrent {
namespace {

constexpr size_t kWeights = 1, kBiases = 3;

// A layer, and the nodes that take its result to the cell.
struct Feed {
  std::optional<Linear> linear;
  std::vector<Node*> moves;
};

struct Parameters {
  Tensor weights;
  // Undefined if they stay as they are.
  Tensor biases;
};

// Whether the node would do the same to rows of another length, once told that length.
bool MovesRows(const Node& node) {
  if (TransposesRows(node)) return true;
  if (!Has(node, Trait::kReshapes) || (node.Is("Squeeze") && !node.input(1))) return false;
  const Value &from = *node.input(0), &to = *node.output();
  if (from.dim(-1) != to.dim(-1) || to.dim(-1).LowerBound() < 2) return false;
  if (!node.Is("Reshape") || to.rank() <= from.rank()) return true;
  // A 0 in the place of the operand's last axis would copy the length of a row.
  const std::optional<Dims> sizes = KnownElements(node.input(1));
  const Dim size = sizes ? sizes->at(from.rank() - 1) : Dim();
  return size == -1 || size == to.dim(from.rank() - 1);
}

// Exporters size a cell's first state from its input.
std::vector<Node*> ShapeReaders(const Value& value) {
  std::vector<Node*> readers;
  for (const Use& use : value.uses()) {
    if (use.user().Is("Shape")) readers.push_back(&use.user());
  }
  return readers;
}

// A value between the product and the cell for which the layer would have to stay; else null.
const Value* ReadElsewhere(const Node& cell, const Feed& feed) {
  Values path = {cell.input(0), feed.linear->product};
  for (const Node* move : feed.moves) path.push_back(move->input(0));
  const auto found = llvm::find_if(
      path, [](const Value* x) { return x->use_count() > 1 + ShapeReaders(*x).size(); });
  return found == path.end() ? nullptr : *found;
}

// In multiply-adds per row.
Verdict SavesWork(const Node& cell, const Feed& feed) {
  const int64_t depth = feed.linear->depth(), width = feed.linear->width();
  const int64_t gates = cell.input(kWeights)->constant()->size() / width;
  if (const Value* shared = ReadElsewhere(cell, feed)) {
    if (depth < width) return true;
    return Verdict::No(Format("'{}' has other readers, so the layer would stay", shared->name()));
  }
  if (depth * gates <= (depth + gates) * width) return true;
  return Verdict::No(Format("the layer narrows {} to {}, so a row would take {} products, not {}",
                            depth, width, depth * gates, (depth + gates) * width));
}

// a b^T, in double.
Tensor TimesTransposed(const Match& m, const Tensor& a, const Tensor& b) {
  Model scratch(m.model().shared_ops());
  GraphBuilder builder(scratch.graph());
  const std::array<Datum, 2> factors = {a.Cast(DType::kFloat64), b.Cast(DType::kFloat64)};
  const Node& product = builder.EmitNode(
      "Gemm", {builder.Constant(factors[0].tensor()), builder.Constant(factors[1].tensor())},
      {{"transB", 1}}, 1);
  return m.evaluator().Run(product, factors)[0].tensor();
}

Parameters Join(const Match& m, const Linear& linear) {
  const Tensor& w = *m.root().input(kWeights)->constant();
  const int64_t directions = w.dim(0), gates = w.dim(1);
  const Tensor rows = w.Reshaped({directions * gates, linear.width()});
  Parameters joined;
  joined.weights = TimesTransposed(m, rows, linear.Matrix())
                       .Reshaped({directions, gates, linear.depth()})
                       .Cast(w.dtype());
  if (!linear.bias) return joined;

  const Value* old = m.root().input(kBiases);
  std::vector<double> biases =
      old ? old->constant()->ToDoubles() : std::vector<double>(directions * 2 * gates);
  const std::vector<double> shift =
      TimesTransposed(m, rows, linear.bias->constant()->Reshaped({1, linear.width()})).ToDoubles();
  // Each direction has Wb, then Rb.
  for (int64_t i = 0; i < directions * gates; ++i) biases[i + i / gates * gates] += shift[i];
  joined.biases = Tensor::FromDoubles(w.dtype(), {directions, 2 * gates}, biases);
  return joined;
}

// Finite, and not so small throughout that float16 has lost its digits.
bool Fits(const Tensor& tensor) {
  double largest = 0;
  for (const double value : tensor.ToDoubles()) {
    if (!std::isfinite(value)) return false;
    largest = std::max(largest, std::abs(value));
  }
  return tensor.dtype() != DType::kFloat16 || largest >= 0x1p-14;
}

Value* EmitSlice(Rewriter& rewriter, Value* list, int64_t start, int64_t end) {
  return rewriter.Emit("Slice", {list, rewriter.IntList({start}), rewriter.IntList({end})});
}

Value* WithRowLength(Rewriter& rewriter, Value* shape, int64_t length) {
  if (!shape->constant()) {
    return rewriter.Emit("Concat", {EmitSlice(rewriter, shape, 0, -1), rewriter.IntList({length})},
                         {{"axis", 0}});
  }
  Ints sizes = shape->constant()->ToInts();
  if (sizes.back() != -1) sizes.back() = length;
  return rewriter.IntList(sizes);
}

// `unprojected` differs from `projected` only in the length of its rows.
void RedirectShapeReaders(Rewriter& rewriter, const Value& projected, Value* unprojected,
                          int64_t width) {
  for (Node* reader : ShapeReaders(projected)) {
    rewriter.SetInsertionPoint(*reader);
    Value* shape = WithRowLength(rewriter, rewriter.Emit("Shape", {unprojected}), width);
    const int64_t start = reader->IntOr("start", 0), end = reader->IntOr("end", INT64_MAX);
    if (start != 0 || end != INT64_MAX) shape = EmitSlice(rewriter, shape, start, end);
    rewriter.ReplaceResults(*reader, {shape});
  }
}

// Does the moves to the layer's input, each in the place of the original.
Value* EmitUnprojected(Rewriter& rewriter, const Node& cell, const Feed& feed) {
  const Linear& linear = *feed.linear;
  Value* x = linear.x;
  RedirectShapeReaders(rewriter, *linear.product, x, linear.width());
  for (Node* move : feed.moves) {
    if (move->input(0) != linear.product) {
      RedirectShapeReaders(rewriter, *move->input(0), x, linear.width());
    }
    rewriter.SetInsertionPoint(*move);
    Values inputs = move->inputs();
    inputs[0] = x;
    if (move->Is("Reshape")) inputs[1] = WithRowLength(rewriter, inputs[1], linear.depth());
    x = rewriter.Clone(*move, inputs).output();
  }
  if (cell.input(0) != linear.product) {
    RedirectShapeReaders(rewriter, *cell.input(0), x, linear.width());
  }
  return x;
}

}  // namespace

Rule JoinProjection(const char* cell) {
  Rule rule("join_projection", Numerics::kReassociates);
  const Var w = rule.Value("W"), biases = rule.OptionalValue("B");
  // "saves_work" judges who else may read these.
  const NodeVar product = rule.Shared(rule.Node({"MatMul", "Gemm"}, {rule.Rest()}));
  const Var layer =
      rule.AnyOf({product, rule.Shared(rule.Node("Add", {product, rule.Value("b")}))});
  OpNames moving = Trait::kReshapes;
  moving.ids = {"Transpose"};
  const ChainVar moves = rule.Shared(rule.Chain("moves", layer, {moving}));
  rule.Root(cell, {moves, w, rule.Value("R"), biases, rule.Rest()});
  const auto feed =
      rule.Derive([=](const Match& m) { return Feed{ReadLinear(*m[layer]), m.NodesOf(moves)}; });
  // The steps of an unrolled cell share their weights.
  using Key = std::pair<std::array<const Value*, 4>, bool>;
  const auto made = std::make_shared<std::map<Key, Parameters>>();
  const auto joined = rule.Derive([=](const Match& m) {
    const Linear& linear = *m[feed].linear;
    Parameters& parameters =
        (*made)[{{m[w], m[biases], linear.weights, linear.bias}, linear.transposed}];
    if (!parameters.weights.defined()) parameters = Join(m, linear);
    return parameters;
  });

  rule.Where([=](const Match& m) {
    return m[feed].linear && m[layer]->graph() == &m.root().graph() &&
           m.root().output()->rank() == 4;
  });
  rule.Require("rows_stay_whole", [=](const Match& m) -> Verdict {
    const auto move =
        llvm::find_if(m[feed].moves, [](const Node* node) { return !MovesRows(*node); });
    if (move == m[feed].moves.end()) return true;
    return Verdict::No(Format("{} may not keep each row of the layer whole", Describe(**move)));
  });
  rule.Require("constant_weights", IsConstant({w, biases}));
  rule.Require("saves_work", [=](const Match& m) { return SavesWork(m.root(), m[feed]); });
  rule.Require("weights_fit", [=](const Match& m) -> Verdict {
    const auto& [weights, shifted] = m[joined];
    if (Fits(weights) && (!shifted.defined() || Fits(shifted))) return true;
    return Verdict::No(Format("the joined weights do not fit {}", ToString(weights.dtype())));
  });
  rule.Replace([=](const Match& m, Rewriter& rewriter) -> Rule::Results {
    const Linear& linear = *m[feed].linear;
    Value* x = EmitUnprojected(rewriter, m.root(), m[feed]);
    rewriter.SetInsertionPoint(m.root());
    Values inputs = m.root().inputs();
    inputs[0] = x;
    inputs[kWeights] = rewriter.Constant(m[joined].weights, m[w]->name());
    if (linear.bias) {
      inputs.resize(std::max(inputs.size(), kBiases + 1));
      inputs[kBiases] = rewriter.Constant(m[joined].biases, linear.bias->name());
    }
    return rewriter.Clone(m.root(), inputs);
  });
  return rule;
}

}  // namespace tenon::recurrent
