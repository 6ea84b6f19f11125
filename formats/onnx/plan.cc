#include "formats/onnx/plan.h"

#include <llvm/ADT/DenseMap.h>

#include <algorithm>
#include <set>
#include <unordered_map>
#include <utility>

#include "formats/onnx/downgrade.h"
#include "formats/onnx/held_over.h"
#include "formats/onnx/respell.h"
#include "formats/onnx/standard.h"
#include "formats/onnx/writer.h"
#include "ir/walk.h"
#include "ops/interfaces.h"
#include "ops/nn/window.h"
#include "ops/rejection.h"
#include "support/make_error.h"

namespace tenon::onnx_format {
namespace {

using Claim = PlannedValue::Claim;

// A constant this small is merged with its equals, or repeated, where that saves anything.
constexpr size_t kSmallConstantBytes = 1024;

// A node's decomposition, in a graph of its own whose first node is a stand-in for the original.
struct Expanded {
  const Graph* graph;
  // One per operand of the original; null where that is left out.
  Values operands;
  // One per result; null for an unread one that the decomposition leaves out.
  Values results;
};

// `plan` keeps the graph.
Expanded Expand(const Node& node, const OpDef::Decomposition& decomposition, bool with_constants,
                Plan& plan) {
  if (!Captures(node).empty()) throw Unimplemented("its nested graphs read values from outside");
  Plan::Scratch& scratch = plan.decompositions.emplace_back();
  scratch.model = std::make_unique<Model>(node.graph().model().shared_ops());
  if (const std::string& role = node.graph().role(); !role.empty()) {
    scratch.nested = GraphBuilder(scratch.model->graph()).NewBody(role);
  }
  GraphBuilder builder(scratch.nested ? *scratch.nested : scratch.model->graph());
  Expanded expanded{&builder.graph(), {}, {}};
  for (const Value* input : node.inputs()) {
    Value*& operand = expanded.operands.emplace_back();
    if (input && input->constant() && with_constants) {
      operand = builder.Constant(*input->constant());
    } else if (input) {
      operand = builder.AddInput(Format("in{}", expanded.operands.size() - 1), input->type());
    }
  }
  expanded.results = decomposition(builder, builder.Clone(node, expanded.operands));
  expanded.results.resize(node.outputs().size());
  Values read;
  for (const Value* output : node.outputs()) {
    Value* result = expanded.results[output->index()];
    if (output->use_count() == 0) continue;
    if (!result) throw Unimplemented("its result {} has no decomposition", output->index());
    read.push_back(result);
  }
  builder.SetOutputs(read);
  return expanded;
}

// Whether a node must compute that output of `graph`. onnxruntime has a Scan's body write its
// results in place, so one that no node writes is garbage; and it counts a Loop's iterations in one
// buffer.
bool NeedsCopy(const Graph& graph, size_t output) {
  const Node* parent = graph.parent();
  if (!parent || !parent->op().domain.empty() || parent->Is("If")) return false;
  return !parent->Is("Loop") ||
         (!graph.inputs().empty() && graph.outputs()[output] == graph.inputs()[0]);
}

// Drops the pieces of decompositions that nothing reads, and lists each constant in the innermost
// graph that holds all its readers.
class Finisher {
 public:
  void Run(PlannedGraph& graph) {
    Sweep(graph);
    for (auto constant = constants_.rbegin(); constant != constants_.rend(); ++constant) {
      (*constant)->graph->constants.push_back(*constant);
    }
  }

 private:
  void Read(PlannedValue* value, PlannedGraph* reader) {
    if (!value) return;
    const bool first = !std::exchange(value->is_read, true);
    if (!value->constant) return;
    if (first) constants_.push_back(value);
    PlannedGraph* home = first ? reader : value->graph;
    while (home != reader) {
      PlannedGraph*& deeper = home->depth > reader->depth ? home : reader;
      deeper = deeper->parent;
    }
    value->graph = home;
  }

  void Sweep(PlannedGraph& graph) {
    for (PlannedValue* output : graph.outputs) Read(output, &graph);
    for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
      const auto needed = [](const PlannedValue* value) {
        return value && (value->is_read || value->claim == Claim::kSource);
      };
      if (!node->source && std::none_of(node->outputs.begin(), node->outputs.end(), needed)) {
        node->op.clear();
        continue;
      }
      for (const std::unique_ptr<PlannedGraph>& body : node->bodies) Sweep(*body);
      std::for_each(node->inputs.rbegin(), node->inputs.rend(),
                    [&](PlannedValue* input) { Read(input, &graph); });
    }
    std::erase_if(graph.nodes, [](const PlannedNode& node) { return node.op.empty(); });
  }

  PlannedValues constants_;
};

class Planner {
 public:
  Planner(const Model& model, Plan& plan, bool fused_as_functions)
      : model_(model), plan_(plan), fused_as_functions_(fused_as_functions) {}

  void PlanMain() {
    for (const OpDef* def : model_.ops().All()) {
      if (FunctionOf(*def)) function_names_.emplace(def->domain, def->name);
    }
    values_.reserve(model_.graph().node_count());
    PlanGraph(model_.graph(), plan_.graph, /*keep_port_names=*/true);
    Finisher().Run(plan_.graph);
  }

 private:
  PlannedValue* NewValue(PlannedValue value) {
    return &plan_.values.emplace_back(std::move(value));
  }

  PlannedValue* Define(const Value& value, PlannedGraph* graph) {
    const Claim claim = value.has_source_name() ? Claim::kSource : Claim::kHint;
    return values_[&value] = NewValue({value.name(), claim, &value, {}, graph});
  }

  PlannedValue* Literal(const Tensor& tensor, const std::string& name) {
    const auto make = [&] {
      return NewValue({.name = name, .constant = &plan_.literals.emplace_back(tensor)});
    };
    if (tensor.byte_size() > kSmallConstantBytes) return make();
    PlannedValue*& known = literals_[tensor.Hash()];
    if (!known || *known->constant != tensor) known = make();
    return known;
  }

  PlannedValue* Use(const Value* value) {
    if (!value) return nullptr;
    if (PlannedValue* known = values_.lookup(value)) return known;
    TENON_CHECK(value->constant());
    if (!value->has_source_name())
      return values_[value] = Literal(*value->constant(), value->name());
    PlannedValue* constant = Define(*value, nullptr);
    constant->constant = value->constant();
    return constant;
  }

  void PlanGraph(const Graph& graph, PlannedGraph& out, bool keep_port_names) {
    out.source = &graph;
    for (const Value* input : graph.inputs()) {
      PlannedValue* value = out.inputs.emplace_back(Define(*input, &out));
      value->is_input = true;
      value->name = graph.input_ports()[input->index()].name;
      if (keep_port_names) value->claim = Claim::kPort;
    }
    out.nodes.reserve(graph.node_count());
    for (const Node& node : graph.nodes()) PlanNode(node, out);

    // A value that several ports return goes to the one of its own name.
    const std::vector<Port>& ports = graph.output_ports();
    out.outputs.resize(ports.size());
    std::map<std::pair<std::string_view, const Value*>, PlannedValue*> by_name;
    for (const bool namesakes : {true, false}) {
      for (size_t i = 0; i < ports.size(); ++i) {
        const Value& value = *graph.outputs()[i];
        if ((value.name() == ports[i].name) != namesakes) continue;
        PlannedValue*& port = by_name[{ports[i].name, &value}];
        if (!port || !value.has_source_name()) {
          port = PlanOutput(value, ports[i].name, out, keep_port_names, NeedsCopy(graph, i));
        }
        out.outputs[i] = port;
      }
    }
  }

  // A graph may return its own input, a result of its own nodes, or a constant of its own, each
  // once.
  PlannedValue* PlanOutput(const Value& source, const std::string& port, PlannedGraph& out,
                           bool keep_name, bool needs_copy = false) {
    PlannedValue* value = Use(&source);
    const bool constant = value->constant != nullptr;
    const bool own = constant ? !out.parent : value->graph == &out;
    const bool copy = needs_copy && (constant || value->is_input) && CanCopy(source);
    if (copy || !own || value->is_output || (value->is_input && keep_name && value->name != port)) {
      PlannedValue* original = value;
      value = NewValue({.name = port, .claim = Claim::kSource, .graph = &out});
      if (constant && !copy &&
          (original->constant->byte_size() <= kSmallConstantBytes || source.use_count() == 1)) {
        value->constant = original->constant;
      } else {
        RequireIdentity(source, port);
        plan_.uses_standard_domain = true;
        out.nodes.push_back({.op = "Identity", .inputs = {original}, .outputs = {value}});
      }
    }
    value->is_output = true;
    if (keep_name || (value->claim == Claim::kHint && !port.empty())) value->name = port;
    if (keep_name) value->claim = Claim::kPort;
    return value;
  }

  bool CanCopy(const Value& value) const {
    return FindSchema("Identity", plan_.opset)->inputs[0].Allows(value.type());
  }

  void RequireIdentity(const Value& value, const std::string& port) const {
    if (CanCopy(value)) return;
    throw Unimplemented("output '{}' needs an Identity, which at opset {} cannot pass on {}", port,
                        plan_.opset, ToString(value.type()));
  }

  void Write(const Node& node, Spelling spelling, PlannedGraph& out) {
    PlannedNode planned{std::move(spelling.op), node.op().domain,
                        std::string(OverloadOf(node.op()))};
    plan_.uses_standard_domain |= planned.domain.empty();
    planned.attributes = std::move(spelling.attributes);
    planned.source = active_.empty() ? &node : nullptr;
    planned.inputs.reserve(spelling.inputs.size());
    for (const Spelling::Operand& input : spelling.inputs) {
      planned.inputs.push_back(input.literal.defined() ? Literal(input.literal, "const")
                                                       : Use(input.value));
    }
    for (const std::unique_ptr<Graph>& graph : node.bodies()) {
      PlannedGraph& body = *planned.bodies.emplace_back(std::make_unique<PlannedGraph>());
      body.parent = &out;
      body.depth = out.depth + 1;
      // An unknown operator may find its graph's ports by name.
      const bool keep_port_names = !node.op().domain.empty() && Captures(node).empty();
      PlanGraph(*graph, body, keep_port_names);
    }
    for (const Value* output : spelling.outputs) {
      planned.outputs.push_back(output ? Define(*output, &out) : nullptr);
    }
    out.nodes.push_back(std::move(planned));
  }

  void WriteAsItIs(const Node& node, PlannedGraph& out) {
    Spelling spelling{node.op().name, {}, node.attributes()};
    for (const Value* input : node.inputs()) spelling.inputs.push_back({input});
    for (const Value* output : node.outputs()) {
      const bool left_out = output->name().empty() && output->use_count() == 0;
      spelling.outputs.push_back(left_out ? nullptr : output);
    }
    Write(node, std::move(spelling), out);
  }

  // Unlike the pieces of a decomposition, the members keep their names and all that they carry.
  void WriteMembers(const Node& group, PlannedGraph& out) {
    const Graph& body = *group.bodies()[0];
    for (const Value* input : body.inputs()) {
      PlannedValue* const operand = Use(group.input(input->index()));
      values_[input] = operand;
    }
    for (const Node& member : body.nodes()) PlanNode(member, out);
    for (const Value* output : group.outputs()) {
      PlannedValue* const result = Use(body.outputs()[output->index()]);
      values_[output] = result;
    }
  }

  void PlanNode(const Node& node, PlannedGraph& out) {
    const OpDef& def = Def(node);
    if (def.Find<Grouping>()) return WriteMembers(node, out);
    const Function* function = FunctionOf(def);
    const int64_t held_over = HeldOverVersion(def);
    const bool standard =
        def.domain.empty() && !function && FirstVersion(def.name) != 0 && !RejectionOf(node);
    Verdict verdict = true;
    if (function) {
      if (KeepFunction(*function)) return WriteAsItIs(node, out);
      verdict = Verdict::No("its function would have to be converted");
    } else if (held_over != 0) {
      if (KeepsMeaningAt(def, plan_.opset)) return WriteAsItIs(node, out);
      verdict = Verdict::No(Format("it has the meaning of opset {}", held_over));
    } else if (standard) {
      Spelling spelling;
      verdict = Downgrade(node, plan_.opset, spelling);
      // Before opset 22, ONNX's inference counts such a window; runtimes do not.
      plan_.shapes_disputed |= plan_.opset < 22 && LastWindowMayStartInPadding(node);
      if (verdict) return Write(node, std::move(spelling), out);
    } else if (IsWrittenAsItIs(model_, def)) {
      if (!def.domain.empty()) plan_.other_domains.emplace(def.domain, def.since());
      return WriteAsItIs(node, out);
    } else {
      verdict = Verdict::No("there is no such operator");
    }

    std::string reason = verdict.reason();
    const bool as_function = function || (fused_as_functions_ && !def.domain.empty());
    if (as_function && active_.empty() && def.decomposition() && CallSpecialisation(node, out))
      return;
    std::vector<OpDef::Decomposition> ways = Respellings(def.id);
    ways.push_back(def.decomposition());
    if (standard && held_over == 0) ways.emplace_back(ExpandStandardFunction);
    for (const OpDef::Decomposition& way : ways) {
      if (way && Decompose(node, way, out, reason)) return;
    }
    throw Unimplemented("{} cannot be written at opset {}: {}", Describe(node), plan_.opset,
                        reason);
  }

  // Plans the nodes that `expanded` is made of.
  void PlanPieces(const Node& node, const Expanded& expanded, PlannedGraph& out) {
    active_.push_back(&node.op());
    try {
      for (const Node* piece = expanded.graph->first()->next(); piece; piece = piece->next()) {
        PlanNode(*piece, out);
      }
    } catch (const Error&) {
      active_.pop_back();
      throw;
    }
    active_.pop_back();
  }

  // On failure `out` is as it was, and `reason` says if the fault lay with one of the pieces.
  bool Decompose(const Node& node, const OpDef::Decomposition& way, PlannedGraph& out,
                 std::string& reason) {
    // A spelling may use its own operator in a simpler form, but only once.
    if (std::count(active_.begin(), active_.end(), &node.op()) > 1) return false;
    const size_t first_node = out.nodes.size();
    bool expanded_well = false;
    try {
      const Expanded expanded = Expand(node, way, /*with_constants=*/true, plan_);
      expanded_well = true;
      for (size_t i = 0; i < expanded.operands.size(); ++i) {
        PlannedValue* operand = Use(node.input(i));
        if (operand) values_[expanded.operands[i]] = operand;
      }
      PlanPieces(node, expanded, out);
      for (const Value* output : node.outputs())
        TakeOver(*output, expanded.results[output->index()]);
      return true;
    } catch (const Error& error) {
      // A function body of the standard need not suit every type that its operator takes.
      const bool misfits = !expanded_well && error.category() == ErrorCategory::kInvalidArgument;
      if (!misfits && error.category() != ErrorCategory::kUnimplemented) throw;
      out.nodes.erase(out.nodes.begin() + static_cast<ptrdiff_t>(first_node), out.nodes.end());
      if (expanded_well && reason.find("; ") == std::string::npos) {
        reason += Format("; in its decomposition, {}", error.summary());
      }
      return false;
    }
  }

  // Lets `result`, of a decomposition, stand for `original`.
  void TakeOver(const Value& original, const Value* result) {
    if (!result || (!result->constant() && !values_.contains(result))) return;
    PlannedValue* value = Use(result);
    values_[&original] = value;
    // Where the decomposition only passes an operand or a constant on, that keeps its name.
    if (value->source != result || !result->producer()) return;
    value->source = &original;
    if (!original.name().empty()) value->name = original.name();
    if (original.has_source_name()) value->claim = Claim::kSource;
  }

  // Writes `node` as the call of a function that is its decomposition, for these operand types.
  bool CallSpecialisation(const Node& node, PlannedGraph& out) {
    if (!node.bodies().empty()) return false;
    PlannedGraph body;
    PlannedNode call{.op = {}, .domain = node.op().domain.empty() ? "local" : node.op().domain};
    std::unordered_map<uint64_t, PlannedValue*> outer_literals = std::exchange(literals_, {});
    try {
      const Expanded expanded =
          Expand(node, Def(node).decomposition(), /*with_constants=*/false, plan_);
      for (const Value* input : expanded.graph->inputs()) {
        body.inputs.push_back(Define(*input, &body));
        body.inputs.back()->is_input = true;
        body.inputs.back()->claim = Claim::kPort;
      }
      PlanPieces(node, expanded, body);
      for (const Value* result : expanded.graph->outputs()) {
        body.outputs.push_back(
            PlanOutput(*result, Format("out{}", body.outputs.size()), body, true));
      }
    } catch (const Error& error) {
      if (error.category() != ErrorCategory::kUnimplemented) throw;
      body.outputs.clear();
    }
    literals_ = std::move(outer_literals);
    if (body.outputs.empty()) return false;
    Finisher().Run(body);

    call.op = NameSpecialisation(call.domain, node.op().name, EncodeFunctionBody(body));
    call.source = &node;
    for (const Value* input : node.inputs()) {
      if (input) call.inputs.push_back(Use(input));
    }
    for (const Value* output : node.outputs()) {
      if (output->use_count() > 0) call.outputs.push_back(Define(*output, &out));
    }
    out.nodes.push_back(std::move(call));
    return true;
  }

  const std::string& NameSpecialisation(const std::string& domain, const std::string& op,
                                        std::string body) {
    auto& of_operator = specialisations_[{domain, op}];
    const auto [entry, is_new] = of_operator.try_emplace(body, op);
    if (is_new) {
      for (size_t n = of_operator.size() - 1;
           !function_names_.emplace(domain, entry->second).second;) {
        entry->second = Format("{}_{}", op, n++);
      }
      plan_.specialisations.push_back({domain, entry->second, std::move(body)});
    }
    return entry->second;
  }

  // Lists `function` and its callees for export, if they mean the same at the new opset as they
  // are.
  bool KeepFunction(const Function& function) {
    if (const auto known = kept_.find(&function); known != kept_.end()) return known->second;
    const FunctionProto& proto = function.proto;
    bool keep = true;
    for (const NodeProto* node : AllNodes(proto.body)) {
      const Callee callee = Resolve(model_.ops(), *node, proto.opsets);
      const Function* inner = callee.def ? FunctionOf(*callee.def) : nullptr;
      if (inner) {
        keep = keep && KeepFunction(*inner);
      } else if (callee.def) {
        keep = keep && (HeldOverVersion(*callee.def) != 0 ? KeepsMeaningAt(*callee.def, plan_.opset)
                                                          : IsWrittenAsItIs(model_, *callee.def));
      } else {
        keep = keep && callee.version == OperatorVersion(node->op_type, plan_.opset);
      }
      keep = keep && !HasExternalData(*node);
    }
    if (keep) plan_.functions.push_back(&function);
    return kept_[&function] = keep;
  }

  const Model& model_;
  Plan& plan_;
  const bool fused_as_functions_;
  llvm::DenseMap<const Value*, PlannedValue*> values_;
  std::unordered_map<uint64_t, PlannedValue*> literals_;
  // The operators whose decompositions are being planned, outermost first.
  std::vector<const Operator*> active_;
  llvm::DenseMap<const Function*, bool> kept_;
  using QualifiedName = std::pair<std::string, std::string>;
  std::set<QualifiedName> function_names_;
  // For each operator, its functions' names by their bodies.
  std::map<QualifiedName, std::map<std::string, std::string>> specialisations_;
};

}  // namespace

bool IsWrittenAsItIs(const Model& model, const OpDef& def) {
  if (def.Has(Trait::kOpaque) || model.info().target_operators.contains(def.id)) return true;
  if (def.Find<ContribOp>()) return true;
  return !def.domain.empty() && def.domain != "tenon" && model.info().opsets.contains(def.domain);
}

std::unique_ptr<Plan> MakePlan(const Model& model, int64_t opset, bool fused_as_functions) {
  auto plan = std::make_unique<Plan>();
  plan->opset = opset;
  Planner(model, *plan, fused_as_functions).PlanMain();
  return plan;
}

}  // namespace tenon::onnx_format
