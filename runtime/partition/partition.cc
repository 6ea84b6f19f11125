#include "runtime/partition/partition.h"

#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringSet.h>

#include <algorithm>
#include <array>
#include <map>

#include "ir/walk.h"
#include "ops/op_def.h"
#include "ops/outline.h"
#include "runtime/partition/partition_stages.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon {
namespace {

using Side = Task::Side;

constexpr std::string_view kHostPrefix = "host: ";

// A size that is not known yet counts as a middling one.
double EstimatedBytes(const Type& type) {
  constexpr int64_t kTypicalSize = 16;
  double bytes = std::max<double>(BitWidth(type.dtype), 8) / 8;
  for (const Dim& size : type.shape.value_or(Dims(3))) {
    const Dim typical = size.Substitute([](const std::string&) { return Dim(kTypicalSize); });
    bytes *= static_cast<double>(typical.IsNumber() ? std::max<int64_t>(typical.number(), 1)
                                                    : kTypicalSize);
  }
  return bytes;
}

void ExpectNodes(const Model& model, const std::vector<std::string>& wanted) {
  if (wanted.empty()) return;
  std::vector<std::string> names;
  for (const Node* node : AllNodes(model.graph())) {
    names.push_back(node->source_name());
    llvm::append_range(names, node->origins());
  }
  std::sort(names.begin(), names.end());
  for (const std::string& name : wanted) {
    if (std::binary_search(names.begin(), names.end(), name)) continue;
    throw NotFound("there is no node '{}' to keep on the host, or a pass has removed it", name)
        .WithHint(DidYouMean(name, names));
  }
}

bool IsPinned(const Node& node, const llvm::StringSet<>& pins) {
  const auto is_pin = [&](const std::string& name) { return pins.contains(name); };
  return is_pin(node.source_name()) || llvm::any_of(node.origins(), is_pin) ||
         AnyNested(node, [&](const Node& inner) { return IsPinned(inner, pins); });
}

// What goes to one side as a whole: a node, or one of PartitionOptions::units.
using Unit = llvm::SmallVector<Node*, 1>;

bool IsReadOutside(const Node& node, llvm::ArrayRef<const Node*> unit) {
  return llvm::any_of(node.outputs(), [&](const Value* result) {
    for (const Use& use : result->uses()) {
      if (!llvm::is_contained(unit, &use.user())) return true;
    }
    return false;
  });
}

// In topological order: each unit stands where its first result is needed.
std::vector<Unit> UnitsOf(const Graph& graph, const std::vector<std::vector<const Node*>>& given) {
  llvm::DenseMap<const Node*, size_t> given_of, position_of;
  for (size_t index = 0; index < given.size(); ++index) {
    for (const Node* node : given[index]) given_of[node] = index;
  }
  std::vector<Unit> units, gathered(given.size());
  for (Node& node : graph.nodes()) {
    const auto found = given_of.find(&node);
    if (found == given_of.end()) {
      units.push_back({&node});
      continue;
    }
    gathered[found->second].push_back(&node);
    const std::vector<const Node*>& members = given[found->second];
    if ((&node == members.back() || IsReadOutside(node, members)) &&
        position_of.try_emplace(members[0], units.size()).second)
      units.emplace_back();
  }
  for (const Unit& unit : gathered) units[position_of.lookup(unit[0])] = unit;
  return units;
}

class Partitioner {
 public:
  Partitioner(const Graph& graph, const PartitionOptions& options) : options_(options) {
    for (const std::string& name : options.host_nodes) pins_.insert(name);
    units_ = UnitsOf(graph, options.units);
    for (const Unit& unit : units_) AddTask(unit, ChooseSide(unit));
  }

  Partitioning Run() {
    if (units_.empty()) return {};
    const bool splits =
        llvm::any_of(tasks_, [](const Task& task) { return task.side == Side::kHost; });
    for (size_t task = 0; splits && task < tasks_.size(); ++task) {
      if (tasks_[task].side == Side::kDevice && Widens(tasks_[task]) && !IsHeavyTask(task)) {
        tasks_[task].side = Side::kDevicePreferred;
      }
    }
    // Giving up a small part can free other nodes to move. It is valid to stop at any round.
    constexpr int kMaxRounds = 4;
    Stages stages;
    for (int round = 0; round < kMaxRounds; ++round) {
      stages = AssignStages(tasks_, flows_);
      if (!splits || !GiveUpSmallParts(stages)) break;
    }
    return Assemble(stages);
  }

 private:
  bool IsHeavyTask(size_t task) const {
    return llvm::any_of(units_[task], [](const Node* node) { return IsHeavy(*node); });
  }

  // Also notes why each node would be on the host.
  Side ChooseSide(const Unit& unit) {
    const Node* culprit = nullptr;
    bool is_free = true;
    for (const Node* node : unit) {
      const bool pinned = !pins_.empty() && IsPinned(*node, pins_);
      const bool free = !pinned && options_.is_free && options_.is_free(*node);
      const Verdict verdict = pinned ? Verdict::No("it is pinned to the host")
                              : free ? Verdict(true)
                                     : options_.supports(*node);
      is_free = is_free && free;
      if (verdict) continue;
      reasons_[node] = verdict.reason();
      if (!culprit) culprit = node;
    }
    const std::string reason =
        culprit   ? Format("it stays with {}: {}", Describe(*culprit), reasons_[culprit])
        : is_free ? "it costs nothing there"
                  : "fewer bytes cross to the device with it there";
    for (const Node* node : unit) reasons_.try_emplace(node, reason);
    return culprit ? Side::kHost : is_free ? Side::kEither : Side::kDevice;
  }

  size_t FlowOf(const Value& value) {
    const auto [entry, is_new] = flow_of_.try_emplace(&value, flows_.size());
    if (is_new)
      flows_.push_back({.bytes = EstimatedBytes(value.type()), .is_output = value.IsOutput()});
    return entry->second;
  }

  void AddTask(const Unit& unit, Side side) {
    Task task{side};
    Values operands, results;
    for (const Node* node : unit) {
      llvm::append_range(operands, Captures(*node));
      llvm::append_range(operands, node->inputs());
      if (unit.size() == 1 || IsReadOutside(*node, unit))
        llvm::append_range(results, node->outputs());
    }
    for (const Value* operand : operands) {
      if (!operand || operand->constant() || llvm::is_contained(unit, operand->producer()))
        continue;
      const size_t flow = FlowOf(*operand);
      std::vector<size_t>& readers = flows_[flow].readers;
      if (!readers.empty() && readers.back() == tasks_.size()) continue;
      readers.push_back(tasks_.size());
      task.reads.push_back(flow);
    }
    for (const Value* result : results) {
      task.writes.push_back(FlowOf(*result));
      flows_[task.writes.back()].writer = tasks_.size();
    }
    tasks_.push_back(std::move(task));
  }

  // Such a node, an Expand for one, is better done beside its readers.
  bool Widens(const Task& task) const {
    const auto bytes = [&](const std::vector<size_t>& flows) {
      double sum = 0;
      for (const size_t flow : flows) sum += flows_[flow].bytes;
      return sum;
    };
    return bytes(task.writes) > 2 * bytes(task.reads);
  }

  static std::map<int64_t, std::vector<size_t>> TasksByStage(const Stages& stages) {
    std::map<int64_t, std::vector<size_t>> tasks;
    for (size_t task = 0; task < stages.of.size(); ++task) tasks[stages.of[task]].push_back(task);
    return tasks;
  }

  size_t CountWorkingNodes(size_t task) const {
    if (tasks_[task].side == Side::kEither) return 0;
    return llvm::count_if(units_[task], [&](const Node* node) {
      return !Has(*node, Trait::kReshapes) &&
             !(units_[task].size() > 1 && Has(*node, Trait::kQuantization));
    });
  }

  bool GiveUpSmallParts(const Stages& stages) {
    const auto is_heavy = [&](size_t task) { return IsHeavyTask(task); };
    bool changed = false;
    for (const auto& [stage, members] : TasksByStage(stages)) {
      if (!stages.IsOnDevice(stage)) continue;
      size_t size = 0;
      for (const size_t task : members) size += CountWorkingNodes(task);
      if (size >= options_.min_nodes || llvm::any_of(members, is_heavy)) continue;
      for (const size_t task : members) {
        tasks_[task].side = Side::kHost;
        for (const Node* node : units_[task]) {
          reasons_[node] = Format("its part would have {} working node{}, and the least is {}",
                                  size, size == 1 ? "" : "s", options_.min_nodes);
        }
      }
      changed = true;
    }
    return changed;
  }

  Partitioning Assemble(const Stages& stages) const {
    Partitioning result;
    for (const auto& [stage, members] : TasksByStage(stages)) {
      const bool on_device = stages.IsOnDevice(stage) && tasks_[members[0]].side != Side::kHost;
      if (result.parts.empty() || result.parts.back().on_device != on_device) {
        result.parts.push_back({on_device});
      }
      for (const size_t task : members) {
        for (Node* node : units_[task]) {
          result.parts.back().nodes.push_back(node);
          result.placements.push_back(
              on_device ? options_.device : Format("{}{}", kHostPrefix, reasons_.lookup(node)));
        }
      }
    }
    return result;
  }

  const PartitionOptions& options_;
  llvm::StringSet<> pins_;
  // Why each node would be on the host.
  llvm::DenseMap<const Node*, std::string> reasons_;
  // By task.
  std::vector<Unit> units_;
  std::vector<Task> tasks_;
  std::vector<Flow> flows_;
  llvm::DenseMap<const Value*, size_t> flow_of_;
};

}  // namespace

bool IsOnHost(const Node& node) {
  return node.placement() == kHost || node.placement().starts_with(kHostPrefix);
}

std::string_view WhyOnHost(const Node& node) {
  const std::string_view placement = node.placement();
  return placement.starts_with(kHostPrefix) ? placement.substr(kHostPrefix.size()) : "";
}

bool IsHeavy(const Node& node) {
  static constexpr std::array<std::string_view, 14> kHeavy = {
      "Attention", "Conv", "ConvInteger", "ConvTranspose", "DeformConv",  "Einsum",        "GRU",
      "Gemm",      "LSTM", "MatMul",      "MatMulInteger", "QLinearConv", "QLinearMatMul", "RNN"};
  if (node.op().domain.empty()) {
    return llvm::is_contained(kHeavy, node.op().name) || AnyNested(node, IsHeavy);
  }
  if (!Def(node).decomposition()) return false;
  try {
    return llvm::any_of(OutlineDecomposition(node)->graph().nodes(), IsHeavy);
  } catch (const Error&) {
    return false;
  }
}

Partitioning Partition(const Graph& graph, const PartitionOptions& options) {
  ExpectNodes(graph.model(), options.host_nodes);
  return Partitioner(graph, options).Run();
}

void ApplyPartitioning(const Partitioning& partitioning, Graph& graph, Rewriter& rewriter) {
  std::vector<Node*> order;
  for (const Part& part : partitioning.parts) llvm::append_range(order, part.nodes);
  bool applied = true;
  for (size_t index = 0; index < order.size(); ++index) {
    applied &= order[index]->placement() == partitioning.placements[index] &&
               order[index]->previous() == (index == 0 ? nullptr : order[index - 1]);
  }
  if (applied) return;
  rewriter.Rewrite(graph.returns(), [&] {
    for (size_t index = 0; index < order.size(); ++index) {
      rewriter.SetPlacement(*order[index], partitioning.placements[index]);
      rewriter.MoveBefore(*order[index], graph.returns());
    }
  });
}

std::vector<Part> PartsOf(const Graph& graph) {
  std::vector<Part> parts;
  for (Node& node : graph.nodes()) {
    const bool on_device = !node.placement().empty() && !IsOnHost(node);
    if (parts.empty() || parts.back().on_device != on_device) parts.push_back({on_device});
    parts.back().nodes.push_back(&node);
  }
  return parts;
}

}  // namespace tenon
