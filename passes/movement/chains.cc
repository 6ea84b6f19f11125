#include "passes/movement/chains.h"

#include <algorithm>
#include <tuple>

namespace tenon::movement {
namespace {

struct Shortcut {
  Value* source;
  Steps steps;
};

// `chain` lists the nodes from the last to the first.
std::optional<Steps> PlanChain(const std::vector<const Node*>& chain) {
  const Node& first = *chain.back();
  std::optional<Rearrangement> whole = RearrangementOf(*first.input(0));
  if (!whole && first.Is("Transpose") && first.output()->rank() >= 0) {
    whole = Rearrangement(first.input(0)->type().shape.value_or(Dims(first.output()->rank())));
  }
  for (auto node = chain.rbegin(); whole && node != chain.rend(); ++node) {
    if (!whole->Append(**node)) return std::nullopt;
  }
  return whole ? whole->Plan() : std::nullopt;
}

// Old opsets reshape fewer element types than they transpose.
bool CanWriteSteps(const Match& m, const Steps& steps) {
  const DType dtype = m.root().output()->dtype();
  return std::all_of(steps.begin(), steps.end(), [&](const Step& step) {
    return step.op == m.root().op().id || (IsComputable(dtype) && m.CanWrite(step.op, dtype));
  });
}

std::optional<Shortcut> FindShortcut(const Match& m) {
  std::optional<Shortcut> best;
  // Nodes saved, transposes saved, and shared nodes that lose a reader.
  std::tuple<int64_t, int64_t, int64_t> best_gain = {0, 0, 0};
  int64_t freed = 0;
  int64_t freed_transposes = 0;
  int64_t passed = 0;
  std::vector<const Node*> chain;
  for (const Node* node = &m.root(); node && chain.size() < kMaxChainLength;
       node = RearrangerOf(*node->input(0), node->graph())) {
    chain.push_back(node);
    if (passed > 0 || (chain.size() > 1 && node->output()->use_count() > 1)) {
      ++passed;
    } else {
      ++freed;
      freed_transposes += node->Is("Transpose") ? 1 : 0;
    }
    std::optional<Steps> steps = PlanChain(chain);
    if (!steps || CountTransposes(*steps) > freed_transposes) continue;
    const std::tuple<int64_t, int64_t, int64_t> gain = {
        freed - std::ssize(*steps), freed_transposes - CountTransposes(*steps), passed};
    if (gain <= best_gain || !CanWriteSteps(m, *steps)) continue;
    best_gain = gain;
    best = {node->input(0), *std::move(steps)};
  }
  return best;
}

}  // namespace

Node* RearrangerOf(const Value& value, const Graph& graph) {
  Node* producer = value.producer();
  return producer && &producer->graph() == &graph && IsRearranging(*producer) ? producer : nullptr;
}

Rule ShortenChain(std::string name, OpNames last) {
  Rule rule(std::move(name), Numerics::kExact);
  rule.Root(std::move(last), {rule.Rest()});
  const auto shortcut = rule.Derive(FindShortcut);
  rule.Where([=](const Match& m) { return m[shortcut].has_value(); });
  rule.Replace([=](const Match& m, Rewriter& rw) {
    return EmitSteps(rw, m[shortcut]->source, m[shortcut]->steps);
  });
  return rule;
}

}  // namespace tenon::movement
