#include "passes/movement/region.h"

#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/MapVector.h>

#include <algorithm>

#include "ir/walk.h"
#include "passes/movement/chains.h"

namespace tenon::movement {
namespace {

constexpr int64_t kNominalSize = 16;
// No run that is already in its shortest form is longer.
constexpr size_t kMaxMergedNodes = 3;

double NominalCount(const Value& value) {
  double count = 1;
  for (const Dim& size : value.type().shape.value_or(Dims())) {
    const Dim nominal = size.Substitute([](const std::string&) { return Dim(kNominalSize); });
    count *= static_cast<double>(nominal.IsNumber() ? std::max<int64_t>(1, nominal.number())
                                                    : kNominalSize);
  }
  return count;
}

// Steps from `source` that take the place of `replaced`, the last of which gives `result`.
struct Route {
  Value* source = nullptr;
  Steps steps = {};
  std::vector<Node*> replaced = {};

  // Nodes, then transposes.
  std::pair<int64_t, int64_t> Saved() const {
    const int64_t transposes = std::count_if(
        replaced.begin(), replaced.end(), [](const Node* node) { return node->Is("Transpose"); });
    return {std::ssize(replaced) - std::ssize(steps), transposes - CountTransposes(steps)};
  }
};

void KeepBetter(std::optional<Route>& best, const Rearrangement& whole, Route route) {
  std::optional<Steps> steps = whole.Plan();
  if (!steps) return;
  route.steps = *std::move(steps);
  if (!best || route.Saved() > best->Saved()) best = std::move(route);
}

}  // namespace

// The conversions around the first `count` members.
class Region::Borders {
 public:
  struct Entry {
    size_t uses = 0;
    // One of the members that read it.
    const Member* reader = nullptr;
    Route route = {};
  };
  struct Exit {
    // For the readers that need the old layout, if there are any.
    std::optional<Route> back = {};
    std::vector<Route> merged = {};
  };

  Borders(const Region& region, size_t count)
      : region_(region), count_(count), graph_(region.members_[0].node->graph()) {}

  bool Plan() {
    for (size_t i = 0; i < count_; ++i) {
      if (!NoteOperands(region_.members_[i])) return false;
    }
    for (auto& [value, entry] : entries) {
      if (!PlanEntry(*value, entry)) return false;
    }
    for (size_t i = 0; i < count_; ++i) {
      const Member& member = region_.members_[i];
      saving.nodes -= member.form.extra_nodes;
      saving.moved -=
          static_cast<double>(member.form.hidden_transposes) * NominalCount(*member.node->input(0));
      for (Value* result : member.node->outputs()) {
        if (!PlanExit(*result, region_.map_.Without(member.form.dropped_axes))) return false;
      }
    }
    return true;
  }

  llvm::MapVector<Value*, Entry> entries;
  llvm::DenseMap<const Value*, Exit> exits;
  Saving saving;

 private:
  const Member* MemberAt(const Node* node) const {
    const auto place = region_.places_.find(node);
    const bool inside = place != region_.places_.end() && place->second < count_;
    return inside ? &region_.members_[place->second] : nullptr;
  }

  bool Convert(Rearrangement& operand, const Member& reader) const {
    const Dims& result = *reader.node->output()->type().shape;
    return reader.form.broadcasts ? region_.map_.ApplyToBroadcast(operand, result)
                                  : region_.map_.Apply(operand);
  }

  // An operand is converted once, so every member that reads it must agree on the outcome. They do
  // if each can convert it, unless it is also an operand that stays as it is, or has lost axes.
  bool NoteOperands(const Member& member) {
    for (size_t i = 0; i < member.node->inputs().size(); ++i) {
      Value* operand = member.node->input(i);
      if (!operand) continue;
      const Member* producer = MemberAt(operand->producer());
      const bool converted = i < member.form.operands;
      if (producer && !(converted && producer->form.dropped_axes.empty())) return false;
      if (!converted) {
        claimed_.insert(operand->producer());
        continue;
      }
      Rearrangement trial(*operand->type().shape);
      if (!Convert(trial, member)) return false;
      if (producer) continue;
      Entry& entry = entries[operand];
      ++entry.uses;
      entry.reader = &member;
    }
    return true;
  }

  void Charge(const Route& route, const Value& value) {
    const auto [nodes, transposes] = route.Saved();
    saving.nodes += nodes;
    for (const Node* node : route.replaced) {
      if (node->Is("Reshape") && !node->input(1)->constant()) ++saving.computed_targets;
    }
    saving.transposes += transposes;
    saving.moved += static_cast<double>(transposes) * NominalCount(value);
  }

  bool CanWrite(const Route& route, const Value& value) const {
    const PassContext& context = region_.context_;
    return std::all_of(route.steps.begin(), route.steps.end(), [&](const Step& step) {
      return step.op != "Flatten" ||
             context.target().CanWrite(context.model(), step.op, value.dtype());
    });
  }

  bool PlanEntry(Value& value, Entry& entry) {
    std::optional<Route> best;
    Route route = {&value};
    std::vector<const Node*> chain;
    for (bool frees = value.use_count() == entry.uses;;) {
      std::optional<Rearrangement> whole = RearrangementOf(*route.source);
      if (whole &&
          std::all_of(chain.begin(), chain.end(), [&](auto* n) { return whole->Append(*n); }) &&
          Convert(*whole, *entry.reader)) {
        KeepBetter(best, *whole, route);
      }
      Node* before = RearrangerOf(*route.source, graph_);
      if (!before || chain.size() == kMaxMergedNodes) break;
      if (frees) route.replaced.push_back(before);
      chain.insert(chain.begin(), before);
      route.source = before->input(0);
      frees = frees && route.source->use_count() == 1;
    }
    if (!best || !CanWrite(*best, value)) return false;
    entry.route = *std::move(best);
    // What leaves the region and comes back would be rebuilt from both ends.
    for (const Node* node : chain) {
      if (MemberAt(node->input(0)->producer())) return false;
      claimed_.insert(node);
    }
    claimed_.insert(route.source->producer());
    if (!value.constant()) Charge(entry.route, value);
    return true;
  }

  std::optional<Route> MergeWithReaders(Rearrangement whole, Node* reader) const {
    std::optional<Route> best;
    Route route;
    while (reader && IsRearranging(*reader) && &reader->graph() == &graph_ &&
           !claimed_.contains(reader) && route.replaced.size() < kMaxMergedNodes &&
           whole.Append(*reader)) {
      route.replaced.push_back(reader);
      KeepBetter(best, whole, route);
      const Value* result = reader->output();
      reader = result->OnlyUser();
      if (reader && reader->input(0) != result) break;
    }
    return best;
  }

  bool PlanExit(Value& result, const AxisMap& map) {
    std::vector<const Use*> outside;
    for (const Use& use : result.uses()) {
      if (!MemberAt(&use.user())) outside.push_back(&use);
    }
    if (outside.empty()) return true;
    const Dims& old_shape = *result.type().shape;
    Rearrangement back(*map.NewShape(old_shape));
    if (!map.Undo(back, old_shape)) return false;
    Exit& exit = exits[&result];
    bool needs_old_layout = false;
    for (const Use* use : outside) {
      std::optional<Route> route =
          use->index() == 0 ? MergeWithReaders(back, &use->user()) : std::nullopt;
      if (route && route->Saved() >= std::pair<int64_t, int64_t>() && CanWrite(*route, result)) {
        Charge(*route, result);
        exit.merged.push_back(*std::move(route));
      } else {
        needs_old_layout = true;
      }
    }
    if (!needs_old_layout) return true;
    KeepBetter(exit.back, back, {});
    if (exit.back) Charge(*exit.back, result);
    return exit.back && CanWrite(*exit.back, result);
  }

  const Region& region_;
  size_t count_;
  const Graph& graph_;
  // Nodes whose results the new members may read, and which no exit may therefore replace.
  llvm::DenseSet<const Node*> claimed_;
};

const Relayout* Region::Add(Node& node) {
  std::optional<Relayout> form = RelayoutOf(node, map_, context_);
  if (!form) return nullptr;
  places_[&node] = members_.size();
  return &members_.emplace_back(Member{&node, *std::move(form)}).form;
}

std::optional<Saving> Region::Assess(size_t count) const {
  Borders borders(*this, count);
  return borders.Plan() ? std::optional(borders.saving) : std::nullopt;
}

void Region::Convert(size_t count, Node& anchor) const {
  Borders borders(*this, count);
  borders.Plan();
  std::vector<const Member*> ordered;
  for (size_t i = 0; i < count; ++i) ordered.push_back(&members_[i]);
  std::sort(ordered.begin(), ordered.end(),
            [](const Member* a, const Member* b) { return a->node->IsBefore(*b->node); });

  Rewriter& rw = context_.rewriter();
  llvm::DenseMap<const Value*, Value*> converted;
  const auto convert = [&](Value* operand) {
    if (Value* done = converted.lookup(operand)) return done;
    const Route& route = borders.entries[operand].route;
    Value* value = route.source;
    for (const Step& step : route.steps) {
      value = Folded(rw, context_.evaluator(), EmitSteps(rw, value, {step}));
    }
    return converted[operand] = value;
  };
  rw.Rewrite(anchor, [&] {
    // New nodes read the graph as it was, so nothing is replaced until all of them are there.
    std::vector<std::pair<Value*, Value*>> replacements;
    for (const Member* member : ordered) {
      rw.SetInsertionPoint(*member->node);
      Values operands = member->node->inputs();
      for (size_t i = 0; i < member->form.operands; ++i) operands[i] = convert(operands[i]);
      const Values results = member->form.build(rw, std::move(operands));
      for (Value* old : member->node->outputs()) {
        Value* result = converted[old] = results[old->index()];
        const Borders::Exit exit = borders.exits.lookup(old);
        for (const Route& route : exit.merged) {
          replacements.emplace_back(route.replaced.back()->output(),
                                    EmitSteps(rw, result, route.steps));
        }
        if (exit.back) replacements.emplace_back(old, EmitSteps(rw, result, exit.back->steps));
      }
    }
    for (const auto& [old, replacement] : replacements) rw.ReplaceAllUses(*old, *replacement);
  });
}

}  // namespace tenon::movement
