// A run on which a node fails has no result to preserve, so what a node demands of sizes is a fact.
// Only the main graph's nodes that an output needs are sure to run.
//
// Most facts are read off one node: a product's inner sizes are equal, and no size beside a -1 is
// 0. A computed Reshape size copies the operand's if it is 0, which leaves the result's unknown.
// For the symbols of such a Reshape, the graph is typed as if each were 0, to see whether it fails.
#include "passes/movement/size_facts.h"

#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <map>
#include <set>

#include "ir/walk.h"
#include "ops/infer.h"
#include "ops/named_sizes.h"
#include "ops/type_context.h"
#include "passes/movement/rearrangement.h"
#include "support/make_error.h"

namespace tenon::movement {
namespace {

// These keep the search linear in the size of the graph.
constexpr int64_t kMaxTypings = 64;
constexpr size_t kMaxSupposedSymbols = 4;
// No least size is looked for above this.
constexpr int64_t kMaxLeastSize = 1024;

// What to put in place of each symbol.
using Facts = std::map<std::string, Dim>;

Dim With(const Dim& size, const std::string& symbol, const Dim& value) {
  return size.Substitute(
      [&](const std::string& name) { return name == symbol ? value : Dim::Symbol(name); });
}

std::vector<Type> With(std::vector<Type> inputs, const Facts& facts) {
  for (Type& type : inputs) {
    for (int64_t axis = 0; axis < type.rank(); ++axis) {
      Dim& size = (*type.shape)[axis];
      if (size.symbol() && facts.contains(*size.symbol())) size = facts.at(*size.symbol());
    }
  }
  return inputs;
}

void SetInputTypes(Rewriter& rewriter, const std::vector<Type>& types) {
  Graph& graph = rewriter.model().graph();
  rewriter.Rewrite(graph.returns(), [&] {
    for (size_t i = 0; i < types.size(); ++i) {
      rewriter.SetInputPort(graph, i, graph.input_ports()[i], types[i]);
    }
  });
}

std::vector<Node*> NeededNodes(const Graph& graph) {
  llvm::DenseSet<const Value*> needed(graph.outputs().begin(), graph.outputs().end());
  std::vector<Node*> nodes;
  for (Node* node = graph.last(); node; node = node->previous()) {
    if (llvm::none_of(node->outputs(), [&](Value* y) { return needed.contains(y); })) continue;
    nodes.push_back(node);
    needed.insert(node->inputs().begin(), node->inputs().end());
    for (const Value* captured : Captures(*node)) needed.insert(captured);
  }
  std::ranges::reverse(nodes);
  return nodes;
}

// The sizes that `node` fails on if they are 0. A convolution's window must fit at least once.
Dims PositiveSizes(const Node& node) {
  if (!node.output() || !node.output()->type().HasRank()) return {};
  const Dims& result = *node.output()->type().shape;
  if (node.Is("Reshape")) return SizesBesideWildcard(node, result);
  return node.Is("Conv") && result.size() > 2 ? Dims(result.begin() + 2, result.end()) : Dims();
}

// The pairs of sizes that `node` fails on if they differ. A broadcast gives none: either may be 1.
std::vector<std::pair<Dim, Dim>> EqualSizes(const Node& node) {
  if (node.Is("MatMul")) {
    return {{node.input(0)->dim(-1), node.input(1)->dim(node.input(1)->rank() == 1 ? 0 : -2)}};
  }
  if (node.Is("Gemm")) {
    return {{node.input(0)->dim(node.Int("transA") != 0 ? 0 : 1),
             node.input(1)->dim(node.Int("transB") != 0 ? 1 : 0)}};
  }
  std::vector<std::pair<Dim, Dim>> pairs;
  const Value* result = node.Is("Concat") ? node.output() : nullptr;
  for (int64_t axis = 0; result && axis < result->rank(); ++axis) {
    const int64_t along = NormalizeAxis(node.Int("axis"), result->rank());
    for (const Value* part : node.inputs()) {
      // A part that has no length may have any other sizes.
      if (axis == along || part->dim(along).LowerBound() < 1) continue;
      pairs.emplace_back(part->dim(axis), result->dim(axis));
    }
  }
  return pairs;
}

// The symbols that decide whether `node` is a Reshape that copies a size: first those of the entry
// that may be 0, then the operand's.
std::vector<std::string> SymbolsOfPossibleCopy(const Node& node) {
  if (!node.Is("Reshape") || node.Int("allowzero") != 0) return {};
  const Dims target = node.input(1)->type().elements.value_or(Dims());
  std::vector<std::string> symbols;
  const auto add = [&](const Dim& size) {
    for (std::string& symbol : size.Symbols()) {
      if (!llvm::is_contained(symbols, symbol)) symbols.push_back(std::move(symbol));
    }
  };
  for (int64_t axis = 0; axis < std::ssize(target); ++axis) {
    if (!node.output()->dim(axis).IsKnown() && !ProvablyDifferent(target[axis], 0)) {
      add(target[axis]);
    }
  }
  if (!symbols.empty()) llvm::for_each(node.input(0)->type().shape.value_or(Dims()), add);
  symbols.resize(std::min(symbols.size(), kMaxSupposedSymbols));
  return symbols;
}

// The facts that single nodes give, as the graph is typed now.
class Demands {
 public:
  Demands(const Graph& graph, const std::vector<Node*>& nodes) {
    for (const Value* input : graph.inputs()) {
      for (int64_t axis = 0; axis < input->rank(); ++axis) {
        const Dim size = input->dim(axis);
        if (!size.symbol()) continue;
        symbols_.try_emplace(*size.symbol(), size, DeclaredSizeName(*input, axis), symbols_.size(),
                             size.LowerBound(), *size.symbol());
      }
    }
    if (symbols_.empty()) return;
    for (const Node* node : nodes) {
      for (const Dim& size : PositiveSizes(*node)) AddPositive(size);
      for (const auto& [a, b] : EqualSizes(*node)) AddEqual(a, b);
    }
  }

  Facts NewFacts() {
    Facts facts;
    for (const auto& [name, symbol] : symbols_) {
      const Symbol& first = FirstEqual(name);
      if (&first != &symbol || symbol.least > symbol.size.LowerBound()) {
        facts[name] = Dim::Symbol(*first.size.symbol(), first.least);
      }
    }
    return facts;
  }

 private:
  struct Symbol {
    Dim size;
    const std::string* declared;
    size_t place;
    int64_t least;
    // Itself, or an earlier symbol.
    std::string equal;
  };

  Symbol& FirstEqual(const std::string& name) {
    Symbol* first = &symbols_.at(name);
    while (first->equal != *first->size.symbol()) first = &symbols_.at(first->equal);
    symbols_.at(name).equal = first->equal;
    return *first;
  }

  void AddPositive(const Dim& size) {
    if (size.LowerBound() > 0) return;
    for (const std::string& name : size.Symbols()) {
      if (!symbols_.contains(name)) continue;
      int64_t least = symbols_.at(name).least;
      while (least < kMaxLeastSize && With(size, name, least).UpperBound() < 1) ++least;
      if (least < kMaxLeastSize) symbols_.at(name).least = least;
    }
  }

  // Null unless `size` is an input's, and has a declared name.
  const std::string* DeclaredName(const Dim& size) const {
    const auto found = size.symbol() ? symbols_.find(*size.symbol()) : symbols_.end();
    return found == symbols_.end() ? nullptr : found->second.declared;
  }

  // Only sizes of one name are joined, so that each keeps the name that the interface gives it.
  void Join(const Dim& a, const Dim& b) {
    if (!DeclaredName(a) || !DeclaredName(b) || *DeclaredName(a) != *DeclaredName(b)) return;
    Symbol* earlier = &FirstEqual(*a.symbol());
    Symbol* later = &FirstEqual(*b.symbol());
    if (later->place < earlier->place) std::swap(earlier, later);
    later->equal = earlier->equal;
    earlier->least = std::max(earlier->least, later->least);
  }

  void AddEqual(const Dim& a, const Dim& b) {
    if (a == b || !a.IsKnown() || !b.IsKnown()) return;
    const Dim difference = a - b;
    if (const std::vector<std::string> names = difference.Symbols(); names.size() == 2) {
      const Dim x = Dim::Symbol(names[0]), y = Dim::Symbol(names[1]);
      if (ExactQuotient(difference, x - y).IsNumber()) return Join(x, y);
    }
    // Two symbols that equal the same number or expression equal one another.
    for (const auto& [symbol, value] : {std::pair(a, b), std::pair(b, a)}) {
      if (!DeclaredName(symbol)) continue;
      const auto& [other, its_value] =
          equal_to_.try_emplace({*DeclaredName(symbol), ToString(value)}, symbol, value)
              .first->second;
      if (its_value == value) Join(symbol, other);
    }
  }

  std::map<std::string, Symbol> symbols_;
  // By a declared name and the text of a value: the first symbol that equals it, and the value.
  std::map<std::pair<std::string, std::string>, std::pair<Dim, Dim>> equal_to_;
};

// Works on a copy of the model.
class Learner {
 public:
  explicit Learner(const Model& model)
      : model_(model.Clone()), rewriter_(*model_), nodes_(NeededNodes(model_->graph())) {
    for (const Value* input : model.graph().inputs()) inputs_.push_back(input->type());
  }

  // The inputs' new types; empty if nothing is learnt.
  std::optional<std::vector<Type>> Learn() {
    bool learnt = false;
    while (typings_ < kMaxTypings) {
      Facts facts = Demands(model_->graph(), nodes_).NewFacts();
      if (facts.empty()) facts = RuleOutAZero();
      if (facts.empty()) break;
      inputs_ = With(inputs_, facts);
      // A model that fails on every run is left to do so.
      if (Fails({})) return std::nullopt;
      learnt = true;
    }
    try {
      if (learnt) rewriter_.Retype();
    } catch (const Error&) {
      // A node that nothing needs would fail.
      learnt = false;
    }
    return learnt ? std::optional(inputs_) : std::nullopt;
  }

 private:
  bool Fails(const Facts& supposed) {
    ++typings_;
    SetInputTypes(rewriter_, With(inputs_, supposed));
    const auto is_empty = [](const Dim& size) { return size.UpperBound() < 1; };
    try {
      return llvm::any_of(nodes_, [&](Node* node) {
        InferTypes(*node);
        return !supposed.empty() && llvm::any_of(PositiveSizes(*node), is_empty);
      });
    } catch (const Error& error) {
      return error.category() == ErrorCategory::kInvalidArgument;
    }
  }

  // Whether the model fails, whichever of `others` are 0 too.
  bool AlwaysFails(Facts supposed, std::span<const std::string> others) {
    if (typings_ >= kMaxTypings) return false;
    if (Fails(supposed)) return true;
    while (!others.empty() && supposed.contains(others[0])) others = others.subspan(1);
    return !others.empty() &&
           llvm::all_of(Dims{Dim::Symbol(others[0], 1), 0}, [&](const Dim& size) {
             supposed[others[0]] = size;
             return AlwaysFails(supposed, others.subspan(1));
           });
  }

  Facts RuleOutAZero() {
    std::set<std::string> maybe_zero;
    for (const Type& type : inputs_) {
      for (const Dim& size : type.shape.value_or(Dims())) {
        if (size.symbol() && size.LowerBound() == 0) maybe_zero.insert(*size.symbol());
      }
    }
    std::vector<std::vector<std::string>> groups;
    for (const Node* node : nodes_) {
      std::vector<std::string> symbols = SymbolsOfPossibleCopy(*node);
      std::erase_if(symbols, [&](const std::string& name) { return !maybe_zero.contains(name); });
      if (!symbols.empty()) groups.push_back(std::move(symbols));
    }
    for (const std::vector<std::string>& group : groups) {
      for (const std::string& symbol : group) {
        if (tried_.insert(symbol).second && AlwaysFails({{symbol, 0}}, group)) {
          return {{symbol, Dim::Symbol(symbol, 1)}};
        }
      }
    }
    SetInputTypes(rewriter_, inputs_);
    return {};
  }

  std::unique_ptr<Model> model_;
  Rewriter rewriter_;
  std::vector<Node*> nodes_;
  std::vector<Type> inputs_;
  std::set<std::string> tried_;
  int64_t typings_ = 0;
};

}  // namespace

void LearnSizeFacts(Rewriter& rewriter) {
  const Graph& graph = rewriter.model().graph();
  const std::vector<Node*> nodes = NeededNodes(graph);
  const auto may_copy = [](const Node* node) { return !SymbolsOfPossibleCopy(*node).empty(); };
  if (Demands(graph, nodes).NewFacts().empty() && llvm::none_of(nodes, may_copy)) return;
  const std::optional<std::vector<Type>> types = Learner(rewriter.model()).Learn();
  if (!types) return;
  SetInputTypes(rewriter, *types);
  rewriter.Retype();
}

}  // namespace tenon::movement
