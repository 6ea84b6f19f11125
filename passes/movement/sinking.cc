#include "passes/movement/sinking.h"

#include <algorithm>
#include <deque>

#include "ir/walk.h"
#include "ops/interfaces.h"
#include "ops/tensor/reshaping.h"
#include "passes/movement/axis_operators.h"
#include "passes/movement/chains.h"
#include "passes/movement/region.h"
#include "support/make_error.h"

namespace tenon::movement {
namespace {

// A node joins this many regions in one sweep, which keeps the sweep linear.
constexpr int kMaxTriesPerNode = 16;
// A region is assessed after every member that may gain, while it has this many operands and uses,
// and from then on whenever they have doubled.
constexpr size_t kSmallRegion = 48;

enum class Direction : std::uint8_t { kDown, kUp };

// The maps that take the nodes below `seed` to the layout above it, or the other way round.
std::vector<AxisMap> MapsAcross(const Node& seed, Direction direction) {
  const Value& above = *seed.input(0);
  const Value& below = *seed.output();
  if (above.rank() < 1 || below.rank() < 1) return {};
  const bool up = direction == Direction::kUp;
  if (seed.Is("Transpose")) {
    const Ints permutation = TransposePermutation(seed, above.rank());
    return {AxisMap::OfTranspose(up ? permutation : Inverted(permutation))};
  }
  std::vector<AxisMap> maps;
  for (const bool absorb_units : {false, true}) {
    const std::optional<AxisMap> map = AxisMap::OfReshape(
        *(up ? above : below).type().shape, *(up ? below : above).type().shape, absorb_units);
    if (map && (maps.empty() || maps[0] != *map)) maps.push_back(*map);
  }
  return maps;
}

// A conversion costs nothing only where it merges with another node, or where axes are gone.
bool MayGain(const Node& member, const Relayout& form, const Node& seed) {
  const auto is_another = [&](const Node* node) {
    return node && node != &seed && IsRearranging(*node);
  };
  for (size_t i = 0; i < form.operands; ++i) {
    if (is_another(member.input(i)->producer())) return true;
  }
  for (const Value* result : member.outputs()) {
    for (const Use& use : result->uses()) {
      if (is_another(&use.user())) return true;
    }
  }
  return AxisRoleOf(member) == AxisRole::kReduces || member.IsOneOf({"Gather", "Slice"});
}

class Sweep {
 public:
  Sweep(PassContext& context, const OpNames& ops) : context_(context), ops_(ops) {}

  // Whether anything moved. If not, the near misses are reported.
  bool Run() {
    Rewriter& rewriter = context_.rewriter();
    const uint64_t before = rewriter.count();
    rewriter.ForEachNode([&](Node& node) {
      if (ops_.Accepts(node.op())) Move(node);
    });
    if (rewriter.count() != before) return true;
    for (const Node* seed : blocked_) {
      context_.Require(*seed, kFewerMoves,
                       Verdict::No("it could meet another, but the operands and readers on the way "
                                   "would need as many new ones as that saves"));
    }
    return false;
  }

 private:
  void Move(Node& seed) {
    for (const Direction direction : {Direction::kDown, Direction::kUp}) {
      for (AxisMap& map : MapsAcross(seed, direction)) {
        Region region(std::move(map), context_);
        if (const size_t count = Grow(region, seed, direction)) return region.Convert(count, seed);
      }
    }
  }

  // Adds members, nearest first, and returns how many of them are best converted.
  size_t Grow(Region& region, Node& seed, Direction direction) {
    std::deque<Node*> readers;
    std::deque<Node*> producers;
    size_t edges = 0;
    bool meets_another = false;
    bool may_gain = false;
    const auto add_readers = [&](const Value& value) {
      for (const Use& use : value.uses()) readers.push_back(&use.user());
      edges += value.use_count();
    };
    if (direction == Direction::kDown) {
      add_readers(*seed.output());
    } else {
      producers.push_back(seed.input(0)->producer());
    }

    size_t best_count = 0;
    Saving best;
    size_t assessed_edges = 0;
    size_t assessed_count = 0;
    const auto assess = [&] {
      assessed_edges = edges;
      assessed_count = region.size();
      const std::optional<Saving> saving = region.Assess(region.size());
      if (saving && saving->IsGain() &&
          (best_count == 0 ||
           std::pair(saving->nodes, saving->transposes) > std::pair(best.nodes, best.transposes))) {
        best = *saving;
        best_count = region.size();
      }
    };
    while (!readers.empty() || !producers.empty()) {
      const bool is_reader = !readers.empty();
      std::deque<Node*>& queue = is_reader ? readers : producers;
      Node* node = queue.front();
      queue.pop_front();
      if (!node || node == &seed || node->IsReturn() || &node->graph() != &seed.graph()) continue;
      if (IsRearranging(*node)) {
        meets_another = meets_another || (is_reader && ops_.Accepts(node->op()));
        continue;
      }
      // Converting a node that nothing reads would replace nothing, and be tried again for ever.
      if (!node->IsUsed()) continue;
      int& tries = tries_[node];
      if (tries == kMaxTriesPerNode || region.Contains(*node)) continue;
      ++tries;
      const Relayout* form = region.Add(*node);
      if (!form) continue;
      for (size_t i = 0; i < form->operands; ++i) {
        const Value& operand = *node->input(i);
        producers.push_back(operand.producer());
        // A rearranging node goes only if all of its readers are converted.
        const Node* source = RearrangerOf(operand, seed.graph());
        if (source && source != &seed && operand.use_count() <= kSmallRegion) add_readers(operand);
      }
      edges += form->operands;
      if (form->dropped_axes.empty()) {
        for (const Value* result : node->outputs()) add_readers(*result);
      }
      if (!MayGain(*node, *form, seed)) continue;
      may_gain = true;
      if (edges <= kSmallRegion || edges >= 2 * assessed_edges) assess();
    }
    if (may_gain && region.size() > assessed_count) assess();
    const bool is_new = blocked_.empty() || blocked_.back() != &seed;
    if (meets_another && direction == Direction::kDown && region.size() > 0 && is_new) {
      blocked_.push_back(&seed);
    }
    return best_count;
  }

  PassContext& context_;
  const OpNames& ops_;
  llvm::DenseMap<const Node*, int> tries_;
  std::vector<const Node*> blocked_;
};

}  // namespace

void SinkUntilSettled(PassContext& context, const OpNames& ops, const Rules& tidy) {
  do {
    context.ApplyRules(tidy);
  } while (Sweep(context, ops).Run());
}

}  // namespace tenon::movement
