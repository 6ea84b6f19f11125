#include "verify/reduce/node_edits.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "ir/walk.h"
#include "support/make_error.h"
#include "verify/samples.h"

namespace tenon::reduce {
namespace {

bool IsFullyTyped(const Value& value) {
  const Type& type = value.type();
  return type.dtype != DType::kUnknown && (type.HasRank() || !type.IsTensor());
}

// What these results of the main graph hold, on the case's inputs or on made-up ones. Only the
// nodes before them run.
std::vector<Datum> Compute(const TestCase& whole, const Values& results,
                           const ModelRunner& runner) {
  Editor editor(whole);
  std::map<uint64_t, const Node*> copies;
  for (const Node& node : editor.graph().nodes()) copies[node.id()] = &node;
  Values outputs;
  std::vector<Port> ports;
  for (const Value* result : results) {
    outputs.push_back(copies.at(result->producer()->id())->output(result->index()));
    ports.push_back(editor.NewPort(*result));
  }
  editor.Edit([&] { editor.rewriter().SetOutputs(outputs, ports); });
  const TestCase head = std::move(editor).Finish();
  return head.inputs ? runner(*head.model, *head.inputs, {})
                     : MakeUpTypicalSample(*head.model, runner).outputs;
}

class Removal {
 public:
  Removal(const TestCase& original, std::span<const size_t> places, const ModelRunner& runner)
      : original_(original), runner_(runner), editor_(original) {
    const std::vector<Node*> nodes = AllNodes(editor_.graph());
    for (const size_t place : places) removed_.insert(nodes[place]);
    for (const Node* node : nodes) {
      if (!removed_.contains(node)) continue;
      for (Value* result : node->outputs()) {
        if (IsStillRead(*result)) cut_.push_back(result);
      }
    }
  }

  TestCase Apply(StandIn stand_in) && {
    std::map<const Value*, Value*> upstream;
    for (const Value* value : cut_) {
      Value* source = stand_in == StandIn::kUpstream ? Upstream(*value) : nullptr;
      if (source) upstream[value] = source;
    }
    if (stand_in == StandIn::kUpstream && upstream.empty())
      throw NotFound("there is nothing upstream to read");
    const std::map<const Value*, Tensor> tensors = RealValues(stand_in);
    editor_.Edit([&] {
      SetOutputs(upstream);
      for (Value* value : cut_) {
        const Tensor tensor = tensors.contains(value) ? tensors.at(value) : Tensor();
        editor_.Redirect(*value, upstream.contains(value) ? *upstream.at(value)
                                                          : *Substitute(*value, tensor, stand_in));
      }
    });
    editor_.rewriter().ForEachNode([&](Node& node) { editor_.rewriter().Rewrite(node, [] {}); });
    return std::move(editor_).Finish();
  }

 private:
  // With the node around it, if need be. The model's outputs are chosen afresh.
  bool Goes(const Node& node) const {
    if (&node == &editor_.graph().returns()) return true;
    for (const Node* at = &node; at; at = at->graph().parent()) {
      if (removed_.contains(at)) return true;
    }
    return false;
  }

  bool IsStillRead(const Value& value) const {
    for (const Use& use : value.uses()) {
      if (!Goes(use.user())) return true;
    }
    return false;
  }

  // Breadth first, through removed nodes. In the main graph, reading an input is no different from
  // a cut.
  Value* Upstream(const Value& value) const {
    const bool is_nested = value.graph()->parent() != nullptr;
    Value* second_best = nullptr;
    std::vector<const Node*> queue = {value.producer()};
    std::set<const Node*> seen;
    for (size_t next = 0; next < queue.size(); ++next) {
      for (Value* read : queue[next]->inputs()) {
        if (!read || read->constant() || (read->IsInput() && !is_nested)) continue;
        if (removed_.contains(read->producer())) {
          if (seen.insert(read->producer()).second) queue.push_back(read->producer());
        } else if (read->dtype() == value.dtype() && read->type().kind == value.type().kind) {
          if (SameShape(read->type(), value.type())) return read;
          if (!second_best) second_best = read;
        }
      }
    }
    return second_best;
  }

  std::map<const Value*, Tensor> RealValues(StandIn stand_in) const {
    const bool are_needed = stand_in == StandIn::kConstant || original_.inputs;
    Values wanted;
    for (Value* value : cut_) {
      if (!value->graph()->parent() && (are_needed || !IsFullyTyped(*value)))
        wanted.push_back(value);
    }
    std::map<const Value*, Tensor> tensors;
    if (wanted.empty()) return tensors;
    try {
      const std::vector<Datum> values = Compute(original_, wanted, runner_);
      for (size_t i = 0; i < wanted.size(); ++i) {
        if (values[i].IsTensor()) tensors[wanted[i]] = values[i].tensor();
      }
    } catch (const Error&) {
      // tenon need not be able to run the model. Substitute makes do with the types.
    }
    return tensors;
  }

  Value* Substitute(const Value& value, const Tensor& tensor, StandIn stand_in) {
    Rewriter& rewriter = editor_.rewriter();
    Type type = value.type();
    const std::optional<Ints> shape = type.FixedShape();
    const std::optional<Ints> elements = type.elements ? ToNumbers(*type.elements) : std::nullopt;
    if (shape && elements)
      return rewriter.Constant(Tensor::FromInts(type.dtype, *shape, *elements), value.name());
    if (stand_in == StandIn::kConstant) {
      if (tensor.defined()) return rewriter.Constant(tensor, value.name());
      if (!shape) throw Unimplemented("{} has no known value", Describe(value));
      return rewriter.Constant(Tensor::Zeros(type.dtype, *shape), value.name());
    }
    if (!IsFullyTyped(value) && tensor.defined()) type = Type::Of(tensor);
    // A wrong guess changes the failure, and so is not kept.
    if (type.dtype == DType::kUnknown) type = Type::OfTensor(DType::kFloat32, Dims(1));
    return editor_.AddInput(value.name(), type, tensor);
  }

  void SetOutputs(const std::map<const Value*, Value*>& upstream) {
    const Graph& graph = editor_.graph();
    std::set<const Node*> still_read;
    for (const auto& [value, source] : upstream) still_read.insert(source->producer());
    Values outputs;
    std::vector<Port> ports;
    for (size_t i = 0; i < graph.outputs().size(); ++i) {
      const Node* producer = graph.outputs()[i]->producer();
      if (removed_.contains(producer)) continue;
      still_read.insert(producer);
      outputs.push_back(graph.outputs()[i]);
      ports.push_back(graph.output_ports()[i]);
    }
    for (const Node& node : graph.nodes()) {
      if (removed_.contains(&node) || still_read.contains(&node) ||
          std::ranges::any_of(node.outputs(), [&](const Value* v) { return IsStillRead(*v); }))
        continue;
      for (Value* result : node.outputs()) {
        if (result->use_count() == 0 && (node.IsUsed() || result->name().empty())) continue;
        outputs.push_back(result);
        ports.push_back(editor_.NewPort(*result));
      }
    }
    editor_.rewriter().SetOutputs(outputs, std::move(ports));
  }

  const TestCase& original_;
  const ModelRunner& runner_;
  Editor editor_;
  std::set<const Node*> removed_;
  // The results of removed nodes that the others read.
  Values cut_;
};

Values FirstArguments(Editor& editor, const Node& node, const Graph& body) {
  Values arguments;
  for (const Value* input : body.inputs()) {
    const size_t index = input->index();
    if (!node.Is("Loop")) {
      arguments.push_back(editor.AddInput(input->name(), input->type(), {}));
    } else if (index >= 2) {
      arguments.push_back(node.input(index));
    } else {
      arguments.push_back(index == 0 ? editor.rewriter().Scalar(DType::kInt64, 0)
                                     : editor.rewriter().Scalar(DType::kBool, 1));
    }
  }
  return arguments;
}

}  // namespace

TestCase RemoveNodes(const TestCase& original, std::span<const size_t> places, StandIn stand_in,
                     const ModelRunner& runner) {
  return Removal(original, places, runner).Apply(stand_in);
}

TestCase InlineBody(const TestCase& original, size_t place, size_t body,
                    const ModelRunner& runner) {
  Editor editor(original);
  Rewriter& rewriter = editor.rewriter();
  Node& node = *AllNodes(editor.graph())[place];
  const uint64_t id = node.id();
  editor.Edit([&] {
    const Graph* nested = node.bodies().empty() ? nullptr : node.bodies()[body].get();
    const Values arguments = nested ? FirstArguments(editor, node, *nested) : Values();
    rewriter.SetInsertionPoint(node);
    const Values results = nested ? rewriter.Inline(*nested, arguments) : rewriter.Decompose(node);
    rewriter.SetInsertionPoint(editor.graph().returns());
    if (!nested || node.Is("If")) {
      for (size_t i = 0; i < results.size() && node.output(i); ++i) {
        if (results[i]) editor.Redirect(*node.output(i), *results[i]);
      }
      return;
    }
    Values outputs = editor.graph().outputs();
    std::vector<Port> ports = editor.graph().output_ports();
    for (Value* result : results) {
      if (!result->producer()) continue;
      outputs.push_back(result);
      ports.push_back(editor.NewPort(*result));
    }
    rewriter.SetOutputs(outputs, std::move(ports));
  });
  TestCase inlined = std::move(editor).Finish();
  // One round does not give a loop's results, so the graph is cut at them.
  const std::vector<Node*> nodes = AllNodes(inlined.model->graph());
  const size_t left = std::ranges::find(nodes, id, &Node::id) - nodes.begin();
  if (left == nodes.size()) return inlined;
  return RemoveNodes(inlined, {&left, 1}, StandIn::kInput, runner);
}

TestCase RemoveOutput(const TestCase& original, size_t index) {
  Editor editor(original);
  Values outputs = editor.graph().outputs();
  std::vector<Port> ports = editor.graph().output_ports();
  outputs.erase(outputs.begin() + static_cast<ptrdiff_t>(index));
  ports.erase(ports.begin() + static_cast<ptrdiff_t>(index));
  editor.Edit([&] { editor.rewriter().SetOutputs(outputs, ports); });
  return std::move(editor).Finish();
}

TestCase RemoveNotes(const TestCase& original) {
  Editor editor(original);
  editor.graph().model().info().carried = nullptr;
  editor.Edit([&] {
    editor.rewriter().NameGraph(editor.graph().name());
    for (Node* node : AllNodes(editor.graph())) {
      if (!node->carried() || !node->bodies().empty()) continue;
      for (Value* result : editor.Rebuild(*node, node->attributes()).outputs())
        GraphBuilder::DeclareType(*result, node->output(result->index())->type());
    }
  });
  return std::move(editor).Finish();
}

}  // namespace tenon::reduce
