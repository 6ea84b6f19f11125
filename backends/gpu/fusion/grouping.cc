#include "backends/gpu/fusion/grouping.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "backends/gpu/codegen/recipe.h"
#include "backends/gpu/codegen/region.h"
#include "backends/gpu/fusion/survey.h"
#include "backends/gpu/tiled/tiled_kernels.h"
#include "ir/walk.h"
#include "runtime/partition/partition.h"

namespace tenon::gpu {
namespace {

// Each operand is a parameter, and a stream of loads that takes registers.
constexpr size_t kMaxOperands = 24;
// At how many places a value may be computed for one element of the result.
constexpr size_t kMaxReadings = 4;

const GeneratorTable& TiledKernels() {
  static const GeneratorTable kTable = [] {
    GeneratorTable table;
    AddTiledKernels(table);
    return table;
  }();
  return kTable;
}

// What the node would be to a group; empty if it can be in none.
std::optional<Core> RoleOf(const Node& node) {
  if (!CanBeStep(node)) return std::nullopt;
  if (const GeneratorDef* tiled = TiledKernels().Find(node)) {
    const bool fuses =
        tiled->takes_epilogue && node.outputs().size() == 1 && TiledKernels().Supports(node);
    return fuses ? std::optional(Core::kTiled) : std::nullopt;
  }
  if (!RecipeSupports(node)) return std::nullopt;
  const Recipe& recipe = *FindRecipe(node);
  if (recipe.rows) return Core::kRows;
  return recipe.element ? std::optional(Core::kNone) : std::nullopt;
}

bool IsTooWide(const Node& node) {
  return std::max(node.inputs().size(), node.outputs().size()) > kMaxOperands;
}

bool IsSizeOperand(const Recipe& recipe, size_t index) {
  return std::ranges::count(recipe.known_inputs, index) > 0;
}

// One place at which the kernel wants an element of a value.
struct Reading {
  // Equal for readings at the same coordinates.
  size_t path = 0;
  // Each element read makes exactly one of the root's, and the other way round.
  bool one_to_one = true;
  // The worst on the way from the root.
  Reach reach = Reach::kOnce;
};

struct Demand {
  // By the group's nodes, as data.
  size_t uses = 0;
  std::vector<Reading> readings = {};
};

using Taken = llvm::DenseSet<const Node*>;

// One group, as it grows.
class Growth {
 public:
  Growth(const Survey& survey, Core kind, Node& root) : survey_(survey), kind_(kind), root_(root) {}

  // False if the root can end no group.
  bool Run(const Taken& taken) {
    const std::optional<Core> role = RoleOf(root_);
    if (!role || !Fits(*role) || role == Core::kTiled || IsOnHost(root_) ||
        Has(root_, Trait::kReshapes) || ExtendsCache(root_) || survey_.IsShapeArithmetic(root_) ||
        !HasKnownSizes(root_) || !IsWithinLimits(root_)) {
      return false;
    }
    Add(root_, *role, {{.one_to_one = root_.outputs().size() == 1}});
    // The latest first, so that every reader of a node is decided before it is.
    while (!candidates_.empty()) {
      Node& node = *candidates_.extract(std::prev(candidates_.end())).mapped();
      if (!taken.contains(&node)) Consider(node);
    }
    return true;
  }

  bool has_core() const { return core_ != nullptr; }
  const std::vector<Refusal>& refusals() const { return refusals_; }

  Group Result() const {
    Group group;
    if (kind_ == Core::kTiled) group.steps.push_back(core_);
    for (auto member = members_.rbegin(); member != members_.rend(); ++member) {
      // The reshape of an operand is free where it is.
      const bool is_free = Has(**member, Trait::kReshapes) &&
                           std::ranges::count(group.steps, (*member)->input(0)->producer()) == 0;
      if (!is_free && (kind_ != Core::kTiled || *member != core_)) group.steps.push_back(*member);
    }
    group.results = core_ ? Values{root_.output()} : root_.outputs();
    for (size_t index = 1; core_ && index < core_->outputs().size(); ++index) {
      if (core_->output(index)->use_count() > 0) group.results.push_back(core_->output(index));
    }
    return group;
  }

 private:
  bool Fits(Core role) const { return role == Core::kNone || role == kind_; }

  void Consider(Node& node) {
    // First, since each of a wide Split's readers comes here, and all else walks its results.
    if (IsTooWide(node)) {
      if (kind_ != Core::kTiled && FindRecipe(node))
        refusals_.push_back({&node, "within_limits", IsWithinLimits(node).reason()});
      return;
    }
    const std::optional<Core> role = RoleOf(node);
    if (!role || !Fits(*role)) return;
    std::vector<Reading> readings;
    for (const Value* result : node.outputs()) {
      const std::vector<Reading>& own = demands_[result].readings;
      readings.insert(readings.end(), own.begin(), own.end());
    }
    const auto holds = [&](const char* condition, const Verdict& verdict) {
      const bool is_reported = kind_ != Core::kTiled || role == Core::kTiled;
      if (!verdict && is_reported) refusals_.push_back({&node, condition, verdict.reason()});
      return static_cast<bool>(verdict);
    };
    const bool is_core = role != Core::kNone;
    if (role != Core::kTiled && !(holds("not_shape_arithmetic", IsData(node)) &&
                                  holds("known_sizes", HasKnownSizes(node)))) {
      return;
    }
    if (holds("same_partition", IsInPart(node)) &&
        holds("no_outside_use", IsReadOnlyHere(node, is_core)) &&
        (is_core ? holds("one_core", IsFirstCore()) && holds("one_to_one", IsOneToOne(node))
                 : holds("no_recomputation", IsNotRecomputed(node, readings))) &&
        holds("within_limits", IsWithinLimits(node))) {
      Add(node, *role, readings);
    }
  }

  void Add(Node& node, Core role, const std::vector<Reading>& readings) {
    members_.push_back(&node);
    operands_ = OperandsWith(node);
    if (role != Core::kNone) core_ = &node;
    if (role == Core::kTiled) return;
    const Recipe& recipe = *FindRecipe(node);
    for (size_t index = 0; index < node.inputs().size(); ++index) {
      const Value* input = node.input(index);
      if (!input || !input->producer() || IsSizeOperand(recipe, index)) continue;
      candidates_[survey_.PositionOf(*input->producer())] = input->producer();
      Demand& demand = demands_[input];
      ++demand.uses;
      for (const Reading& reading : readings) {
        const Reading next = Through(node, recipe, index, reading);
        if (std::ranges::count(demand.readings, next.path, &Reading::path) == 0)
          demand.readings.push_back(next);
      }
    }
  }

  // How an operand is read, when the node's result is read as `reading` says.
  Reading Through(const Node& node, const Recipe& recipe, size_t index, const Reading& reading) {
    const Type &operand = node.input(index)->type(), &result = node.output()->type();
    const bool pointwise = recipe.reach == Reach::kPointwise;
    if (pointwise && SameShape(operand, result)) return reading;
    const bool broadcast = (pointwise || (recipe.rows && index > 0)) &&
                           operand.ElementCount() != result.ElementCount();
    return {++paths_, reading.one_to_one && recipe.destination,
            std::max(reading.reach, broadcast ? Reach::kRepeats : recipe.reach)};
  }

  Verdict IsData(const Node& node) const {
    return survey_.IsShapeArithmetic(node) ? Verdict::No("it is worked out when sizes are bound")
                                           : true;
  }

  Verdict HasKnownSizes(const Node& node) const {
    for (const size_t index : FindRecipe(node)->known_inputs) {
      if (node.input(index) && !survey_.IsKnown(*node.input(index))) {
        return Verdict::No(Format("its kernel depends on {}", Describe(*node.input(index))));
      }
    }
    return true;
  }

  Verdict IsInPart(const Node& node) const {
    if (survey_.InOnePart(node, root_)) return true;
    return Verdict::No(Format("a border lies between it and {}", Describe(root_)));
  }

  // A core's further results leave the kernel as they are, for readers that come after it.
  Verdict IsReadOnlyHere(const Node& node, bool is_core) {
    for (const Value* result : node.outputs()) {
      const auto comes_later = [&](const Use& use) {
        return survey_.PositionOf(*AncestorIn(root_.graph(), use.user())) >
               survey_.PositionOf(root_);
      };
      const bool holds =
          is_core && result->index() > 0
              ? std::all_of(result->uses().begin(), result->uses().end(), comes_later)
              : demands_[result].uses == result->use_count();
      if (!holds) return Verdict::No(Format("{} is also needed in memory", Describe(*result)));
    }
    return true;
  }

  Verdict IsFirstCore() const {
    return core_ ? Verdict::No(Format("its reader is already fused with {}", Describe(*core_)))
                 : true;
  }

  Verdict IsOneToOne(const Node& node) {
    const std::vector<Reading>& readings = demands_[node.output()].readings;
    if (readings.size() == 1 && readings[0].one_to_one) return true;
    return Verdict::No(Format("its elements do not each make one of {}'s", Describe(root_)));
  }

  static Verdict IsNotRecomputed(const Node& node, const std::vector<Reading>& readings) {
    const bool costly = FindRecipe(node)->costly;
    const Reach reach = std::ranges::max(readings, {}, &Reading::reach).reach;
    if (readings.size() <= (costly ? 1 : kMaxReadings) &&
        reach <= (costly ? Reach::kOnce : Reach::kRepeats))
      return true;
    return Verdict::No("each of its elements would be computed many times");
  }

  Values OperandsWith(const Node& node) const {
    Values operands = operands_;
    std::erase_if(operands, [&](const Value* value) { return value->producer() == &node; });
    for (Value* input : node.inputs()) {
      if (input && std::ranges::count(operands, input) == 0) operands.push_back(input);
    }
    return operands;
  }

  Verdict IsWithinLimits(const Node& node) const {
    if (members_.size() < kMaxRegionSteps && !IsTooWide(node) &&
        OperandsWith(node).size() <= kMaxOperands) {
      return true;
    }
    return Verdict::No(
        Format("a kernel has at most {} nodes and {} operands", kMaxRegionSteps, kMaxOperands));
  }

  const Survey& survey_;
  const Core kind_;
  Node& root_;
  Node* core_ = nullptr;
  // The root first.
  std::vector<Node*> members_;
  Values operands_;
  // By position.
  std::map<size_t, Node*> candidates_;
  std::map<const Value*, Demand> demands_;
  size_t paths_ = 0;
  std::vector<Refusal> refusals_;
};

}  // namespace

Grouping FindGroups(const Graph& graph, Core core) {
  const Survey survey(graph);
  Grouping grouping;
  // Nodes that are in a group, and those among them that are fused with a reader.
  Taken taken, inner;
  std::map<size_t, Refusal> refusals;
  // A wide node is refused once for each reader, and its role takes as long as it is wide.
  std::map<const Node*, bool> is_core;
  const auto could_be_core = [&](const Node& node) {
    const auto [known, is_new] = is_core.try_emplace(&node);
    if (is_new) known->second = RoleOf(node) == core;
    return known->second;
  };
  for (auto root = survey.nodes().rbegin(); root != survey.nodes().rend(); ++root) {
    Growth growth(survey, core, **root);
    if (taken.contains(*root) || !growth.Run(taken)) continue;
    const bool is_wanted = core == Core::kNone || growth.has_core();
    for (const Refusal& refusal : growth.refusals()) {
      if (is_wanted || could_be_core(*refusal.node))
        refusals[survey.PositionOf(*refusal.node)] = refusal;
    }
    if (!is_wanted) continue;
    Group group = growth.Result();
    if (group.steps.size() < 2) continue;
    taken.insert(group.steps.begin(), group.steps.end());
    inner.insert(group.steps.begin(), group.steps.end() - 1);
    grouping.groups.push_back(std::move(group));
  }
  std::ranges::reverse(grouping.groups);
  for (auto& [position, refusal] : refusals) {
    if (!inner.contains(refusal.node)) grouping.refusals.push_back(std::move(refusal));
  }
  return grouping;
}

std::vector<std::string> ConditionsFor(Core core) {
  std::vector<std::string> conditions;
  if (core != Core::kTiled)
    conditions = {"not_shape_arithmetic", "known_sizes", "no_recomputation"};
  conditions.insert(conditions.end(), {"same_partition", "no_outside_use"});
  if (core != Core::kNone) conditions.insert(conditions.end(), {"one_core", "one_to_one"});
  conditions.emplace_back("within_limits");
  return conditions;
}

}  // namespace tenon::gpu
