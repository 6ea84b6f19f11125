#include "backends/engine/subgraph.h"

#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/StringMap.h>

#include <set>
#include <utility>

#include "ir/walk.h"
#include "ops/fused/engine.h"
#include "ops/node_copier.h"
#include "ops/op_registry.h"
#include "support/make_error.h"

namespace tenon {
namespace {

// The type of a map is in what the source's port carries.
Port InputPort(const Value& value, const std::string& name) {
  Port port = {name, Declarable(value.type())};
  if (value.IsInput()) port.carried = value.graph()->input_ports()[value.index()].carried;
  return port;
}

std::vector<Port> OutputPorts(const std::vector<std::string>& names) {
  std::vector<Port> ports;
  ports.reserve(names.size());
  for (const std::string& name : names) ports.push_back({name});
  return ports;
}

std::unique_ptr<Model> EmptyLike(const Model& source) {
  auto model = std::make_unique<Model>(source.shared_ops());
  model->info() = source.info();
  model->info().carried = {};
  // It then has the oldest that its opset allows, which more engines read.
  model->info().ir_version = 0;
  return model;
}

// An engine refuses a model that names a domain at a version that it does not know.
void Finish(Model& model) {
  std::set<std::string> domains = {""};
  bool calls_function = false;
  for (Node* node : AllNodes(model.graph())) {
    GraphBuilder::NameAfterSource(*node);
    domains.insert(node->op().domain);
    calls_function |= Has(*node, Trait::kLocalFunction);
  }
  std::erase_if(model.info().opsets, [&](const auto& opset) {
    return !calls_function && !domains.contains(opset.first);
  });
}

}  // namespace

Subgraph::Subgraph(std::vector<Node*> nodes) : nodes_(std::move(nodes)) {
  std::erase_if(nodes_, [](const Node* node) { return !node->IsUsed(); });
  const llvm::DenseSet<const Node*> members(nodes_.begin(), nodes_.end());
  llvm::SetVector<Value*, Values> inputs;
  for (const Node* node : nodes_) {
    for (const Values& reads : {node->inputs(), Captures(*node)}) {
      for (Value* read : reads) {
        if (read && !read->constant() && !members.contains(read->producer())) inputs.insert(read);
      }
    }
    const auto is_outside = [&](const Use& use) {
      return !members.contains(AncestorIn(node->graph(), use.user()));
    };
    for (Value* result : node->outputs()) {
      if (llvm::any_of(result->uses(), is_outside)) outputs_.push_back(result);
    }
  }
  inputs_ = inputs.takeVector();

  llvm::StringMap<size_t> taken;
  const auto unique_name = [&](const Value* value) {
    const std::string hint = value->name().empty() ? "value" : value->name();
    std::string name = hint;
    while (!taken.try_emplace(name).second) name = Format("{}_{}", hint, ++taken[hint]);
    return name;
  };
  for (const Value* input : inputs_) input_names_.push_back(unique_name(input));
  for (const Value* output : outputs_) output_names_.push_back(unique_name(output));
}

void Subgraph::CopyInto(Graph& graph) const {
  GraphBuilder builder(graph);
  NodeCopier copier(graph);
  for (const auto& [input, name] : llvm::zip(inputs_, input_names_))
    copier.Bind(*input, *builder.AddInput(InputPort(*input, name), input->type()));
  for (const Node* node : nodes_) copier.Copy(*node);
  Values outputs;
  for (Value* output : outputs_) outputs.push_back(copier.CopyOf(*output));
  builder.SetOutputs(outputs, OutputPorts(output_names_));
}

Node* Subgraph::Outline(Rewriter& rewriter, const std::string& name, Attributes attributes) const {
  Node* part = nullptr;
  rewriter.Rewrite(*nodes_.front(), [&] {
    NodeSpec spec = {.op = &rewriter.model().ops().Get(kEngineOp),
                     .inputs = inputs_,
                     .attributes = std::move(attributes),
                     .output_count = outputs_.size(),
                     .name = name};
    CopyInto(*spec.bodies.emplace_back(rewriter.NewBody(std::string(kEngineBody))));
    part = &rewriter.EmitNode(std::move(spec));
    rewriter.SetPlacement(*part, nodes_.front()->placement());
    for (const auto& [from, to] : llvm::zip(outputs_, part->outputs()))
      rewriter.ReplaceAllUses(*from, *to);
  });
  return part;
}

std::unique_ptr<Model> Subgraph::ToModel() const {
  std::unique_ptr<Model> model = EmptyLike(nodes_.front()->graph().model());
  CopyInto(model->graph());
  Finish(*model);
  return model;
}

std::unique_ptr<Model> ModelOfPart(const Node& part) {
  const Graph& body = part.body(kEngineBody);
  std::unique_ptr<Model> model = EmptyLike(body.model());
  GraphBuilder builder(model->graph());
  NodeCopier copier(*model);
  for (const auto& [input, port] : llvm::zip(body.inputs(), body.input_ports())) {
    const Type type = Intersect(part.input(input->index())->type(), input->type());
    copier.Bind(*input, *builder.AddInput({port.name, Declarable(type), {}, port.carried}, type));
  }
  for (const Node& node : body.nodes()) copier.Copy(node);
  Values outputs;
  for (Value* output : body.outputs()) outputs.push_back(copier.CopyOf(*output));
  builder.SetOutputs(outputs, body.output_ports());
  Finish(*model);
  return model;
}

PartNames::PartNames(const Model& model)
    : count_(llvm::count_if(model.graph().nodes(),
                            [](const Node& node) { return node.Is(kEngineOp); })) {}

std::string PartNames::Next(const std::string& engine) { return Format("{}_{}", engine, count_++); }

}  // namespace tenon
