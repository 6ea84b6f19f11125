#include "runtime/partition/partition.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/STLExtras.h>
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

class Partitioner {
 public:
  Partitioner(const Graph& graph, const PartitionOptions& options) : options_(options) {
    llvm::StringSet<> pins;
    for (const std::string& name : options.host_nodes) pins.insert(name);
    for (Node& node : graph.nodes()) {
      const bool pinned = !pins.empty() && IsPinned(node, pins);
      const bool free = !pinned && options.is_free && options.is_free(node);
      const Verdict verdict = pinned ? Verdict::No("it is pinned to the host")
                              : free ? Verdict(true)
                                     : options.supports(node);
      nodes_.push_back(&node);
      reasons_.push_back(free      ? "it costs nothing there"
                         : verdict ? "fewer bytes cross to the device with it there"
                                   : verdict.reason());
      AddTask(node, free ? Side::kEither : verdict ? Side::kDevice : Side::kHost);
    }
  }

  Partitioning Run() {
    if (nodes_.empty()) return {};
    const bool splits =
        llvm::any_of(tasks_, [](const Task& task) { return task.side == Side::kHost; });
    for (size_t task = 0; splits && task < tasks_.size(); ++task) {
      if (tasks_[task].side == Side::kDevice && Widens(tasks_[task]) && !IsHeavy(*nodes_[task])) {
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
  size_t FlowOf(const Value& value) {
    const auto [entry, is_new] = flow_of_.try_emplace(&value, flows_.size());
    if (is_new)
      flows_.push_back({.bytes = EstimatedBytes(value.type()), .is_output = value.IsOutput()});
    return entry->second;
  }

  void AddTask(const Node& node, Side side) {
    Task task{side};
    Values operands = Captures(node);
    llvm::append_range(operands, node.inputs());
    for (const Value* operand : operands) {
      if (!operand || operand->constant()) continue;
      const size_t flow = FlowOf(*operand);
      std::vector<size_t>& readers = flows_[flow].readers;
      if (!readers.empty() && readers.back() == tasks_.size()) continue;
      readers.push_back(tasks_.size());
      task.reads.push_back(flow);
    }
    for (const Value* result : node.outputs()) {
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

  bool GiveUpSmallParts(const Stages& stages) {
    const auto is_heavy = [&](size_t task) { return IsHeavy(*nodes_[task]); };
    const auto works = [&](size_t task) {
      return tasks_[task].side != Side::kEither && !Has(*nodes_[task], Trait::kReshapes);
    };
    bool changed = false;
    for (const auto& [stage, members] : TasksByStage(stages)) {
      if (!stages.IsOnDevice(stage)) continue;
      const size_t size = llvm::count_if(members, works);
      if (size >= options_.min_nodes || llvm::any_of(members, is_heavy)) continue;
      for (const size_t task : members) {
        tasks_[task].side = Side::kHost;
        reasons_[task] = Format("its part would have {} working node{}, and the least is {}", size,
                                size == 1 ? "" : "s", options_.min_nodes);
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
        result.parts.back().nodes.push_back(nodes_[task]);
        result.placements.push_back(on_device ? options_.device
                                              : Format("{}{}", kHostPrefix, reasons_[task]));
      }
    }
    return result;
  }

  const PartitionOptions& options_;
  // By task. A node's reason is why it would be on the host.
  std::vector<Node*> nodes_;
  std::vector<std::string> reasons_;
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
