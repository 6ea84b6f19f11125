#include "verify/input_sizes.h"

#include <algorithm>
#include <set>
#include <utility>

#include "ops/infer.h"
#include "rewrite/rewriter.h"
#include "support/make_error.h"

namespace tenon {
namespace {

constexpr int64_t kTypingBudget = 1'000'000;
// Guesses repeat after this many symbols, so that sizes stay small.
constexpr int64_t kDistinctSizes = 8;
constexpr int64_t kMaxSize = 1 << 16;
// Changes that are tried for one failure, at most.
constexpr size_t kMaxChanges = 512;
constexpr int64_t kUsualSizes[] = {16, 28, 32, 48, 64, 96, 112, 128, 224, 256, 299, 384, 512};

}  // namespace

Dim Bound(const Dim& dim, const SymbolSizes& sizes) {
  return dim.Substitute([&](const std::string& symbol) {
    const auto found = sizes.find(symbol);
    return found == sizes.end() ? Dim() : Dim(found->second);
  });
}

SizeSearch::SizeSearch(const Model& model, int64_t assumed_rank)
    : scratch_(model.Clone()), budget_(kTypingBudget) {
  std::vector<std::string> symbols;
  std::map<std::string, bool> leads;
  for (const Value* input : model.graph().inputs()) {
    const Tensor& fallback = model.graph().input_ports()[input->index()].default_value;
    Dims& shape = shapes_.emplace_back(input->type().shape.value_or(
        fallback.defined() ? ToDims(fallback.shape()) : Dims(assumed_rank)));
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis].IsNumber()) continue;
      if (!shape[axis].symbol()) shape[axis] = Dim::Symbol(Format("?{}.{}", input->index(), axis));
      const auto [entry, is_new] = leads.try_emplace(*shape[axis].symbol(), false);
      if (is_new) symbols.push_back(entry->first);
      entry->second |= axis == 0 && shape.size() > 1;
    }
  }
  for (const std::string& symbol : symbols) (leads[symbol] ? leading_ : inner_).push_back(symbol);
}

SymbolSizes SizeSearch::Guess(int64_t batch, int64_t unit, int64_t variant) const {
  SymbolSizes sizes;
  int64_t count = 0;
  for (const std::string& symbol : leading_) sizes[symbol] = batch + count++ % kDistinctSizes;
  const int64_t past_leading = 4 + std::min(count, kDistinctSizes);
  count = 0;
  for (const std::string& symbol : inner_) {
    const int64_t step = count++ % kDistinctSizes + variant;
    sizes[symbol] = unit == 1 ? past_leading + 2 * step : unit * (1 + step);
  }
  // A decoder's mask covers its cache and its new tokens, though its types need not say so.
  for (const std::string& symbol : inner_) {
    const auto past = sizes.find("past_" + symbol), total = sizes.find("total_" + symbol);
    if (past != sizes.end() && total != sizes.end()) total->second = past->second + sizes[symbol];
  }
  return sizes;
}

SymbolSizes SizeSearch::OfDefaults() const {
  SymbolSizes sizes;
  for (size_t input = 0; input < shapes_.size(); ++input) {
    const Ints& shape = scratch_->graph().input_ports()[input].default_value.shape();
    for (size_t axis = 0; axis < std::min(shape.size(), shapes_[input].size()); ++axis) {
      if (const std::string* symbol = shapes_[input][axis].symbol()) sizes[*symbol] = shape[axis];
    }
  }
  return sizes;
}

Ints SizeSearch::ShapeOf(size_t input, const SymbolSizes& sizes) const {
  Ints shape;
  for (const Dim& dim : shapes_[input]) shape.push_back(Bound(dim, sizes).number());
  return shape;
}

SizeSearch::Progress SizeSearch::TypeCheck(const SymbolSizes& sizes) {
  Graph& graph = scratch_->graph();
  Rewriter rewriter(*scratch_);
  rewriter.Rewrite(graph.returns(), [&] {
    for (size_t input = 0; input < shapes_.size(); ++input) {
      Type type = graph.inputs()[input]->type();
      type.shape = ToDims(ShapeOf(input, sizes));
      rewriter.SetInputPort(graph, input, graph.input_ports()[input], std::move(type));
    }
  });
  Progress progress;
  for (Node& node : graph.nodes()) {
    try {
      InferTypes(node);
    } catch (const Error&) {
      progress.failed = &node;
      break;
    }
    ++progress.typed_nodes;
  }
  // A failure costs as much as typing a few dozen nodes.
  budget_ -= static_cast<int64_t>(progress.typed_nodes + shapes_.size()) + 32;
  return progress;
}

// The most likely first.
std::vector<SymbolSizes> SizeSearch::Changes(const SymbolSizes& sizes, const Node& failed,
                                             int64_t variant) const {
  std::vector<SymbolSizes> changes;
  const auto set = [&](const std::vector<std::string>& symbols, int64_t size) {
    if (symbols.empty() || size < 1 || size > kMaxSize || changes.size() == kMaxChanges) return;
    SymbolSizes& change = changes.emplace_back();
    for (const std::string& symbol : symbols) change[symbol] = size;
  };
  std::set<int64_t> in_use;
  for (const auto& [symbol, size] : sizes) in_use.insert(size);
  std::set<int64_t> nearby;
  for (const Value* operand : failed.inputs()) {
    if (!operand) continue;
    for (int64_t axis = 0; axis < operand->rank(); ++axis) {
      const Dim dim = operand->dim(axis);
      if (dim.IsNumber() && dim.number() > 1) nearby.insert(dim.number());
    }
  }
  const auto set_each = [&](const std::set<int64_t>& candidates) {
    for (const int64_t size : candidates) {
      for (const auto& [symbol, old_size] : sizes) set({symbol}, size);
      set(leading_, size);
    }
  };
  // A network that halves and doubles its maps needs multiples of its stride.
  for (const int64_t unit : {32, 64}) {
    SymbolSizes& change = changes.emplace_back(Guess(1, unit, variant));
    for (const std::string& symbol : leading_) change.erase(symbol);
  }
  set_each(nearby);
  set_each(in_use);
  for (const int64_t size : kUsualSizes) set(inner_, size);
  std::set<int64_t> sums = {1};
  for (const int64_t a : in_use) {
    sums.insert(a + 1);
    for (const int64_t b : in_use) sums.insert(a + b);
  }
  set_each(sums);
  set_each({std::begin(kUsualSizes), std::end(kUsualSizes)});
  return changes;
}

SymbolSizes SizeSearch::Repair(SymbolSizes sizes, const SymbolSizes& pinned, int64_t variant) {
  for (const auto& [symbol, size] : pinned) sizes[symbol] = size;
  if (sizes.size() == pinned.size()) return sizes;
  for (Progress reached = TypeCheck(sizes); reached.failed && budget_ > 0;) {
    // The change that gets furthest, since a 1 that broadcasts will get past almost any one node.
    SymbolSizes best;
    size_t furthest = reached.typed_nodes;
    for (SymbolSizes& change : Changes(sizes, *reached.failed, variant)) {
      for (const auto& [symbol, size] : pinned) change[symbol] = size;
      change.insert(sizes.begin(), sizes.end());
      if (change == sizes || budget_ <= 0) continue;
      const Progress progress = TypeCheck(change);
      if (!progress.failed) return change;
      if (progress.typed_nodes <= furthest) continue;
      furthest = progress.typed_nodes;
      best = std::move(change);
    }
    if (best.empty()) break;
    sizes = std::move(best);
    reached = TypeCheck(sizes);
  }
  return sizes;
}

}  // namespace tenon
