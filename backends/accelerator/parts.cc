#include "backends/accelerator/parts.h"

#include <algorithm>
#include <bit>
#include <iterator>
#include <set>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "backends/accelerator/narrowing.h"
#include "backends/accelerator/refusals.h"
#include "backends/accelerator/units.h"
#include "ir/walk.h"
#include "ops/graph_builder.h"
#include "ops/node_copier.h"
#include "support/make_error.h"

namespace tenon {
namespace {

// Bit n stands for opset n.
using Opsets = uint64_t;

Opsets Allowed(const Profile& profile, int64_t requested) {
  if (requested == 0) return (Opsets{2} << profile.max_opset) - (Opsets{1} << profile.min_opset);
  if (requested < profile.min_opset || requested > profile.max_opset) {
    throw InvalidArgument("{} reads opsets {} to {}, not {}", profile.name, profile.min_opset,
                          profile.max_opset, requested);
  }
  return Opsets{1} << requested;
}

// Those of `opsets` at which the node, and all that is nested in it, is written as listed.
Opsets Narrowed(Opsets opsets, const Profile& profile, const Node& node) {
  for (int64_t opset = profile.min_opset; opset <= profile.max_opset; ++opset) {
    const Opsets bit = Opsets{1} << opset;
    if ((opsets & bit) != 0 && !IsListedAt(profile, node, opset)) opsets &= ~bit;
  }
  for (const auto& body : node.bodies()) {
    for (const Node& inner : body->nodes()) opsets = Narrowed(opsets, profile, inner);
  }
  return opsets;
}

// The model's own, at which its operators are known to run, or else the nearest: first above it.
int64_t ChooseOpset(Opsets opsets, const Model& model) {
  const auto own = model.info().opsets.find("");
  const int64_t wanted = own == model.info().opsets.end() ? 0 : own->second;
  const int64_t highest = std::bit_width(opsets) - 1;
  return wanted >= highest ? highest : wanted + std::countr_zero(opsets >> wanted);
}

// Without an IR version of its own, a model is given that of its opset.
void DeclareOnlyWhatIsUsed(Model& model) {
  std::set<std::string> domains = {""};
  for (const Node* node : AllNodes(model.graph())) domains.insert(node->op().domain);
  std::erase_if(model.info().opsets,
                [&](const auto& entry) { return !domains.contains(entry.first); });
  model.info().ir_version = 0;
}

// An output that is not a node's result, or that an earlier port returns too, takes an Identity.
std::vector<size_t> PassedOnOutputs(const Graph& graph) {
  std::vector<size_t> indices;
  std::unordered_set<const Value*> seen;
  for (size_t index = 0; index < graph.outputs().size(); ++index) {
    const Value* output = graph.outputs()[index];
    if (!output->producer() || !seen.insert(output).second) indices.push_back(index);
  }
  return indices;
}

// Gives each value of the main graph that is read a name of its own, which export then keeps. An
// input or output takes its port's.
void NameUniquely(const Model& model) {
  const Graph& graph = model.graph();
  std::unordered_map<std::string, size_t> taken;
  std::unordered_set<const Value*> named;
  const auto give = [&](Value& value, const std::string& name) {
    if (named.insert(&value).second) GraphBuilder::NameValue(value, name, value.carried());
    taken.try_emplace(name);
  };
  for (Value* input : graph.inputs()) give(*input, graph.input_ports()[input->index()].name);
  for (size_t index = 0; index < graph.outputs().size(); ++index) {
    const std::string& name = graph.output_ports()[index].name;
    taken.try_emplace(name);
    if (graph.outputs()[index]->producer()) give(*graph.outputs()[index], name);
  }
  for (const Value* constant : model.Constants()) taken.try_emplace(constant->name());
  for (const bool from_source : {true, false}) {
    for (const Node& node : graph.nodes()) {
      for (Value* result : node.outputs()) {
        if (named.contains(result) || result->use_count() == 0 ||
            result->has_source_name() != from_source)
          continue;
        const std::string hint = result->name().empty() ? "value" : result->name();
        std::string name = hint;
        while (taken.contains(name)) name = Format("{}_{}", hint, ++taken[hint]);
        give(*result, name);
      }
    }
  }
}

// Lists what nodes rely on. The model's values must have their final names.
struct Assumptions {
  const Profile& profile;
  const Ranges& ranges;
  const accelerator::StatedAssumptions& stated;

  void Add(const Node& node, bool on_device, std::vector<AssumedRange>& all) const {
    std::vector<Assumption> own;
    if (on_device) {
      own = Judge(profile, node, FinalEvidence(ranges)).assumptions;
      std::ranges::move(accelerator::NarrowingAssumptions(profile.float_type, node, ranges),
                        std::back_inserter(own));
    }
    if (const auto found = stated.find(&node); found != stated.end())
      std::ranges::copy(found->second, std::back_inserter(own));
    for (const Assumption& one : own) {
      const Interval proved = ranges.Proved(*one.value);
      if (!one.limit.Holds({proved.low, proved.high})) all.push_back(Listed(one, node));
    }
    for (const auto& body : node.bodies()) {
      for (const Node& inner : body->nodes()) Add(inner, on_device, all);
    }
  }

  AssumedRange Listed(const Assumption& one, const Node& reader) const {
    const std::optional<Interval> observed = one.where ? std::nullopt : ranges.Observed(*one.value);
    return {one.value->name(),
            reader.source_name(),
            reader.op().name,
            one.limit.low,
            one.limit.high,
            observed ? observed->low : 0,
            observed ? observed->high : 0,
            observed.has_value(),
            one.reason,
            one.where ? one.where->name() : "",
            one.magnitude.low,
            one.magnitude.high};
  }
};

class Splitter {
 public:
  Splitter(const Model& model, const Assumptions& assumptions, int64_t opset)
      : profile_(assumptions.profile),
        model_(model),
        graph_(model.graph()),
        assumptions_(assumptions),
        opset_(opset) {
    for (size_t index = 0; index < graph_.outputs().size(); ++index)
      port_of_.try_emplace(graph_.outputs()[index], &graph_.output_ports()[index]);
    for (const Port& port : graph_.input_ports()) {
      for (const Dim& size : port.declared.shape.value_or(Dims())) {
        if (size.symbol()) symbols_.insert(*size.symbol());
      }
    }
  }

  std::vector<PartModel> Split(const std::vector<Part>& parts) && {
    for (const Part& part : parts) AddRuns(part);
    const std::vector<size_t> passed_on = PassedOnOutputs(graph_);
    if (runs_.empty() ||
        (!passed_on.empty() && runs_.back().opsets != 0 && !profile_.Has("Identity")))
      runs_.emplace_back();
    runs_.back().passed_on = passed_on;
    NoteBorders();
    std::vector<PartModel> models;
    for (const Run& run : runs_) {
      PartModel part = Extract(run);
      const bool idle = part.model->graph().outputs().empty();
      if (!idle || (models.empty() && &run == &runs_.back())) models.push_back(std::move(part));
    }
    return models;
  }

 private:
  struct Run {
    // Empty for the host.
    Opsets opsets = 0;
    std::vector<Node*> nodes = {};
    // Positions among the model's outputs.
    std::vector<size_t> passed_on = {};
  };

  // A device part is cut where its nodes have no opset in common, or its compiler asks for that.
  void AddRuns(const Part& part) {
    if (!part.on_device) return runs_.push_back({0, part.nodes});
    const Opsets allowed = Allowed(profile_, opset_);
    runs_.push_back({allowed});
    for (Node* node : part.nodes) {
      Opsets common = Narrowed(runs_.back().opsets, profile_, *node);
      const CompilerRefusal* refusal = accelerator::FindRefusal(profile_, *node);
      if (common == 0 || (refusal && !runs_.back().nodes.empty())) {
        common = Narrowed(allowed, profile_, *node);
        if (common == 0) {
          throw Unimplemented("no one opset of {} has {} and all that is nested in it",
                              profile_.name, Describe(*node));
        }
        runs_.emplace_back();
      }
      runs_.back().opsets = common;
      runs_.back().nodes.push_back(node);
    }
  }

  static Values Reads(const Node& node) {
    Values reads = node.inputs();
    std::erase(reads, nullptr);
    for (Value* captured : Captures(node)) reads.push_back(captured);
    return reads;
  }

  void NoteBorders() {
    for (const Run& run : runs_) {
      const std::unordered_set<const Node*> own(run.nodes.begin(), run.nodes.end());
      for (const Node* node : run.nodes) {
        for (const Value* read : Reads(*node)) {
          if (!own.contains(read->producer())) leaves_.insert(read);
        }
      }
    }
  }

  // A file can say of a size only its number, or the name that the model's inputs give it.
  // What an output declares is a hint, which runtimes would enforce if a later part read it so.
  Port PortOf(const Value& value, bool is_read) const {
    if (value.IsInput()) return graph_.input_ports()[value.index()];
    Port port{value.name(), value.type()};
    port.declared.elements.reset();
    if (const auto own = port_of_.find(&value); own != port_of_.end()) {
      port.carried = own->second->carried;
      // Exporters sometimes declare a size that the graph does not give.
      const Type& declared = own->second->declared;
      if (declared.HasRank() && Compatible(declared, value.type())) {
        if (!is_read) return *own->second;
        if (!value.type().HasRank()) port.declared.shape = Dims(declared.rank());
      }
    }
    if (!port.declared.shape) return port;
    for (Dim& size : *port.declared.shape) {
      if (!size.IsNumber() && !(size.symbol() && symbols_.contains(*size.symbol()))) size = Dim();
    }
    return port;
  }

  PartModel Extract(const Run& run) const {
    PartModel part{std::make_unique<Model>(model_.shared_ops())};
    Model& model = *part.model;
    model.info() = model_.info();
    GraphBuilder builder(model.graph());
    builder.NameGraph(graph_.name());
    NodeCopier copier(model);
    const auto receive = [&](const Value& value) {
      if (!copier.Knows(value))
        copier.Bind(value, *builder.AddInput(PortOf(value, /*is_read=*/true), value.type()));
    };
    Values outputs;
    std::vector<Port> ports;
    for (const Node* node : run.nodes) {
      for (const Value* read : Reads(*node)) receive(*read);
      copier.Copy(*node);
      assumptions_.Add(*node, /*on_device=*/run.opsets != 0, part.assumptions);
      for (Value* result : node->outputs()) {
        if (!leaves_.contains(result) && !port_of_.contains(result)) continue;
        outputs.push_back(copier.CopyOf(*result));
        ports.push_back(PortOf(*result, /*is_read=*/false));
      }
    }
    for (const size_t index : run.passed_on) {
      receive(*graph_.outputs()[index]);
      outputs.push_back(copier.CopyOf(*graph_.outputs()[index]));
      ports.push_back(graph_.output_ports()[index]);
    }
    builder.SetOutputs(outputs, std::move(ports));
    if (run.opsets != 0) {
      part.device_opset = ChooseOpset(run.opsets, model_);
      DeclareOnlyWhatIsUsed(model);
    }
    return part;
  }

  const Profile& profile_;
  const Model& model_;
  const Graph& graph_;
  const Assumptions& assumptions_;
  const int64_t opset_;
  std::set<std::string> symbols_;
  // The first that returns it.
  std::unordered_map<const Value*, const Port*> port_of_;
  // Values that a later run reads.
  std::unordered_set<const Value*> leaves_;
  std::vector<Run> runs_;
};

}  // namespace

std::vector<PartModel> SplitIntoParts(const Accelerator& accelerator, Model& model,
                                      const Ranges& ranges, int64_t opset) {
  const Profile& profile = *accelerator.profile;
  const accelerator::StatedAssumptions stated = accelerator::TakeStatedAssumptions(model);
  bool placed = true;
  for (const Node& node : model.graph().nodes()) {
    placed = placed && (IsOnHost(node) || (node.placement() == profile.name &&
                                           CanOffload(profile, node, FinalEvidence(ranges))));
  }
  if (!placed) {
    Rewriter rewriter(model);
    accelerator::UnshareDequantizes(rewriter);
    ApplyPartitioning(PartitionFor(accelerator, model, ranges), model.graph(), rewriter);
    rewriter.Finish();
  }
  NameUniquely(model);
  return Splitter(model, {profile, ranges, stated}, opset).Split(PartsOf(model.graph()));
}

Verdict PrepareWhole(const Profile& profile, Model& model, int64_t& opset) {
  const Graph& graph = model.graph();
  Opsets opsets = Allowed(profile, opset);
  for (const Node& node : graph.nodes()) {
    opsets = Narrowed(opsets, profile, node);
    if (opsets != 0) continue;
    return Verdict::No(
        opset != 0 ? Format("{} is none of its operators at opset {}", Describe(node), opset)
                   : Format("no one opset has {} and all before it", Describe(node)));
  }
  if (const std::vector<size_t> passed_on = PassedOnOutputs(graph);
      !passed_on.empty() && !profile.Has("Identity")) {
    return Verdict::No(
        Format("output '{}' needs an Identity", graph.output_ports()[passed_on[0]].name));
  }
  NameUniquely(model);
  DeclareOnlyWhatIsUsed(model);
  opset = ChooseOpset(opsets, model);
  return true;
}

std::vector<AssumedRange> AssumptionsOf(const Profile& profile, const Graph& graph,
                                        const Ranges& ranges,
                                        const accelerator::StatedAssumptions& stated) {
  std::vector<AssumedRange> all;
  for (const Node& node : graph.nodes())
    Assumptions{profile, ranges, stated}.Add(node, /*on_device=*/true, all);
  return all;
}

}  // namespace tenon
